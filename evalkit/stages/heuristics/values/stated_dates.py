"""Whether a date in a reply is a known one, or lies a stated number of days from a known one."""

import re

from evalkit.stages.heuristics.values.dates import MONTHS, Day, shifted, timestamps, zoned
from evalkit.stages.heuristics.values.sources import requests
from evalkit.stages.heuristics.values.support import Support
from evalkit.stages.heuristics.wording.cues import Cues
from evalkit.stages.results import result_text

_TERM = re.compile(r'(\d{1,3})[ \-](month|year)|(month|year)s?": ?(\d{1,3})\b')
NEARBY_DAYS = 10
FEW = 3
"""How many days near a date may follow by calculation before a wrong date would fit too easily."""


def has_date(support: Support, day: Day, start: int) -> bool:
    if not 0 < day.month <= 12:
        return False
    iso = f"{day.year or ''}-{day.month:02}-{day.day:02}"
    if any(f'{iso}"' in text or f"{iso}T" in text for text in support.nearest):
        return True
    for values in support.sources(str(day.day)):
        if any(day.fits(known) for *_, readings in values.dates for known in readings):
            return True
    short = rf"(?<![\d/])(?:0?{day.month}/0?{day.day}|0?{day.day}/0?{day.month})(?![\d/])"
    compact = rf"(?<!\d){day.year or '20..'}{day.month:02}{day.day:02}|\b0?{day.day}{MONTHS[day.month - 1]}"
    if re.search(f"{short}|{compact}", support.everything) or any(
        map(day.fits, timestamps(support.everything))
    ):
        return True
    user = support.trial.turn.user.lower()
    if support.cues is None:
        return _in_other_words(support, day)
    local = support.cues.time_zone.search(support.reply.text.lower())
    if local and any(map(day.fits, zoned(support.everything))):
        return True
    in_fields = '"month"' in support.everything and {day.month, day.day} <= support.numbers
    named = re.search(rf"(?<!\d){day.day}(?:st|nd|rd|th)\b(?! of)", user) is not None
    return in_fields or named or _months_later(support, day) or _follows(support, support.cues, day, start)


def has_partial_date(support: Support, match: re.Match[str]) -> bool:
    if match["a"]:
        first, second = int(match["a"]), int(match["b"])
        return any(has_date(support, day, match.start()) for day in (Day(first, second), Day(second, first)))
    days = support.days | timestamps(support.everything)
    if match["day"]:
        number = int(match["day"])
        months = {day.month for day in days}
        return number in support.numbers or any(
            has_date(support, Day(month, number), match.start()) for month in months
        )
    name, year = match["month"][:3].casefold(), int(match["year"])
    month = MONTHS.index(name) + 1
    written = rf"{name}[a-z]*,? {year}|{year}-{month:02}|(?<!\d)0?{month}/(?:20)?{year % 100}"
    if re.search(written, support.everything) or {month, year} <= support.numbers:
        return True
    if any(day.month == month and day.year in (year, None) for day in days):
        return True
    return any(_months_later(support, Day(month, day.day, year)) for day in days)


def _months_later(support: Support, day: Day) -> bool:
    """Whether a stated term of months or years leads to it from a known date."""
    terms = {
        int(count or field) * (12 if "y" in unit + name else 1)
        for count, unit, name, field in _TERM.findall(support.everything)
    }
    starts = (known for known in support.days if known.day == day.day) if terms else ()
    return any(
        12 * (day.year - known.year) + day.month - known.month in terms
        for known in starts
        if day.year and known.year
    )


def _in_other_words(support: Support, day: Day) -> bool:
    """Months' names are known only in English, so "5 mars" in a message supports any fifth."""
    turn = support.trial.turn
    said = " ".join(requests(turn))
    return re.search(rf"(?<![\d\-/]){day.day}\.? [^\W\d]{{2}}", said) is not None


def _follows(support: Support, cues: Cues, day: Day, start: int) -> bool:
    turn, target = support.trial.turn, day.to_date()
    if target is None:
        return False
    reply = support.reply.text
    line = (
        reply[max(start - 120, 0) : start].rpartition("\n")[2] + reply[start : start + 80].partition("\n")[0]
    )
    results = [result_text(call) for call in support.trial.calls]
    asked = requests(turn)
    shown = support.days_in([support.trial.reply]) - {day}
    anchors = (shown, support.days_in([*results, turn.user, turn.setup.system_prompt]), support.days)
    if cues.weekdays[target.weekday()] in " ".join([turn.user, *results]).lower():
        coming = shifted(anchors[1], set(range(1, 15)))
        if any(map(day.fits, coming)):
            return True
    reached: set[Day] = set()
    sayings = ([line, turn.user], results, asked, _rules(support, cues, line))
    spans = [cues.day_offsets("\n".join(said).lower(), target) for said in sayings]
    for rank, known in enumerate(anchors):
        for offsets in spans[: len(spans) if rank < 2 else 1]:
            near = reached | {
                other._replace(year=None) for other in shifted(known, offsets) if _is_near(other, day)
            }
            if len(near) <= FEW:
                reached = near
    return any(map(day.fits, reached))


def _rules(support: Support, cues: Cues, line: str) -> list[str]:
    """The prompt's sentences that may bear on a date: "refunds take 7 days" does not move a flight."""
    turn = support.trial.turn
    if cues.deadline.search(line.lower()) or cues.asks_when.search(turn.user.lower()):
        return [turn.setup.system_prompt]
    topic = {stem for stem in cues.name_stems(line) if len(stem) > 3} - cues.own_words
    rules = filter(cues.day_span.search, re.split(r"\n|\. ", turn.setup.system_prompt.lower()))
    adjacent = cues.adjacent_day.findall(turn.setup.system_prompt.lower())
    return [*adjacent, *(rule for rule in rules if not topic.isdisjoint(cues.name_stems(rule)))]


def _is_near(one: Day, other: Day) -> bool:
    if None not in (one.year, other.year) and one.year != other.year:
        return False
    return abs((one.month - other.month) * 30 + one.day - other.day) <= NEARBY_DAYS
