"""Dates, as month and day. The year is not judged, since replies often leave it out."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from evalkit.stages.heuristics.evidence import ValueIndex
from evalkit.stages.heuristics.locales import Vocabulary

Day = tuple[int, int]

# Every form holds a number of one, two or four digits. The search starts from those, which is quick.
_NUMERIC = re.compile(
    r"(?<![\d.])(?:\d{4}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)"
    r"|(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)\d\d(?:\d\d)?"
    r"|(?:\d{4} ?[年년] ?)?(?P<cjk_month>\d\d?) ?[月월] ?(?P<cjk_day>\d\d?) ?[日일号號])(?!\d|\.\d)"
)
_DAY = re.compile(r"(?<![\d.,:$])(\d\d?)(?:st|nd|rd|th|er|º)?(?![\d:%]|[.,]\d)")
_WORD = r"[^\s\d.,;:!?()\[\]\"'*/-]{3,14}"
_MONTH_AFTER = re.compile(rf"\.? (?:(?:of|de|d[ei]l?) )?({_WORD})(?:,? (?:de )?\d{{4}})?")
_MONTH_BEFORE = re.compile(rf"({_WORD})\.? (?:the )?$")
_UNIX_TIME = re.compile(r"(?<![\d.])(1\d{9})(?:\d{3})?(?!\d)")


class Date(NamedTuple):
    start: int
    end: int
    readings: set[Day]
    """`3/5/2027` has two."""


def dates_in(text: str, words: Vocabulary) -> Iterator[Date]:
    """A day beside a word that is no month in the vocabulary is not a date, and so is not judged."""
    for match in _NUMERIC.finditer(text):
        if match["first"]:
            first, second = int(match["first"]), int(match["second"])
            readings = {(first, second), (second, first)}
        else:
            readings = {(int(match["month"] or match["cjk_month"]), int(match["day"] or match["cjk_day"]))}
        if readings := {(month, day) for month, day in readings if 1 <= month <= 12 and 1 <= day <= 31}:
            yield Date(match.start(), match.end(), readings)
    for match in _DAY.finditer(text):
        if date := _with_month_name(text, match, words):
            yield date


def _with_month_name(text: str, number: re.Match[str], words: Vocabulary) -> Date | None:
    day = int(number[1])
    start, end = number.span()
    if not 1 <= day <= 31:
        return None
    if text[start - 1 : start] == " ":
        before = _MONTH_BEFORE.search(text, max(start - 20, 0), start)
        if before and (months := _months(before[1], words)):
            return Date(before.start(), end, {(month, day) for month in months})
    after = _MONTH_AFTER.match(text, end)
    if after and (months := _months(after[1], words)):
        return Date(start, after.end(), {(month, day) for month in months})
    return None


def _months(word: str, words: Vocabulary) -> set[int] | None:
    return None if word == "may" else words.months(word)  # "3 may be late" names no month


def days_in(text: str, words: Vocabulary) -> set[Day]:
    """Every day that a source names, Unix times included."""
    days: set[Day] = set()
    for date in dates_in(text.replace(" may ", " May "), words):
        days |= date.readings
    for seconds in set(_UNIX_TIME.findall(text)):
        for zone_hours in (-12, 0, 12):
            moment = datetime.fromtimestamp(int(seconds) + zone_hours * 3600, UTC)
            days.add((moment.month, moment.day))
    return days


class DateIndex(ValueIndex):
    @staticmethod
    def values_in(text: str) -> set[Day]:  # type: ignore[override]
        return days_in(text, Vocabulary("en", is_english=True))
