"""The paired difference in each metric, and whether it is more than noise."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np

from evalkit.analysis import statistics
from evalkit.analysis.metrics import METRICS

ByCase = Mapping[str, float]
Repeated = Mapping[str, list[float]]
"""By case, a value for each repetition."""
Finding = Literal["better", "worse", "within_noise"]
DRIFT_SHARE, DRIFT_SECONDS = 0.1, 0.05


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


def tested_differences(values: Mapping[str, tuple[Repeated, Repeated]]) -> dict[str, Difference]:
    """For each metric's values in A and in B. A metric that no case has in both is left out."""
    found = {
        name: difference(name, case_means(a), case_means(b))
        for name, (a, b) in values.items()
        if a.keys() & b.keys()
    }
    deciding = [name for name in found if METRICS[name].direction]
    cases = sorted({case for name in deciding for case in values[name][0]})
    changes = np.zeros((len(cases), len(deciding)))
    for column, name in enumerate(deciding):
        a, b = values[name]
        changes[:, column] = [_balanced_change(a.get(case, []), b.get(case, [])) for case in cases]
    p_values = statistics.sign_flip_test(changes.round(12))
    for name, p_value, net in zip(deciding, p_values, changes.sum(axis=0), strict=True):
        result = found[name]
        result.p_value = float(p_value)
        clear = p_value <= statistics.ALPHA and result.excludes_zero and net * result.delta > 0
        if clear and not (name == "latency" and _could_be_drift(result)):
            result.verdict = "better" if result.delta * METRICS[name].direction > 0 else "worse"
    return found


def case_means(values: Repeated) -> dict[str, float]:
    return {case: fmean(repetitions) for case, repetitions in values.items()}


def _balanced_change(a: list[float], b: list[float]) -> float:
    """Over as many repetitions as both have. Means of unequal numbers differ lopsidedly by chance alone."""
    both = min(len(a), len(b))
    return (sum(b[:both]) - sum(a[:both])) / both if both else 0.0


def _could_be_drift(latency: Difference) -> bool:
    """Load on a machine or provider moves all the turns of a run together, which pairing cannot see."""
    return abs(latency.delta) <= max(DRIFT_SHARE * min(latency.a, latency.b), DRIFT_SECONDS)
