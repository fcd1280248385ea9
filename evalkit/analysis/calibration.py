"""Whether to gate on a router's confidence, at what threshold, and what to expect from it."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass

import numpy as np

from evalkit.analysis.confidence import DEFAULT_GAP, FEWEST_CASES, Prediction, predict_failure
from evalkit.analysis.criteria import stored_criteria
from evalkit.analysis.differences import Difference, difference
from evalkit.analysis.metrics import METRICS
from evalkit.analysis.pairing import Pairing, pair
from evalkit.analysis.results import Results
from evalkit.analysis.statistics import Floats
from evalkit.analysis.sweep import MEASURES, Sweep, held_out_interval, measures, routed_rows, sweep
from evalkit.records import BadInputError, Json
from evalkit.runs.folder import Run

Measures = dict[str, float]


@dataclass(frozen=True)
class Recommendation:
    threshold: float
    expected: Measures
    """From held-out cases, as are the interval of the pass rate and the two differences."""
    low: float
    high: float
    against_shipped: Difference
    against_enforced: Difference
    mixed_share: float


@dataclass(frozen=True)
class Check:
    """The estimate for a gated run's threshold, beside what that run did."""

    path: str
    threshold: float
    estimated: Measures
    actual: Measures
    passed: Difference
    """The actual pass rate minus the estimate."""
    mixed_share: float
    differs_in: list[str]
    separate: bool
    """It is not from the same folder, whose runs share the answers to identical requests."""


@dataclass(frozen=True)
class Calibration:
    prediction: Prediction
    pairing: Pairing
    errors: int
    curve: dict[float, Measures]
    recommendation: Recommendation | None
    checks: list[Check]

    @property
    def predictive(self) -> bool:
        return self.prediction.holds

    @property
    def threshold(self) -> float | None:
        return self.recommendation.threshold if self.recommendation else None

    def data(self) -> Json:
        """What `evalkit calibrate --json` prints."""
        return {
            "predictive": self.predictive,
            "threshold": self.threshold,
            "cases_needed": self.prediction.cases_needed,
            "gap": self.prediction.gap,
            **asdict(self.prediction),
            "errors": self.errors,
            "held_out": self.recommendation and asdict(self.recommendation),
            "checks": [asdict(check) for check in self.checks],
            "curve": [{"threshold": threshold, **values} for threshold, values in self.curve.items()],
        }


def calibrate(*runs: Run) -> Calibration:
    """From one as-shipped and one always-enforced run. The estimate is checked against any gated run."""
    metrics = [name for name in MEASURES if name in METRICS]
    return calibrate_results([Results(run, metrics) for run in runs])


def calibrate_results(results: Sequence[Results]) -> Calibration:
    shipped, enforced = _the_one("as-shipped", results), _the_one("always-enforced", results)
    pairing = pair(shipped, enforced)
    prediction = predict_failure(enforced, stored_criteria(enforced.run).confidence_gap or DEFAULT_GAP)
    swept = sweep(shipped, enforced, pairing.shared)
    if len(swept.cases) < (FEWEST_CASES if prediction.holds else 1):
        raise BadInputError(
            f"{shipped.run.path} and {enforced.run.path} have {len(swept.cases)} judged cases in common; "
            f"choosing a threshold needs {FEWEST_CASES}"
        )
    checks = (_check(shipped, enforced, run, pairing) for run in results if run.run.info.variant == "gated")
    return Calibration(
        prediction=prediction,
        pairing=pairing,
        errors=shipped.errors + enforced.errors,
        curve={float(at): _means(swept.values[:, place]) for place, at in enumerate(swept.thresholds)},
        recommendation=_recommend(swept, shipped, enforced) if prediction.holds else None,
        checks=[check for check in checks if check],
    )


def _the_one(variant: str, results: Sequence[Results]) -> Results:
    found = [run for run in results if run.run.info.variant == variant]
    if len(found) != 1:
        given = ", ".join(f"{run.run.path} ({run.run.info.variant})" for run in results)
        advice = "name the two run folders" if found else "`evalkit experiment --variant all` makes both"
        raise BadInputError(
            f"calibrate needs one as-shipped and one always-enforced run, not {given}; {advice}"
        )
    return found[0]


def _recommend(swept: Sweep, shipped: Results, enforced: Results) -> Recommendation:
    best, held_out = swept.best(), swept.held_out()
    expected = _means(held_out)
    passes = dict(zip(swept.cases, held_out[:, 0].tolist(), strict=True))
    low, high = held_out_interval(held_out)
    over_shipped, over_enforced = (
        difference("passed", run.means("passed"), passes) for run in (shipped, enforced)
    )
    threshold = float(swept.thresholds[best])
    return Recommendation(
        threshold, expected, low, high, over_shipped, over_enforced, swept.mixed_share[best]
    )


def _check(shipped: Results, enforced: Results, gated: Results, pairing: Pairing) -> Check | None:
    threshold = gated.run.info.provenance.threshold
    with_gated = pair(enforced, gated)
    shared = [
        name for name in sorted({*pairing.shared} & {*with_gated.shared}) if routed_rows(gated.cases[name])
    ]
    if threshold is None or not (swept := sweep(shipped, enforced, shared, [threshold])).cases:
        return None
    estimated = swept.values[:, 0]
    actual = np.array(
        [np.mean([*map(measures, routed_rows(gated.cases[name]))], axis=0) for name in swept.cases]
    )
    before, after = (dict(zip(swept.cases, side[:, 0].tolist(), strict=True)) for side in (estimated, actual))
    return Check(
        path=str(gated.run.path),
        threshold=threshold,
        estimated=_means(estimated),
        actual=_means(actual),
        passed=difference("passed", before, after),
        mixed_share=swept.mixed_share[0],
        separate=gated.run.path.resolve().parent != enforced.run.path.resolve().parent,
        differs_in=list(with_gated.provenance),
    )


def _means(by_case: Floats) -> Measures:
    return dict(zip(MEASURES, by_case.mean(axis=0).tolist(), strict=True))
