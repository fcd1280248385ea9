"""Calendar dates, however they are written."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from typing import NamedTuple

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b"
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?(?![a-z\d]|[:.]\d|,\d{3}\b)"
_YEAR = r"(?:19|20)\d\d(?!\d)"
CLOCK = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:z|[+-]\d\d:?\d\d)?(?: ?[ap]\.?m\b)?|\d\d?(?:\.\d\d)? ?[ap]\.?m\b"
DATE = re.compile(
    r"(?<![a-z\d_])(?<![a-z]-)(?:"
    rf"(?P<y1>{_YEAR})(?:[-/.]|年 ?|년 ?)(?P<m1>[01]?\d)(?:[-/.]|月 ?|월 ?)(?P<d1>[0-3]?\d)"
    rf"(?!\d|-\d{{1,3}}\b)(?:t(?:{CLOCK}))?"
    r"|(?P<m2>[01]?\d)[月월] ?(?P<d2>[0-3]?\d)[日일]"
    rf"|(?P<a>[0-3]?\d)(?P<mark>[-/.])(?P<b>[0-3]?\d)(?P=mark)(?P<y3>{_YEAR}|(?<=/)\d\d\b)"
    rf"|(?P<m4>{_MONTH})\.? (?:the )?(?P<d4>{_DAY})(?: ?[-–] ?(?P<e4>{_DAY})(?! ?[ap]m))?"
    rf"(?:,? (?P<y4>{_YEAR}))?"
    rf"|(?:(?P<e5>{_DAY}) ?[-–] ?)?(?P<d5>{_DAY})(?:\.? (?:of )?|-)(?P<m5>{_MONTH})(?! {_DAY})"
    rf"(?:(?:,? |-)(?P<y5>{_YEAR}))?"
    r")",
    re.I | re.A,
)
PARTIAL = re.compile(
    rf"\b(?:(?P<month>{_MONTH}),? (?P<year>{_YEAR})"
    r"|(?:on|by|until) the (?P<day>[0-3]?\d)(?:st|nd|rd|th)(?=[.,;!?]|$| at )"
    r"|(?:on|by|until|due|eta):? (?P<a>[0-3]?\d)/(?P<b>[0-3]?\d)(?![\d/]| of))",
    re.I | re.A,
)
"""A month of a year, a day of an unnamed month, or 3/5 where it is no fraction. Read in replies only."""
HINT = re.compile(r"\d[-/.]\d\d?[-/.]\d|[月월]|" + "|".join(MONTHS))
"""A quick test, on lower-case text, of whether DATE can match."""
_EPOCH = re.compile(r"(?<![\d.])(1\d{9})(?:\d{3})?(?!\d)")
_UTC = re.compile(r"(\d{4})-(\d\d)-(\d\d)t(\d\d)[\d:.]*(?:z|\+00:?00)")
LEAP_YEAR = 2028


class Day(NamedTuple):
    month: int
    day: int
    year: int | None = None

    def fits(self, other: "Day") -> bool:
        return self[:2] == other[:2] and (self.year == other.year or None in (self.year, other.year))

    def to_date(self) -> date | None:
        try:
            return date(self.year or LEAP_YEAR, self.month, self.day)
        except ValueError:
            return None


def read_dates(match: re.Match[str]) -> list[list[Day]]:
    """The dates in a match (a range has two), each with its readings: 3/5/2027 has two."""
    parts = {name[0]: text for name, text in match.groupdict().items() if text and name != "mark"}
    year = int(parts["y"]) + (2000 if len(parts["y"]) == 2 else 0) if "y" in parts else None
    if "a" in parts:
        first, second = int(parts["a"]), int(parts["b"])
        dates = [[Day(first, second, year), Day(second, first, year)]]
    elif parts["m"] == "may" and match["d5"] and year is None and parts["d"].isdigit():
        return []  # "2 may be delayed"
    else:
        month = int(parts["m"]) if parts["m"].isdigit() else MONTHS.index(parts["m"][:3].casefold()) + 1
        dates = [[Day(month, int(parts[key].lower().rstrip("stndrh")), year)] for key in "de" if key in parts]
    return [valid for readings in dates if (valid := [day for day in readings if 0 < day.month <= 12])]


def timestamps(text: str) -> set[Day]:
    """The days on which the text's Unix times fall, in any time zone."""
    moments = {int(seconds) + hours * 3600 for seconds in _EPOCH.findall(text) for hours in (-12, 0, 12)}
    days = (datetime.fromtimestamp(moment, UTC) for moment in moments)
    return {Day(day.month, day.day, day.year) for day in days}


def zoned(text: str) -> set[Day]:
    """The other day on which each of a lower-case text's UTC times falls, in some time zone."""
    found: set[Day] = set()
    for year, month, day, hour in (map(int, parts) for parts in _UTC.findall(text)):
        found |= shifted([Day(month, day, year)], {-1 if hour < 12 else 1})
    return found


def shifted(days: Iterable[Day], offsets: set[int]) -> set[Day]:
    """The days that lie a stated number of days from a known one."""
    found: set[Day] = set()
    for day in days:
        if start := day.to_date():
            ends = (start + timedelta(offset) for offset in offsets if abs(offset) < 4000)
            found.update(Day(end.month, end.day, day.year and end.year) for end in ends)
    return found
