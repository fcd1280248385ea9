"""Does a router's confidence predict failure? Each turn is one point, at its lowest confidence."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from evalkit.analysis.results import Results
from evalkit.analysis.statistics import Floats, rate_interval
from evalkit.records import BadInputError

DEFAULT_GAP = 0.2
FEWEST_CASES = 30
"""Ten for each third."""
RESAMPLES = 1000


@dataclass(frozen=True)
class Band:
    lowest: float
    highest: float
    turns: int
    cases: int
    failure_rate: float
    low: float
    high: float


@dataclass(frozen=True)
class Prediction:
    cases: int
    turns: int
    required_gap: float
    least_confident: float
    most_confident: float
    """The pass rates of the two outer thirds."""
    low: float
    high: float
    """The 95% interval of the gap between them."""
    bands: list[Band]

    @property
    def gap(self) -> float:
        return round(self.most_confident - self.least_confident, 9)

    @property
    def holds(self) -> bool:
        return self.gap >= self.required_gap and self.cases_needed is None

    @property
    def cases_needed(self) -> int | None:
        """About how many cases would settle it, when these are too few."""
        needed = FEWEST_CASES
        if self.gap >= self.required_gap and self.low <= 0:
            needed = max(
                needed, self.cases + 1, ceil(2 * self.cases * ((self.gap - self.low) / self.gap) ** 2)
            )
        return needed if needed > self.cases else None


def predict_failure(results: Results, required_gap: float) -> Prediction:
    points = [
        (number, row.confidence, row.values["passed"])
        for number, name in enumerate(sorted(results.cases))
        for row in results.cases[name].rows
        if row.confidence is not None and "passed" in row.values
    ]
    if not points:
        raise BadInputError(f"{results.run.path}: no turn has both a router's confidence and a verdict")
    numbers, confidence, passed = np.array(points).T
    case = np.unique(numbers, return_inverse=True)[1]
    cases = int(case.max()) + 1
    level = np.unique(confidence, return_inverse=True)[1]

    def outer_thirds(weights: Floats) -> tuple[float, float]:
        """Turns of equal confidence are shared out in proportion, so that their order cannot matter."""
        turns, passes = (np.append(0, np.bincount(level, w).cumsum()) for w in (weights, weights * passed))
        third = turns[-1] / 3
        first, second = np.interp([third, 2 * third], turns, passes)
        return float(first / third), float((passes[-1] - second) / third)

    random = np.random.default_rng(0)
    draws = (np.bincount(random.integers(cases, size=cases), minlength=cases) for _ in range(RESAMPLES))
    gaps = np.diff([outer_thirds(times[case].astype(float)) for times in draws]).round(9)
    low, high = map(float, np.quantile(gaps, [0.025, 0.975]))
    least, most = outer_thirds(np.ones(len(case)))
    bands = _bands(numbers, confidence, passed, 5 if cases >= 100 else 3)
    return Prediction(cases, len(points), required_gap, least, most, low, high, bands)


def _bands(case: Floats, confidence: Floats, passed: Floats, number: int) -> list[Band]:
    """Bands of about equal size. Each interval counts the band's cases, not its turns."""
    ranked = np.sort(confidence)
    midpoints = (ranked.searchsorted(confidence, "left") + ranked.searchsorted(confidence, "right")) / 2
    places = (midpoints * number / len(confidence)).astype(int)
    bands = []
    for place in sorted(set(places)):
        inside = places == place
        cases, rate = len(set(case[inside])), 1 - float(passed[inside].mean())
        span = float(confidence[inside].min()), float(confidence[inside].max())
        bands.append(Band(*span, int(inside.sum()), cases, rate, *rate_interval(rate, cases)))
    return bands
