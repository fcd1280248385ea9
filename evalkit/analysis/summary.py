"""Running totals over turns. It keeps counts and no turns, so a log of any length can stream through."""

from array import array
from collections import Counter
from collections.abc import Iterable

from evalkit.analysis.agreement import Agreement, labels_pass
from evalkit.records import STAGES, Outcome, RunInfo, ScoredTurn, Stage, Turn


class Summary:
    def __init__(self, turns: Iterable[ScoredTurn] = ()) -> None:
        self.outcomes: Counter[Outcome] = Counter()
        self.stages: dict[Stage, Counter[Outcome]] = {stage: Counter() for stage in STAGES}
        self.reasons: Counter[tuple[Stage, str]] = Counter()
        self.examples: dict[tuple[Stage, str], str] = {}
        """A case that failed for each reason, the same whichever turn finished first."""
        self.first_error = ""
        self.signals: Counter[str] = Counter()
        self.endings: Counter[str] = Counter()
        self.first_tool: Counter[bool] = Counter()
        self.judge: Counter[str] = Counter()
        self.judge_errors = 0
        self.judge_notes = 0
        self.invalid_votes = 0
        self.agreement = Agreement()
        self.seconds = array("d")
        self.tokens: Counter[str] = Counter()
        """`prompt`, `completion`, the `routing` part of both, and the `turns` that reported any."""
        self.routers: set[str] = set()
        self.thresholds: set[float] = set()
        self.pins: Counter[str | None] = Counter()
        """Routed steps by how the pick was held; None counts those that fell back."""
        self.refusals = 0
        self.placeholders: Counter[str] = Counter()
        self.narrowed: Counter[str] = Counter()
        """Narrowed turns that need a tool: `missed` (not offered), `misused` (offered), or `chosen`."""
        for scored in turns:
            self.add(scored)

    @property
    def turns(self) -> int:
        return self.outcomes.total()

    def add(self, scored: ScoredTurn) -> None:
        scores, turn = scored.scores, scored.turn
        outcome = scores.outcome
        self.outcomes[outcome] += 1
        for stage, verdict in scores.stages.items():
            self.stages[stage][verdict.verdict] += 1
            if verdict.verdict == "fail":
                reason = stage, verdict.reason or "failed"
                self.reasons[reason] += 1
                self.examples[reason] = min(turn.case_id, self.examples.get(reason, turn.case_id))
        if outcome == "error":
            self.first_error = self.first_error or f"{turn.case_id}: {error_cause(scored)}"
            return
        for signal in scores.signals:
            self.signals[signal] += 1
        self.endings[turn.ending] += 1
        if scores.first_tool is not None:
            self.first_tool[scores.first_tool] += 1
        if scored.judgement:
            self.judge[scored.judgement.label] += 1
            self.invalid_votes += sum(vote.label == "invalid" for vote in scored.judgement.votes)
            self.judge_errors += scored.judgement.error
            self.judge_notes += bool(scored.judgement.note) and not scored.judgement.error
            self.agreement.add(scored, labels_pass(scored))
        self._add_work(turn)
        self._add_steps(scored)

    def _add_work(self, turn: Turn) -> None:
        if turn.seconds:
            self.seconds.append(turn.seconds)
        usages = turn.usages
        if (total := sum(usage.tokens for usage in usages)) and turn.tokens_known:
            prompt = sum(usage.prompt_tokens for usage in usages)
            chat = sum(step.usage.tokens for step in turn.steps if step.usage)
            self.tokens.update(turns=1, prompt=prompt, completion=total - prompt, routing=total - chat)

    def _add_steps(self, scored: ScoredTurn) -> None:
        narrowed = False
        for step in scored.turn.steps:
            narrowed = narrowed or bool(step.narrowings)
            if decision := step.decision:
                self.routers.add(decision.router)
                self.pins[decision.pin] += 1
                self.refusals += decision.choice is None
                if decision.threshold:
                    self.thresholds.add(decision.threshold)
            for call in step.calls:
                if call.result and call.result.source == "placeholder":
                    self.placeholders[call.name] += 1
        if narrowed and scored.case and scored.case.expected_calls:
            stages = scored.scores.stages
            if stages["discovery"].verdict == "fail":
                self.narrowed["missed"] += 1
            elif (selection := stages["selection"].verdict) != "skip":
                self.narrowed["chosen" if selection == "pass" else "misused"] += 1


def error_cause(scored: ScoredTurn) -> str:
    erred = (verdict.explanation for verdict in scored.scores.stages.values() if verdict.verdict == "error")
    return scored.turn.cause or next(erred, "")


def missing_turns(info: RunInfo, turns: int) -> int:
    """How many of the turns that a run set out to do it lacks."""
    return max(0, len(info.case_ids) * info.repetitions - turns)
