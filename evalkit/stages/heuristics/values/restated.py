"""Amounts that restate known ones in another unit."""

import re
from collections.abc import Iterable, Sequence
from math import isclose

from evalkit.stages.heuristics.values.amounts import Amount

ROUGHLY = 0.05
_DURATION = re.compile(
    r"(?:(?P<hours>\d{1,4}(?:\.\d\d?)?)[ \-]?h(?:ours?|rs?)?(?![a-z]),? ?(?:and )?)?"
    r"(?:(?P<minutes>\d{1,4}(?:\.\d\d?)?)[ \-]?m(?:in(?:ute)?s?)?(?![a-z]),? ?(?:and )?)?"
    r"(?:(?P<seconds>\d{1,4}(?:\.\d\d?)?)[ \-]?s(?:ec(?:ond)?s?)?(?![a-z]))?",
    re.I,
)
_BYTES = [base**power for base in (1000, 1024) for power in (1, 2, 3, 4)]
_UNITS: dict[str, Sequence[float]] = {
    r"[kmgt]i?b": _BYTES,
    r"kg|kilo(?:gram)?s?": [1000, 2.20462],
    r"lbs?|pounds?": [0.453592, 453.592],
    r"km|kilomet(?:er|re)s?": [1000, 0.621371],
    r"km/h|kmh|kph": [0.621371, 1 / 3.6],
    r"mi|miles?": [1.609344, 1609.344],
    r"mph": [1.609344, 0.44704],
    r"m|met(?:er|re)s?": [100, 1000, 3.28084],
    r"cm": [10, 0.01, 0.393701],
    r"inch(?:es)?": [2.54, 25.4],
    r"ft|feet": [0.3048],
    r"l|lit(?:er|re)s?|kwh?|t|tonnes?|g|grams?": [1000],
    r"ms": [0.001],
    r"¢|cents?|p|pence": [0.01],
    r"s|secs?|seconds?": [1000],
    r"mins?|minutes?": [60, 60_000],
    r"h|hrs?|hours?": [60, 3600],
    r"days?": [24, 86_400],
    r"weeks?": [7],
    r"years?": [12],
}
"""For each unit, how many of another unit make one."""
_UNIT = re.compile(rf"[ \-]?(?:{'|'.join(f'({unit})' for unit in _UNITS)})(?![a-z/])")
_DEGREES = re.compile(r" ?(?:°|degrees?) ?([cf])")


def in_another_unit(amount: Amount, text: str, numbers: set[float]) -> bool:
    """ "2.4 kg" for 2400, "64°F" for 18, or "2h 45m" for 165."""
    after = text[amount.end : amount.end + 24].lower()
    converted: Iterable[float] = ()
    if degrees := _DEGREES.match(after):
        signed = [*numbers, *(-number for number in numbers)]
        converted = (abs(one * 1.8 + 32 if degrees[1] == "f" else (one - 32) / 1.8) for one in signed)
    elif unit := _UNIT.match(after):
        factors = list(_UNITS.values())[(unit.lastindex or 1) - 1]
        forms = (number / factor for number in numbers for factor in factors)
        converted = (one for one in forms if isclose(one, amount.readings[0], rel_tol=ROUGHLY))
    return any(_rounds_to(one, amount) for one in converted) or _is_a_duration(amount, text, numbers)


def _is_a_duration(amount: Amount, text: str, numbers: set[float]) -> bool:
    for match in _DURATION.finditer(text, max(amount.start - 40, 0), amount.end + 40):
        if match.start() <= amount.start < match.end():
            hours, minutes, seconds = (float(part or 0) for part in match.groups())
            total = hours * 3600 + minutes * 60 + seconds
            return any(round(form, 3) in numbers for form in (total / 3600, total / 60, total, total * 1000))
    return False


def _rounds_to(number: float, amount: Amount) -> bool:
    return abs(number - amount.readings[0]) <= amount.step / 2 + 1e-9
