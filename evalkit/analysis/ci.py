"""Whether a run passes in CI."""

import shlex
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evalkit.analysis.metrics import RATES
from evalkit.analysis.pairing import only_profile_differs
from evalkit.analysis.results import Results, labels_of, load_results
from evalkit.records import STAGES, BadInputError, Outcome
from evalkit.runs.folder import Run

if TYPE_CHECKING:
    from evalkit.analysis.comparison import Comparison

FEWEST_TESTABLE = 6
"""With fewer changed cases, no test can tell a regression from noise."""
RECORD_AGAIN = "record it again with `evalkit test --out`"


@dataclass(frozen=True)
class Floor:
    """The lowest pass rate allowed for a stage, or for the whole turn (`passed`)."""

    metric: str
    least: float
    passed: int
    judged: int

    @property
    def met(self) -> bool:
        """A stage that was never judged has shown nothing, so it meets no floor."""
        return self.judged > 0 and self.passed / self.judged >= self.least - 1e-12


@dataclass(frozen=True)
class CiDecision:
    results: Results
    floors: list[Floor]
    comparison: "Comparison | None"
    """The run against the baseline; None without one, or when no turn of the run could be set against it."""
    has_baseline: bool
    unfinished: str | None = None
    """What the command left undone."""

    @property
    def regressions(self) -> list[str]:
        """The rates that are worse than the baseline's."""
        if self.comparison is None:
            return []
        worse = self.comparison.named("worse")
        passed = self.comparison.metrics.get("passed")
        # A suite that is too small to test must still be able to fail.
        if not worse and passed and passed.cases < FEWEST_TESTABLE and passed.a > 0 and passed.b == 0:
            return ["passed"]
        return worse

    @property
    def new_failures(self) -> list[str]:
        """The failed cases that the baseline cannot speak for, since they are new or relabelled."""
        if self.comparison is None:
            return []
        pairing = self.comparison.pairing
        cases = self.comparison.b.cases
        uncompared = sorted([*pairing.only_b, *pairing.relabelled])
        return [name for name in uncompared if any(row.outcome == "fail" for row in cases[name].rows)]

    @property
    def regressed(self) -> bool:
        """New failures are held to the bar of old ones, as if they had passed in the baseline."""
        return bool(self.regressions) or len(self.new_failures) >= FEWEST_TESTABLE

    @property
    def baseline_gap(self) -> str | None:
        """Why the baseline, if there is one, cannot vouch for this run."""
        if not self.has_baseline:
            return None
        if self.comparison is None or "passed" not in self.comparison.metrics:
            return "no case passed or failed in both runs"
        # Scored again, a run may err where it did not, as when a label's matcher is gone.
        for run in (self.comparison.a, self.comparison.b):
            rows = (row for name in self.comparison.pairing.shared for row in run.cases[name].rows)
            if any(row.outcome == "error" or row.unchecked for row in rows):
                return f"some turns of {run.label} could not be compared"
        return None

    @property
    def failed(self) -> bool:
        """With no floor and no baseline, any failed turn fails the test."""
        if not self.floors and not self.has_baseline:
            return self.results.summary.outcomes["fail"] > 0
        return self.regressed or not all(floor.met for floor in self.floors)

    @property
    def status(self) -> int:
        """The exit status, as docs/ci.md lists them."""
        summary = self.results.summary
        if summary.judged and self.failed:
            return 1
        if self.results.errors or self.results.missing or self.unfinished:
            return 3
        if not summary.judged or summary.unchecked or self.baseline_gap:
            return 2
        return 0


def decide(
    run: Run, fail_under: Mapping[str, float], baseline: Run | None, unfinished: str | None = None
) -> CiDecision:
    """`fail_under` maps a stage, or `passed`, to a share from 0 to 1. Floors read the run's own verdicts."""
    results = Results(run, RATES)
    counts: dict[str, Counter[Outcome]] = {"passed": results.summary.outcomes}
    for stage in STAGES:
        counts[stage] = results.summary.stages[stage]
    floors = [
        Floor(name, least, counts[name]["pass"], counts[name]["pass"] + counts[name]["fail"])
        for name, least in fail_under.items()
    ]
    comparison = None
    if baseline and results.summary.judged:
        comparison = _against(baseline, run)
    return CiDecision(results, floors, comparison, baseline is not None, unfinished)


def _against(baseline: Run, run: Run) -> "Comparison | None":
    """Rates only: latency depends on the machine, and tokens and cost are no failure."""
    from evalkit.analysis.comparison import Comparison  # numpy is needed only with a baseline

    before, after = load_results([baseline, run], RATES)
    metrics = [name for name in RATES if name != "judge" or before.judge == after.judge]
    try:
        return Comparison(before, after, metrics)
    except BadInputError:  # the run stopped before it reached a case that they share
        return None


def baseline_problem(baseline: Run, run: Run) -> str | None:
    """Why the baseline cannot stand for the cases that the run sets out to do. The run needs no turn yet.

    A comparison leaves out a case that one side lacks, so every gap in a baseline would excuse a failure.
    """
    results = Results(baseline, ())
    wanted = run.info.case_ids
    resume = f"`{shlex.join(['evalkit', 'test', '--resume', str(baseline.shown)])}`"
    if results.missing:
        return f"it is incomplete: {results.missing:,} of its turns did not run; {resume} finishes it"
    recorded = [name for name in wanted if name in results.cases]
    rows = [row for name in recorded for row in results.cases[name].rows]
    if errors := sum(row.outcome == "error" for row in rows):
        return f"{errors:,} of its turns erred; {resume} runs them again"
    if unchecked := sum(row.unchecked for row in rows):
        return f"a label could not be checked in {unchecked:,} of its turns; mend that and {RECORD_AGAIN}"
    judges_every_turn = results.judge_decided and baseline.info.settings.get("judge_turns") == "all"
    if results.summary.judge_errors or (judges_every_turn and results.summary.awaiting_judge):
        return f"the judge has yet to vote on some of its turns; {resume} finishes it"
    if not results.summary.judged:
        return "it has no judged turn to compare with"
    # A run folder holds every case of its suite, also those that `--sample` or `--case` left out.
    passed_over = {case.id for case in baseline.cases} - results.cases.keys()
    if skipped := len(passed_over.intersection(wanted)):
        return f"it ran only a part of its suite, without {skipped:,} of these cases; {RECORD_AGAIN}"
    if not only_profile_differs(baseline.info, run.info):
        labels = {case.id: labels_of(case) for case in run.cases}
        recorded = [name for name in recorded if results.cases[name].labels == labels.get(name)]
    if wanted and len(recorded) * 2 <= len(wanted):
        return (
            f"it has only {len(recorded):,} of these {len(wanted):,} cases with the same request and labels, "
            f"and needs more than half; {RECORD_AGAIN}"
        )
    return None
