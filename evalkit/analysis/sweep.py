"""What a gated run would do at each threshold, estimated from an as-shipped and an always-enforced run.

A turn whose lowest confidence reaches the threshold is the always-enforced turn. Any other is taken to end
as its case does as shipped, and to pay for the router at each of its steps.
"""

from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from evalkit.analysis.results import CaseResults, Results, Row
from evalkit.analysis.statistics import Floats, rate_interval

MEASURES = ("passed", "unfinished_replies", "fallback_share", "latency")
FOLDS = 10
EFFECTIVE_SHARE = 0.75
"""Held-out cases share their thresholds, so they count for less. The share is set by simulation."""


@dataclass(frozen=True)
class Sweep:
    cases: list[str]
    thresholds: Floats
    values: Floats
    """By case, threshold and measure."""
    mixed_share: list[float]
    """By threshold, the share of turns with steps on both sides of it, whose estimate is an assumption."""

    def best(self, among: NDArray[np.bool_] | slice = slice(None)) -> int:
        """The threshold with the most passes, then the fewest unfinished replies; the middle one of ties."""
        passes, unfinished = self.values[among, :, :2].sum(axis=0).round(9).T
        tied = np.flatnonzero(passes == passes.max())
        tied = tied[unfinished[tied] == unfinished[tied].min()]
        return int(tied[len(tied) // 2])

    def held_out(self) -> Floats:
        """By case and measure: each case at the threshold chosen on the nine tenths that do not hold it."""
        folds = np.random.default_rng(0).permutation(len(self.cases)) % FOLDS
        chosen = np.array([self.best(folds != fold) for fold in range(FOLDS)])
        return np.asarray(self.values[np.arange(len(self.cases)), chosen[folds]])


def held_out_interval(held_out: Floats) -> tuple[float, float]:
    """95% for the pass rate."""
    return rate_interval(float(held_out[:, 0].mean()), len(held_out) * EFFECTIVE_SHARE)


def sweep(
    shipped: Results, enforced: Results, shared: list[str], thresholds: list[float] | None = None
) -> Sweep:
    routed = {
        name: routed_rows(enforced.cases[name]) for name in shared if shipped.cases[name].values("passed")
    }
    routed = {name: rows for name, rows in routed.items() if rows}
    every = [row for rows in routed.values() for row in rows]
    grid = np.array(thresholds) if thresholds else _candidates(every)
    values = [_case_values(shipped.cases[name], rows, grid) for name, rows in routed.items()]
    lowest, highest = (np.array([pick(row.confidences) for row in every])[:, None] for pick in (min, max))
    mixed = ((lowest < grid) & (grid <= highest)).sum(axis=0) / max(len(every), 1)
    return Sweep(list(routed), grid, np.array(values), mixed.tolist())


def routed_rows(case: CaseResults) -> list[Row]:
    return [row for row in case.rows if row.confidences and "passed" in row.values]


def measures(row: Row) -> list[float]:
    """A real turn's MEASURES. It fell back if any of its steps did."""
    values = {**row.values, "fallback_share": float(row.fallbacks > 0)}
    return [values.get(name, 0.0) for name in MEASURES]


def _case_values(shipped: CaseResults, rows: list[Row], grid: Floats) -> Floats:
    unrouted = [row for row in shipped.rows if "passed" in row.values]
    passed, unfinished, _, seconds = np.mean([measures(row) for row in unrouted], axis=0)
    steps = fmean(row.steps for row in unrouted)
    total = np.zeros((len(grid), len(MEASURES)))
    for row in rows:
        fallen = [passed, unfinished, 1.0, seconds + steps * row.router_seconds / len(row.confidences)]
        total += np.where((grid <= (row.confidence or 0))[:, None], measures(row), fallen)
    return total / len(rows)


def _candidates(rows: list[Row]) -> Floats:
    """Every hundredth, and finer steps near 0 and 1, where some routers put most of their confidences."""
    edges = {round(row.confidence or 0, 3) for row in rows if not 0.01 < (row.confidence or 0) < 0.99}
    return np.array(sorted({step / 100 for step in range(101)} | edges))
