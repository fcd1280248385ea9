"""What runs show about a catalogue."""

from collections import Counter
from collections.abc import Iterable, Iterator

from evalkit.records import ScoredTurn, Tool
from evalkit.routing.progress import is_handover
from evalkit.routing.review.finding import Finding, Fix


class Uses:
    """What the turns did with the catalogue's tools."""

    def __init__(self, tools: list[Tool], turns: Iterable[ScoredTurn]) -> None:
        self._names = dict.fromkeys(tool.name for tool in tools)
        self._called: set[str] = set()
        self._expected: Counter[str] = Counter()
        self._swaps: Counter[tuple[str, str]] = Counter()
        self._turns = 0
        for scored in turns:
            self._add(scored)

    def _add(self, scored: ScoredTurn) -> None:
        called = [call.name for call in scored.turn.calls if not is_handover(call)]
        self._called.update(called)
        if scored.turn.ending == "error":
            return
        self._turns += 1
        if not scored.case:
            return
        expected = [call.name for call in scored.case.expected_calls or []]
        self._expected.update(set(expected))
        called = [name for name in called if name in expected or name not in scored.case.may_call]
        in_time = called[:1] if scored.case.expected_tool_call else called
        missed = [name for name in expected if name not in in_time]
        taken = [name for name in called if name not in expected]
        failed = scored.scores.stages["selection"].verdict == "fail"
        if failed and missed and taken and {missed[0], taken[0]} <= self._names.keys():
            self._swaps[missed[0], taken[0]] += 1

    def confused(self) -> Iterator[Finding]:
        fix: Fix
        for (wanted, taken), times in self._swaps.most_common():
            evidence = f"{taken} was called in {times} of {self._expected[wanted]} turns that needed {wanted}"
            if self._swaps[taken, wanted]:
                fix, advice = "rename", "The mistake goes both ways: put the difference in their names."
            else:
                fix, advice = "narrow", f"Say in {taken}'s description which requests belong to {wanted}."
            yield Finding(kind="confused", tools=[wanted, taken], evidence=evidence, fix=fix, advice=advice)

    def idle(self) -> Iterator[Finding]:
        fix: Fix
        for name in (name for name in self._names if self._turns and name not in self._called):
            if needed := self._expected[name]:
                evidence, fix = f"never called, though {needed} of {self._turns} turns needed it", "reword"
                advice = "Describe it in the words that those requests use."
            else:
                evidence, fix = f"never called in {self._turns} turns", "hide"
                advice = "Hide it behind a filter or shortlist, or add a case that needs it."
            yield Finding(kind="never_called", tools=[name], evidence=evidence, fix=fix, advice=advice)
