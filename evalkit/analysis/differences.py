"""The paired difference in each metric, and whether it is more than noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np

from evalkit.analysis import statistics
from evalkit.analysis.metrics import METRICS

ByCase = Mapping[str, float]
Finding = Literal["better", "worse", "within_noise"]
LATENCY_DRIFT_SHARE, LATENCY_DRIFT_SECONDS = 0.1, 0.05
"""Load on a machine or provider moves all the turns of a run together, which pairing cannot see."""


@dataclass
class Difference:
    """B minus A, over the cases judged in both."""

    a: float
    b: float
    delta: float
    low: float | None
    high: float | None
    cases: int
    judged_a: int
    judged_b: int
    p_value: float | None = None
    verdict: Finding = "within_noise"

    @property
    def excludes_zero(self) -> bool:
        return self.low is not None and self.high is not None and (self.low > 0 or self.high < 0)


def difference(metric: str, a: ByCase, b: ByCase) -> Difference:
    """The estimate and its interval, untested. The two must share a case."""
    both = [case for case in a if case in b]
    changes = np.array([b[case] - a[case] for case in both])
    is_rate = METRICS[metric].unit == "rate"
    interval = statistics.rate_difference_interval(changes) if is_rate else statistics.mean_interval(changes)
    low, high = interval or (None, None)
    means = fmean(a[case] for case in both), fmean(b[case] for case in both)
    return Difference(*means, float(changes.mean()), low, high, len(both), len(a), len(b))


def tested_differences(means: Mapping[str, tuple[ByCase, ByCase]]) -> dict[str, Difference]:
    """For each metric's case means in A and in B. A metric that no case has in both is left out."""
    found = {name: difference(name, a, b) for name, (a, b) in means.items() if a.keys() & b.keys()}
    deciding = [name for name in found if METRICS[name].direction]
    cases = sorted({case for name in deciding for case in means[name][0]})
    changes = np.zeros((len(cases), len(deciding)))
    for column, name in enumerate(deciding):
        a, b = means[name]
        changes[:, column] = [b[case] - a[case] if case in a and case in b else 0 for case in cases]
    for name, p_value in zip(deciding, statistics.sign_flip_test(changes.round(12)), strict=True):
        result = found[name]
        result.p_value = float(p_value)
        drift = max(LATENCY_DRIFT_SHARE * min(result.a, result.b), LATENCY_DRIFT_SECONDS) * (
            name == "latency"
        )
        if p_value <= statistics.ALPHA and result.excludes_zero and abs(result.delta) > drift:
            result.verdict = "better" if result.delta * METRICS[name].direction > 0 else "worse"
    return found
