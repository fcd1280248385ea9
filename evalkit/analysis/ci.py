"""Whether a run passes in CI."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evalkit.analysis.floors import Floor, FloorTally, floors_status
from evalkit.analysis.metrics import RATES
from evalkit.analysis.results import Results
from evalkit.runs.folder import Run

if TYPE_CHECKING:
    from evalkit.analysis.baseline import BaselineCheck  # loads numpy


@dataclass(frozen=True)
class CiDecision:
    """
    Attributes:
        results: The run's own verdicts.
        baseline: None without one.
        unfinished: What the command left undone.
        recording: The run is to be a baseline, which holds failures as well as passes.
    """

    results: Results
    floors: list[Floor]
    baseline: "BaselineCheck | None"
    unfinished: str | None = None
    recording: bool = False

    @property
    def tolerates_failures(self) -> bool:
        """Otherwise any failed case fails the test."""
        return bool(self.floors or self.baseline or self.recording)

    @property
    def failed_cases(self) -> list[str]:
        """Without those that are known to fail."""
        return sorted(name for name, case in self.results.cases.items() if case.failed and not case.xfail)

    @property
    def critical_failures(self) -> list[str]:
        return [name for name in self.failed_cases if self.results.cases[name].critical]

    @property
    def critical_unjudged(self) -> list[str]:
        """The critical cases that did not fail, but may have broken a rubric which was not judged."""
        return sorted(
            name
            for name, case in self.results.cases.items()
            if case.critical and not case.failed and any(row.unjudged for row in case.rows)
        )

    @property
    def failed(self) -> bool:
        if not self.tolerates_failures:
            return bool(self.failed_cases)
        if self.critical_failures or floors_status(self.floors) == 1:
            return True
        return self.baseline is not None and self.baseline.regressed

    @property
    def status(self) -> int:
        """The exit status, as docs/ci.md lists them."""
        summary, baseline = self.results.summary, self.baseline
        if summary.judged and self.failed:
            return 1
        if self.results.errors or self.results.missing or self.unfinished:
            return 3
        if not summary.judged or summary.unchecked or floors_status(self.floors) or self.critical_unjudged:
            return 2
        if baseline and baseline.gap:
            return 2
        return 3 if baseline and baseline.unsettled else 0


def decide(
    run: Run,
    fail_under: Mapping[str, float],
    baseline: "BaselineCheck | None",
    unfinished: str | None = None,
    recording: bool = False,
) -> CiDecision:
    """`fail_under` gives the lowest share allowed for each metric. Floors read the run's own verdicts."""
    floors = FloorTally(fail_under, run).floors if fail_under else []
    return CiDecision(Results(run, RATES), floors, baseline, unfinished, recording)
