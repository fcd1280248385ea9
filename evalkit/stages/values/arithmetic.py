"""Simple arithmetic: sums, differences, and multiples by a stated quantity.

Given enough operands, any number is the result of some sum. So each family of calculations is accepted only
while it is sparse around the stated amount: a wrong amount of the same size must rarely fit it by chance.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations

CHANCE = 0.08
"""The largest share of nearby amounts that a family of calculations may reach."""
NEARBY = 0.25
FEW = 2
"""So few results near an amount are never too many, however small the amount."""
MAX_TERMS = 260
MAX_RESULTS = 40_000
MAX_BILL = 7


def cents(value: float) -> int:
    return round(value * 100 + 1e-6)


def follows(amount: float, operands: Iterable[float], quantities: set[float], rates: set[float]) -> bool:
    """Whether the amount is the result of a calculation that few other amounts are the result of."""
    target = cents(amount)
    values = sorted(filter(None, map(cents, operands)))
    if not values or len(set(values)) > MAX_TERMS:
        return False
    for results in _families(values, quantities, rates, target):
        if target in results:
            return _is_sparse(results, target)
    return False


def _is_sparse(results: set[int], target: int) -> bool:
    grid = 100 if target % 100 == 0 else 1
    reach = max(target * NEARBY, 500)
    near = sum(abs(result - target) <= reach and result % grid == 0 for result in results)
    return near <= max(FEW, CHANCE * 2 * reach / grid)


def _families(
    values: list[int], quantities: set[float], rates: set[float], target: int
) -> Iterator[set[int]]:
    """From the simplest calculations to the widest."""
    distinct = set(values)
    multiples = _times(distinct, quantities)
    yield multiples | {sum(values)}
    if len(values) > MAX_TERMS:
        values = sorted(distinct)
    pairs = {result for low, high in combinations(values, 2) for result in (high + low, high - low)}
    yield pairs
    if len(pairs) * len(quantities) <= MAX_RESULTS:
        yield _times(pairs, quantities)
    if len(multiples) <= MAX_TERMS:
        yield _combined(multiples, multiples | distinct)
    if len(pairs) * len(distinct) <= MAX_RESULTS:
        yield _combined(pairs, distinct)
    if len(values) <= 2 * MAX_BILL:
        yield (sums := _bills(values, {1}, target))
        yield _times(sums, quantities) | _with_rates(sums, rates)
        yield {round(value / quantity) for value in (*distinct, sum(values)) for quantity in quantities}
    if len(values) <= MAX_BILL:
        yield (bills := _bills(values, {1, *quantities}, target))
        yield _with_rates(bills, rates)
        yield _combined(bills, distinct)
        yield _times(_bills(values, {1, -1}, target), {1, *quantities})


def _times(values: set[int], quantities: set[float]) -> set[int]:
    return {round(abs(value) * quantity + 1e-6) for value in values for quantity in quantities}


def _with_rates(values: set[int], rates: set[float]) -> set[int]:
    """A tax or a discount, and the amount after it."""
    return _times(values, {factor for rate in rates for factor in (rate, 1 + rate, 1 - rate)})


def _combined(these: set[int], those: set[int]) -> set[int]:
    return {result for one in these for other in those for result in (one + other, abs(one - other))}


def _bills(values: list[int], factors: set[float], target: int) -> set[int]:
    """The totals that take each value at most once, times one of the factors."""
    totals = {0}
    ceiling = 2 * max(target, values[-1])
    for value in values:
        lines = [round(value * factor) for factor in factors]
        totals |= {total + line for total in totals for line in lines if total + line <= ceiling}
        if len(totals) > MAX_RESULTS:
            break
    return totals
