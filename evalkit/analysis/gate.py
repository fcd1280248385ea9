"""Whether a run passes in CI."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evalkit.analysis.summary import Summary, missing_turns
from evalkit.records import STAGES
from evalkit.runs.folder import Run

if TYPE_CHECKING:
    from evalkit.analysis.comparison import Comparison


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
class Gate:
    summary: Summary
    missing: int
    """Turns that the run set out to do and does not hold."""
    floors: list[Floor]
    comparison: "Comparison | None"
    """The run against the baseline."""

    @property
    def regressions(self) -> list[str]:
        metrics = self.comparison.metrics if self.comparison else {}
        worse = [name for name, found in metrics.items() if found.verdict == "worse"]
        passed = metrics.get("passed")  # under six cases no test can tell, but a suite must be able to fail
        return worse or (["passed"] if passed and passed.cases < 6 and passed.a > passed.b == 0 else [])

    @property
    def failed(self) -> bool:
        """With no floor and no baseline, any failed turn fails the gate."""
        if not self.floors and self.comparison is None:
            return self.summary.outcomes["fail"] > 0
        return bool(self.regressions) or not all(floor.met for floor in self.floors)

    @property
    def status(self) -> int:
        """The exit status: 0 passed, 1 failed, 2 nothing was judged, 3 some turns erred or are missing."""
        outcomes = self.summary.outcomes
        judged = outcomes["pass"] + outcomes["fail"]
        if judged and self.failed:
            return 1
        if outcomes["error"] or self.missing:
            return 3
        return 0 if judged and (self.comparison is None or "passed" in self.comparison.metrics) else 2


def check_gate(run: Run, fail_under: Mapping[str, float] = {}, baseline: Run | None = None) -> Gate:
    """`fail_under` maps a stage, or `passed`, to a share from 0 to 1."""
    summary = Summary(run)
    counts = {"passed": summary.outcomes, **{str(stage): summary.stages[stage] for stage in STAGES}}
    floors = [
        Floor(name, least, counts[name]["pass"], counts[name]["pass"] + counts[name]["fail"])
        for name, least in fail_under.items()
    ]
    comparison = _against(baseline, run) if baseline and summary.turns else None
    return Gate(summary, missing_turns(run.info, summary.turns), floors, comparison)


def _against(baseline: Run, run: Run) -> "Comparison":
    """Rates only: latency depends on the machine, and tokens and cost are no failure."""
    from evalkit.analysis.comparison import Comparison  # numpy is needed only with a baseline
    from evalkit.analysis.metrics import RATES
    from evalkit.analysis.results import Results

    return Comparison(Results(baseline, RATES), Results(run, RATES), RATES)
