"""Amounts: how they are read, and when one follows from others."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import accumulate, combinations, combinations_with_replacement
from typing import Literal, NamedTuple

from evalkit.stages.heuristics.evidence import ValueIndex
from evalkit.stages.heuristics.locales import Vocabulary

_DIGITS = r"\d+(?:[.,'٬٫]\d+|[ \u00a0\u202f]\d{3}(?![\d]))*"
_STATED = re.compile(rf"(?<![\dA-Za-z_.:/^+]){_DIGITS}(?![\d:/]|\.\d)")
_IN_SOURCE = re.compile(r"\d[\d.,]*+(?:[eE][-+]?\d{1,3}\b|-\d\d-\d\d|(?::\d\d)+\b)?")
_WORD_AFTER = re.compile(r" ?([^\W\d_]+)")
_NO_AMOUNT_AFTER = re.compile(r"(?:st|nd|rd|th| ?[ap]\.?m)\b| ?[×x*] ?10", re.I)
_LIST_MARK = re.compile(r"\n\d\d[.)] ")
_PERCENT = re.compile(r" ?[%٪]")
_ONE_LETTER = re.compile(r" ?[A-Za-z]\b")
_PLAIN_MARKS = str.maketrans("٫", ".", " '\u00a0\u202f٬")
_SWAPPED_MARKS = str.maketrans(".,", ",.")
_GROUPED = re.compile(r"\d{1,3}(?:,\d{2,3})*,\d{3}")

MAX_COUNT = 10
NEAR = 1.5
"""Two numbers within this factor of each other may be taken for one another."""
MAX_OPERANDS = 6
"""With more numbers than this, some calculation would give almost any amount."""


class Reading(NamedTuple):
    value: float
    precision: float
    """Half a unit of the last digit written: how far the true value may be from it."""


class Amount(NamedTuple):
    start: int
    end: int
    readings: list[Reading]
    """`1.250` is 1.25 or 1,250, `5 m` is 5 or five million, and `5%` is 5 or 0.05."""
    kind: Literal["money", "quantity", "factor"]
    """`5 million` counts as money. A factor, a percentage or a count up to `MAX_COUNT`, is not judged."""


def amounts_in(text: str, words: Vocabulary) -> Iterator[Amount]:
    """The numbers that a reply states, apart from years, times, ordinals and list marks."""
    for match in _STATED.finditer(text):
        start, end = match.span()
        readings = _readings(match[0])
        if not readings or _NO_AMOUNT_AFTER.match(text, end) or _LIST_MARK.match(text, max(start - 1, 0)):
            continue
        if _PERCENT.match(text, end):
            yield Amount(start, end, readings + _scaled(readings, [0.01]), "factor")
            continue
        scaled = _scaled(readings, _multipliers(text, end, words))
        # A single letter may be a unit. A word, or a character such as 万, leaves no doubt.
        is_large = bool(scaled) and not _ONE_LETTER.match(text, end)
        readings = scaled if is_large else readings + scaled
        is_whole = match[0].isdigit()
        if is_large or _has_currency_sign(text[max(start - 2, 0) : start] + text[end : end + 2]):
            yield Amount(start, end, readings, "money")
        elif is_whole and (readings[0].value <= MAX_COUNT or readings[0].value == 100):  # "out of 100"
            yield Amount(start, end, readings, "factor")
        elif not (is_whole and 1800 <= readings[0].value <= 2100):
            yield Amount(start, end, readings, "quantity")


def _scaled(readings: list[Reading], factors: Iterable[float]) -> list[Reading]:
    return [
        Reading(value * factor, precision * factor) for factor in factors for value, precision in readings
    ]


def joined(amounts: list[Amount], text: str) -> list[Amount]:
    """`12万5000` and `12만 5천` are one amount each."""
    result: list[Amount] = []
    for amount in amounts:
        between = text[result[-1].end : amount.start].rstrip() if result else ""
        if len(between) == 1 and unicodedata.east_asian_width(between) == "W":
            head, tail = result[-1].readings[0], amount.readings[0]
            if tail.value < head.precision * 2 and head.precision > 1:
                whole = Reading(head.value + tail.value, tail.precision)
                result[-1] = Amount(result[-1].start, amount.end, [whole], "quantity")
                continue
        result.append(amount)
    return result


def _readings(written: str) -> list[Reading]:
    """With a point or with a comma for decimals, whichever the grouping allows."""
    if len(written) > 30:
        return []
    whole, _, decimals = written.partition(".")
    if whole.isdigit() and decimals.isdigit() and len(decimals) != 3:  # the usual form, which has one reading
        return [Reading(float(written), 0.5 / 10 ** len(decimals))]
    written = written.translate(_PLAIN_MARKS)
    if written.isdigit():
        return [Reading(float(written), 0.5)]
    readings = []
    for text in (written, written.translate(_SWAPPED_MARKS)):
        whole, _, decimals = text.partition(".")
        if (whole.isdigit() or _GROUPED.fullmatch(whole)) and (not decimals or decimals.isdigit()):
            readings.append(Reading(float(text.replace(",", "")), 0.5 / 10 ** len(decimals)))
    return readings


def _multipliers(text: str, end: int, words: Vocabulary) -> set[float]:
    match = _WORD_AFTER.match(text, end)
    if match is None:
        return set()
    word = match[1]
    # Chinese, Japanese and Korean put no space after the multiplier.
    if unicodedata.east_asian_width(word[0]) == "W":
        return words.multipliers(word) or words.multipliers(word[0])
    return words.multipliers(word)


def _has_currency_sign(text: str) -> bool:
    return any(unicodedata.category(character) == "Sc" for character in text)


def numbers_in(text: str) -> set[float]:
    """Every number that a source may be taken to hold, without its sign. Dates and times are none."""
    numbers = set()
    for token in set(_IN_SOURCE.findall(text)):
        try:
            numbers.add(float(token))
        except ValueError:
            token = token.rstrip(".,")
            numbers.update(reading.value for reading in _readings(token))
            for member in token.split(","):  # a list with no spaces, as in CSV
                numbers.update(reading.value for reading in _readings(member))
    return numbers


class NumberIndex(ValueIndex):
    values_in = numbers_in


def is_among(amount: Amount, numbers: list[float]) -> bool:
    """Whether one of the sorted numbers rounds to the amount, or is the amount in cents."""
    for value, precision in amount.readings:
        for target, slack in ((value, precision), (value * 100, 0)):
            slack += 1e-9 * target  # for floating point
            nearest = bisect_left(numbers, target - slack)
            if nearest < len(numbers) and numbers[nearest] <= target + slack:
                return True
    return False


def stands_in(written: str, text: str, kind: str) -> bool:
    """The quick test: as written, and not within a longer number. Money is no part of a date or a time."""
    start = text.find(written)
    if start < 0:
        return False
    end = start + len(written)
    marks = ".:-" if kind == "money" else "."
    around = text[start - 1 : start] + text[end : end + 1]
    return not any(character.isdigit() or character in marks for character in around)


def stands_for_another(amount: Amount, stated: list[Amount], numbers: list[float]) -> bool:
    """Whether one of the sorted numbers is near the amount, and is not itself in the reply: 27 for 21.5."""
    value = amount.readings[0].value
    middle = bisect_left(numbers, value)
    for number in numbers[max(middle - 1, 0) : middle + 1]:
        if value / NEAR <= number <= value * NEAR and not any(is_among(other, [number]) for other in stated):
            return True
    return False


def follows(amount: Amount, known: list[Amount], given: list[float]) -> bool:
    """Whether it follows from the known amounts nearest to it in the reply, or from a few given numbers."""
    by_distance = sorted(known, key=lambda other: abs(other.start - amount.start))
    nearest = [other for other in by_distance if other.kind != "factor"][:MAX_OPERANDS]
    factors = [other.readings[-1].value for other in by_distance if other.kind != "money"][:2]
    results = _one_step([other.readings[0].value for other in sorted(nearest)], factors)
    if len(given) <= MAX_OPERANDS:
        results += _one_step(given, given + factors)
    # The more digits an amount has, the more totals can be tried without hitting it by chance.
    value, precision = amount.readings[0]
    if len(given) <= 3 or (len(given) <= 2 * MAX_OPERANDS and value > 10_000 * precision):
        for size in (2, 3, 4):
            results += map(sum, combinations_with_replacement(given, size))  # "a kite and two balls"
    return is_among(amount, sorted(results))


def _one_step(operands: list[float], factors: list[float]) -> list[float]:
    """Each sum, difference and multiple, and the total of each run of neighbours."""
    results: list[float] = []
    for first, second in combinations(operands, 2):
        results += (first + second, abs(first - second))
    for start, operand in enumerate(operands):
        results += accumulate(operands[start:])
        results += (operand * factor for factor in factors)
    return results
