"""Whether the amounts in a reply are stated, restated in another form, or calculated."""

import re

from evalkit.stages.heuristics.values.amounts import Amount, is_ordinal
from evalkit.stages.heuristics.values.dates import PARTIAL
from evalkit.stages.heuristics.values.restated import ROUGHLY, in_another_unit
from evalkit.stages.heuristics.values.sources import definitions, requests
from evalkit.stages.heuristics.values.support import MAX_VALUES, Support

MAX_CALCULATED = 40
"""A reply with more amounts than this that are in no source is not searched for calculations."""
LARGE = 10_000
_FIGURE_OF_SPEECH = re.compile(
    r"1 ?[A-Z]{0,3} ?[=≈]|(?<=[×x] )(?:12|24|52|60|365)\b|\d(?:FA|D|G|K|xx)\b|40[13]\(?[kb]\b"
)
_LISTED = re.compile(r"(?:and | or |..[,&] |...[-–])\d\d?(?![ \d])")
_FRACTION = re.compile(r"\d/\d")


def unsupported_amounts(support: Support) -> list[Amount]:
    """A calculated amount may rest on another, so the doubted ones are tried until none gives way."""
    amounts = [one for one in support.reply.amounts[:MAX_VALUES] if not is_ordinal(one, support.reply.text)]
    doubted = [one for one in amounts if not is_stated(support, one) and not _is_excused(support, one)]
    while 0 < len(doubted) <= MAX_CALCULATED:
        shown = [one for one in amounts if one not in doubted]
        left = [one for one in doubted if not _is_calculated(support, one, shown)]
        if len(left) == len(doubted):
            break
        doubted = left
    return doubted


def _is_calculated(support: Support, amount: Amount, shown: list[Amount]) -> bool:
    operands = support.operands
    return operands.give(amount, shown) or operands.derive(amount, shown, _is_exact(support, amount))


def _is_exact(support: Support, amount: Amount) -> bool:
    """Money is exact to the cent, unless it is large or the reply says that it is rough."""
    return amount.money and amount.step <= 1 and amount.readings[0] < LARGE and not _is_rough(support, amount)


def _is_rough(support: Support, amount: Amount) -> bool:
    return bool(support.cues and support.cues.approximate.search(support.before(amount.start)))


def is_stated(support: Support, amount: Amount) -> bool:
    value = amount.readings[0]
    if value % 1 and any(_is_a_field(str(value), text) for text in support.nearest):
        return True
    return any(
        not values.numbers.isdisjoint(amount.readings) and (not amount.money or values.may_be_money(amount))
        for values in support.sources(str(int(value))[-3:])
    )


def _is_a_field(number: str, text: str) -> bool:
    """The commonest case, which needs no scan of the result."""
    return f'": {number},' in text or f'": {number}}}' in text


def _is_excused(support: Support, amount: Amount) -> bool:
    """Whether it is a stated value in another form, or a number that claims nothing about the results."""
    value, text, turn = amount.readings[0], support.reply.text, support.trial.turn
    if value == 0 or _is_rounded(support, amount) or _is_no_quantity(support, amount):
        return True
    said = requests(turn) if amount.money else support.texts
    if support.cues and value % 1 == 0 and any(value in support.cues.numbers_in(one) for one in said):
        return True
    if amount.money:
        may_be_cents = amount.step < 1 or "cents" in support.everything or "unit_amount" in support.everything
        return may_be_cents and round(value * 100) in support.numbers
    after = text[amount.end : amount.end + 24].lower()
    if after.lstrip().startswith(("%", "percent")) and round(value / 100, 6) in support.numbers:
        return True
    if in_another_unit(amount, text, support.numbers):
        return True
    from_knowledge = support.trial.case.expected_calls == [] and not support.operands.results
    if from_knowledge or _FRACTION.search(text, max(amount.start - 2, 0), amount.end + 2):
        return True
    counts = value % 1 == 0 and (value == 1 or support.operands.could_count(value))
    return counts or _is_part_of_a_value(support, amount, after)


def _is_no_quantity(support: Support, amount: Amount) -> bool:
    """ "2FA", "1 USD = ", "x 12" for a year's months, "call 911", or a figure in some advice."""
    cues, before = support.cues, support.before(amount.start)
    if (
        cues
        and not amount.money
        and (cues.advising.search(before) or (len(amount.text) == 3 and cues.hotline.search(before)))
    ):
        return True
    return _FIGURE_OF_SPEECH.match(support.reply.text, amount.start) is not None


def _is_rounded(support: Support, amount: Amount) -> bool:
    if amount.step == 1 and _is_exact(support, amount):
        return False
    value = amount.readings[0]
    slack = max(amount.step / 2, value * ROUGHLY if _is_rough(support, amount) else 0)
    percent = support.reply.text[amount.end : amount.end + 1] == "%"
    numbers = [*support.numbers, *(number * 100 for number in support.numbers if percent and number < 1)]
    return any(0 < abs(number - value) <= slack + 1e-9 for number in numbers)


def _is_part_of_a_value(support: Support, amount: Amount, after: str) -> bool:
    """A card's last digits, a version, a limit in a schema, a piece of a date, or a span of time."""
    value, cues = amount.readings[0], support.cues
    if re.search(rf"(?<![a-z])v{re.escape(amount.text)}(?!\d)", support.everything):
        return True
    if amount.text.isdigit() and len(amount.text) >= 3:
        edge = "" if len(amount.text) >= 4 else r"(?<!\d)"
        if re.search(rf"{edge}{amount.text}(?!\d)", support.everything):
            return True
    if (
        any(value == day.year for day in support.days)
        or any(amount.start == date.start("year") for date in PARTIAL.finditer(support.reply.text))
        or value in support.values(definitions(support.trial.turn.setup)).numbers
    ):
        return True
    if _is_a_day_or_an_hour(support, amount):
        return True
    if cues is None:
        return re.search(rf"(?<!\d)0?{re.escape(amount.text)}(?!\d)", support.everything) is not None
    unit = "m" if amount.text.endswith("m") else after.lstrip(" -+")
    if cues.clock_unit.match(unit) and any(support.values(text).has_times for text in support.texts):
        return True
    return cues.calendar_unit.match(after.lstrip(" -+")) is not None and _is_a_span(support, value, after)


def _is_a_day_or_an_hour(support: Support, amount: Amount) -> bool:
    """The 14 of "July 7 and 14", or the 4 and the 5 of "2:30 and 4-5"."""
    if not amount.text.isdecimal() or not _LISTED.match(
        support.reply.text, max(amount.start - 4, 0), amount.end + 8
    ):
        return False
    number = int(amount.text)
    if support.reply.dates and any(day.day == number for day in support.days):
        return True
    return support.reply.has_times and any(
        f"{hour:02}:" in support.everything for hour in (number, number + 12)
    )


def _is_a_span(support: Support, count: float, unit: str) -> bool:
    """Days and nights must lie between two known dates. Longer units are too loosely counted to check."""
    days = support.days | support.days_in([support.trial.reply])  # the reply's own are checked as dates
    if support.cues is None or not support.cues.day_span.match(f"1{unit}") or len(days) > 100:
        return len(days) > 1
    dates = [date for day in days if (date := day._replace(year=None).to_date())]
    gaps = {abs((one - other).days) for one in dates for other in dates}
    return any(count in (gap - 1, gap, gap + 1, gap // 7, 365 - gap, 366 - gap) for gap in gaps if gap)
