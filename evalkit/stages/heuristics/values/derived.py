"""Figures one step from two known values: a product, ratio, percentage, mean or rounded sum.

Any figure is one step from some pair of a large enough pool. So a pool counts only while its results fill
few of the places near the figure, at the precision to which the figure is stated.
"""

from collections.abc import Iterable, Iterator
from itertools import permutations

from evalkit.stages.heuristics.values.amounts import Amount
from evalkit.stages.heuristics.values.arithmetic import CHANCE, NEARBY

MAX_POOL = 30
TINY = 1e-9


def is_derived(amount: Amount, pools: Iterable[list[float]], percent: bool, exact: bool) -> bool:
    """`exact` allows no rounding beyond the cent."""
    step = 0.01 if exact else amount.step
    place, grid = round(amount.readings[0] / step), round(max(amount.step / step, 1))
    if place < 10 * grid and not percent:
        return False
    reach = max(place * NEARBY, 5)
    allowance = max(2, CHANCE * 2 * reach / grid)
    reached: set[int] = set()
    for values in ([value for value in pool if value > TINY] for pool in pools):
        if len(values) <= 2 * MAX_POOL and 1 < len(set(values)) <= MAX_POOL:
            results = _percentages(values) if percent else _results(values, exact)
            places = (round(result / step + 1e-9) for result in results)
            near = reached | {one for one in places if abs(one - place) <= reach and one % grid == 0}
            if len(near) <= allowance:
                reached = near
    return place in reached


def _results(values: list[float], exact: bool) -> Iterator[float]:
    """Exact sums are `arithmetic`'s, which knows better which values are in play."""
    yield sum(values) / len(values)
    yield from () if exact else (sum(values),)
    for one, other in permutations(set(values), 2):
        yield from (one * other, one / other)
        yield from () if exact else (one + other, one - other)


def _percentages(values: list[float]) -> Iterator[float]:
    """One value's share of another or of the total, the change between two, and the mean of fractions."""
    yield 100 * sum(values) / len(values)
    yield from (100 * value / sum(values) for value in values)
    for part, whole in permutations(set(values), 2):
        yield from (100 * part / whole, 100 * abs(part / whole - 1))
