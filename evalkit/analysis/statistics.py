"""Tests and intervals. Those on many cases take one value for each, because its repetitions are alike."""

from math import ceil, comb, sqrt
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)
DRAWS = 20_000
ROUNDING = 1e-4
_SIGNS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1) * 2.0 - 1
Z_CORRECTED = 2.7
"""About what a standardised difference must reach once all the metrics are allowed for."""


def sign_flip_test(differences: Floats) -> Floats:
    """A two-sided p-value for each column (metric) of rows (cases), corrected for testing them all.

    If the runs are alike, each case's difference was as likely to have the other sign. Flipping whole rows
    keeps the metrics' correlation, and stepping down the largest statistic (Westfall and Young) charges
    nothing for a metric that did not move. It is exact however few cases changed.
    """
    changed = differences[differences.any(axis=1)]
    sizes = np.sqrt((changed**2).sum(axis=0))
    scaled = changed / np.where(sizes > 0, sizes, 1)
    observed = np.abs(scaled.sum(axis=0))
    flipped = np.zeros((DRAWS, len(observed)), np.float32)
    random = np.random.default_rng(0)
    for start in range(0, len(scaled), 8):  # one random byte picks the signs of eight cases
        rows = scaled[start : start + 8]
        sums = (_SIGNS[:, : len(rows)] @ rows).astype(np.float32)
        flipped += sums.take(random.integers(256, size=DRAWS, dtype=np.uint8), axis=0)
    rising = np.argsort(observed, kind="stable")
    largest, tails = np.zeros(DRAWS, np.float32), []
    for column in rising:
        largest = np.maximum(largest, np.abs(flipped[:, column]))
        tails.append((1 + np.count_nonzero(largest >= observed[column] - ROUNDING)) / (1 + DRAWS))
    p_values = np.empty(len(observed))
    p_values[rising] = np.maximum.accumulate(tails[::-1])[::-1]
    return p_values


def fisher_test(failures_a: int, plays_a: int, failures_b: int, plays_b: int) -> float:
    """Fisher's one-sided p-value for one case: the chance that B gets this many of their failures, or more.

    It is exact whatever the case's own rate is, provided that its plays are independent.
    """
    failures = failures_a + failures_b
    ways = sum(
        comb(plays_b, in_b) * comb(plays_a, failures - in_b)
        for in_b in range(failures_b, min(failures, plays_b) + 1)
    )
    return ways / comb(plays_a + plays_b, failures)


def rate_difference_interval(differences: Floats) -> tuple[float, float]:
    """95% for the mean of paired differences of rates.

    Half a case is added that got wholly better, half a case that got wholly worse and one that stayed
    (Agresti and Min), so that a suite in which little changed does not claim to know the difference exactly.
    """
    cases = len(differences) + 2
    centre = float(differences.sum()) / cases
    variance = (float((differences**2).sum()) + 1) / cases - centre**2
    half = _t_quantile(cases - 1) * sqrt(variance / cases)
    mean = float(differences.mean())
    return max(min(centre - half, mean), -1.0), min(max(centre + half, mean), 1.0)


def mean_interval(values: Floats) -> tuple[float, float] | None:
    """Student's 95% interval; None for a single value."""
    if len(values) < 2:
        return None
    half = _t_quantile(len(values) - 1) * float(values.std(ddof=1)) / sqrt(len(values))
    return float(values.mean()) - half, float(values.mean()) + half


def rate_interval(rate: float, cases: float) -> tuple[float, float]:
    """Wilson's 95% interval."""
    shrink = 1 + Z**2 / cases
    centre = (rate + Z**2 / (2 * cases)) / shrink
    half = Z * sqrt(rate * (1 - rate) / cases + Z**2 / (4 * cases**2)) / shrink
    return max(0.0, min(centre - half, rate)), min(1.0, max(centre + half, rate))


def detectable_difference(differences: Floats) -> float | None:
    """The smallest change in a rate that would be found four times in five; None if none would.

    The noise is the part of the observed changes that cancels out.
    """
    noise = max(0.0, float((differences**2).mean() - abs(differences.mean())))
    gains = np.geomspace(1e-4, 1, 1000)
    moved = np.maximum(noise + gains**2, gains)
    statistic = gains * np.sqrt(len(differences) / moved)
    spread = np.sqrt(1 - 0.75 * (gains / (noise + gains)) ** 2)
    found = gains[statistic - NormalDist().inv_cdf(0.8) * spread >= Z_CORRECTED]
    return float(found[0]) if len(found) else None


def cases_needed(differences: Floats) -> int:
    """About how many cases like these would show their mean four times in five. It must not be 0."""
    reach = Z_CORRECTED + NormalDist().inv_cdf(0.8)
    needed = reach**2 * float((differences**2).mean()) / float(differences.mean()) ** 2
    return max(ceil(needed), len(differences) + 1)


def _t_quantile(freedom: int) -> float:
    """Student's t at 97.5%, by its Cornish-Fisher series, since importing scipy takes most of a second."""
    if freedom <= 3:
        return (12.706, 4.303, 3.182)[freedom - 1]
    terms = (
        Z,
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
    )
    return float(sum(term / freedom**power for power, term in enumerate(terms)))
