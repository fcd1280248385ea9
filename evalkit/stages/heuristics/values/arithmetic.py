"""Simple arithmetic: sums, differences, and multiples by a stated quantity.

Given enough operands, any number is the result of some sum. So calculations are tried from the simplest, over
the nearest operands, to the widest, and only until their results begin to crowd around the stated amount: a
wrong amount of the same size must rarely fit one of them by chance.
"""

from collections.abc import Iterable, Iterator
from itertools import combinations

CHANCE = 0.10
"""The largest share of nearby amounts that the calculations tried may reach between them."""
NEARBY = 0.3
FEW = 3
"""So few results near an amount are never too many, however small the amount."""
HOPELESS = 3
"""Once one kind of calculation is this many times too crowded, wider ones over its operands are not tried."""
MAX_TERMS = 200
MAX_RESULTS = 20_000
MAX_BILL = 7


def follows(amount: float, pools: Iterable[list[float]], quantities: set[float], rates: set[float]) -> bool:
    """Whether the amount is the result of a calculation that few other amounts are the result of."""
    target = _cents(amount)
    grid = 100 if target % 100 == 0 else 1
    reach = max(target * NEARBY, 500)
    allowance = max(FEW, CHANCE * 2 * reach / grid)
    distinct = dict.fromkeys(tuple(sorted(filter(None, map(_cents, pool)))) for pool in pools)
    searches = [
        _families(list(pool), quantities, rates, target)
        for pool in distinct
        if 0 < len(set(pool)) <= MAX_TERMS
    ]
    reached: set[int] = set()
    while searches:
        for search in list(searches):
            results = next(search, None)
            near = reached | {one for one in results or () if abs(one - target) <= reach and one % grid == 0}
            if results is None or len(near) > HOPELESS * allowance:
                searches.remove(search)
            elif len(near) <= allowance:
                reached = near
                if target in reached:
                    return True
    return False


def _cents(value: float) -> int:
    return round(value * 100 + 1e-6)


def _families(
    values: list[int], quantities: set[float], rates: set[float], target: int
) -> Iterator[set[int]]:
    """From the simplest calculations to the widest."""
    distinct = set(values)
    if len(values) > MAX_TERMS:
        values = sorted(distinct)
    pairs = {result for low, high in combinations(values, 2) for result in (high + low, high - low)}
    yield pairs | {sum(values)}
    yield (multiples := _times(distinct, quantities))
    if len(pairs) * len(quantities) <= MAX_RESULTS:
        yield _times(pairs, quantities)
    if len(values) <= 2 * MAX_BILL:
        yield (sums := _bills(values, {1}, target))
        yield _with_rates(distinct | {sum(values)}, rates)
    if len(multiples) * len(multiples | distinct) <= MAX_RESULTS:
        lines = [_times({value}, {1, *quantities}) for value in distinct]
        yield {result for these, those in combinations(lines, 2) for result in _combined(these, those)}
    if len(values) ** 3 <= MAX_RESULTS:
        triples = combinations(values, 3)
        yield {abs(one) for a, b, c in triples for one in (a + b + c, a + b - c, a - b + c, b + c - a)}
    if len(values) <= MAX_BILL:
        yield _times(sums, quantities) | _with_rates(sums, rates)
        yield {round(value / quantity) for value in (*distinct, sum(values)) for quantity in quantities}
        yield (bills := _bills(values, {1, *quantities}, target))
        yield _with_rates(bills, rates) | {max(values[-1] - bill, 0) for bill in bills}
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
