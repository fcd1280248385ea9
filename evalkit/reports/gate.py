"""What `evalkit test` prints: a line for each case, then the gate's verdict."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from evalkit.analysis.gate import Gate
from evalkit.analysis.summary import error_cause
from evalkit.records import Outcome
from evalkit.reports.blocks import Block, Heading, Note, Tone
from evalkit.reports.fixes import failures, fix, mismatch
from evalkit.reports.words import count, percent, ratio
from evalkit.runs.folder import Run

WORDS: dict[Outcome, tuple[str, Tone]] = {
    "error": ("ERROR", "warn"),
    "fail": ("FAIL", "bad"),
    "pass": ("PASS", "good"),
    "skip": ("SKIP", "quiet"),
}
VERDICTS = ("passed", "failed", "has nothing to judge", "is incomplete")
"""By exit status."""


@dataclass
class Check:
    """A case over all its repetitions, or one condition of the gate."""

    name: str
    outcomes: list[Outcome] = field(default_factory=list)
    details: list[str] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def outcome(self) -> Outcome:
        return next(outcome for outcome in WORDS if outcome in self.outcomes)


def case_checks(run: Run) -> list[Check]:
    """In the suite's order, whichever turn finished first."""
    checks = {case: Check(case) for case in run.info.case_ids}
    for scored in run:
        check = checks.setdefault(scored.turn.case_id, Check(scored.turn.case_id))
        check.outcomes.append(scored.scores.outcome)
        check.seconds += scored.turn.seconds
        lines = [error_cause(scored)] if scored.scores.outcome == "error" else []
        if failed := failures(scored):
            lines += [*(mismatch(*failure) for failure in failed), f"fix in the {fix(scored, failed[0][0])}"]
        check.details += [line for line in lines if line not in check.details]
    for case in run.info.case_ids:
        if (missing := run.info.repetitions - len(checks[case].outcomes)) > 0:
            checks[case].outcomes += ["error"] * missing
            checks[case].details.append(f"{count(missing, 'turn')} did not run")
    return list(checks.values())


def gate_checks(gate: Gate) -> list[Check]:
    checks = []
    for floor in gate.floors:
        found = ratio(floor.passed, floor.judged) if floor.judged else "no turn was judged at this stage"
        name = f"{floor.metric} at least {percent(floor.least)}"
        checks.append(Check(name, ["pass" if floor.met else "fail"], [found]))
    if gate.comparison:
        details = [f"{name} is worse than in the baseline" for name in gate.regressions]
        outcome: Outcome = "fail" if details else "pass"
        if "passed" not in gate.comparison.metrics:
            outcome, details = "error", ["no case passed or failed in both runs"]
        checks.append(Check("no regression from the baseline", [outcome], details))
    if not checks and gate.status == 2:
        checks.append(Check("the suite has cases to judge", ["error"], ["no turn passed or failed"]))
    return checks


def gate_blocks(gate: Gate, cases: list[Check], title: str) -> Iterator[Block]:
    yield Heading(title, 1)
    yield from _lines(cases)
    if gate.comparison:
        from evalkit.reports.comparison import ROWS_SHOWN, change_blocks, verdict_blocks  # loads numpy

        yield from verdict_blocks(gate.comparison)
        yield from change_blocks(gate.comparison, ROWS_SHOWN)
    tally = [case.outcome for case in cases]
    yield Heading(
        f"{count(len(cases), 'case')}: {tally.count('pass'):,} passed, {tally.count('fail'):,} failed, "
        f"{tally.count('error'):,} erred, {tally.count('skip'):,} skipped"
    )
    yield from _lines(gate_checks(gate))
    errors = " A turn that erred or did not run never passes." * (gate.status == 3)
    yield Note(f"The test {VERDICTS[gate.status]}.{errors}", "bad" if gate.status else "good")


def _lines(checks: list[Check]) -> Iterator[Note]:
    for check in checks:
        word, tone = WORDS[check.outcome]
        times, turns = check.outcomes.count(check.outcome), len(check.outcomes)
        yield Note(f"{word} {check.name}" + f" ({times} of {turns} turns)" * (times < turns), tone)
        yield from (Note(detail, indent=len(word) + 1) for detail in check.details)
