"""Finding the values in a text. Each kind is blanked out before the next is looked for."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from evalkit.stages.heuristics.values.amounts import (
    CENTS_KEY,
    NUMBER,
    QUANTITY_KEY,
    Amount,
    is_ordinal,
    pieces,
    read_amount,
)
from evalkit.stages.heuristics.values.dates import CLOCK, DATE, HINT, Day, read_dates
from evalkit.stages.heuristics.values.identifiers import LINK, TOKEN, is_code

MAY_HOLD_VALUES = re.compile(r"[\d@]|://|www\.")
_CLOCK = re.compile(
    rf"(?<![\d.])(?:\d\d?(?: ?[-–—] ?| (?:to|and|or|until) ))?(?:{CLOCK}|\d\d? o'clock)", re.I
)
_MAY_HOLD_TIMES = re.compile(r"\d(?::\d| ?[aApP]\.?[mM]\b| o'clock)")
_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt]|(.))")
_NAMING = re.compile(r"(?:#|\b(?:id|number|no\.|code|reference|order|ticket|zip))(?: is)?[ :*#]{0,5}$", re.I)
_KEY = re.compile(r'"(\w+)": ?"?$')
_COUNTED = re.compile(r" ?%|[ \-](?:business )?(?:day|hour|minute|night|week|month|year|item|unit)s?\b")
_HYPHENS = {0x2010: "-", 0x2011: "-", 0x2212: "-"}
CACHED_LENGTH = 20_000


@dataclass
class Values:
    text: str
    identifiers: list[tuple[str, int]] = field(default_factory=list)
    """Each with where it starts."""
    dates: list[tuple[str, int, list[Day]]] = field(default_factory=list)
    amounts: list[Amount] = field(default_factory=list)
    numbers: set[float] = field(default_factory=set)
    """Every way to read the text's numbers."""
    has_times: bool = False

    @cached_property
    def priced(self) -> list[Amount]:
        """The amounts that may be money: all but list marks and counts."""
        return [amount for amount in self.amounts if amount.money or not self._is_count(amount)]

    @cached_property
    def _counts(self) -> set[float]:
        return {one.readings[0] for one in self.amounts} - {one.readings[0] for one in self.priced}

    def may_be_money(self, amount: Amount) -> bool:
        return amount.readings[0] % 1 > 0 or amount.readings[0] not in self._counts

    def _is_count(self, amount: Amount) -> bool:
        if amount.step < 1:
            return False
        if key := _KEY.search(self.text, max(amount.start - 40, 0), amount.start):
            return bool(QUANTITY_KEY.search(key[1]) or CENTS_KEY.search(key[1]))
        return is_ordinal(amount, self.text) or _COUNTED.match(self.text, amount.end) is not None


def plain(text: str) -> str:
    """Without JSON's or Markdown's escapes, and with full-width and typographic forms made ordinary."""
    if "\\" in text:
        text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else match[2] or " ", text)
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_HYPHENS)


def scan(text: str) -> Values:
    """The values of a text. Prompts and histories recur from turn to turn, so short texts are remembered."""
    return _remembered(text) if len(text) <= CACHED_LENGTH else _scan(text)


def _scan(text: str) -> Values:
    found = Values(rest := plain(text))
    if not MAY_HOLD_VALUES.search(rest):
        return found

    def link(match: re.Match[str]) -> str:
        found.identifiers.append((match[0].rstrip(".,;:!?"), match.start()))
        return _blank(match)

    def date(match: re.Match[str]) -> str:
        dates = read_dates(match)
        found.dates += [(match[0], match.start(), readings) for readings in dates]
        return _blank(match) if dates else match[0]

    def code(match: re.Match[str]) -> str:
        token, start = match[0], match.start()
        if token.isdigit() and (len(token) < 5 or _in_a_decimal(match)):
            return token
        if is_code(token) or (
            len(token) > 2 and _NAMING.search(rest, max(start - 18, 0), start) and is_code(token, True)
        ):
            found.identifiers.append((token, start))
            if token.isdigit() and len(token) < 16:
                found.numbers.add(float(token))
            return _blank(match)
        return token if token[0].isdigit() or token[:3] in ("USD", "EUR", "GBP") else _blank(match)

    if "@" in rest or "://" in rest or "www." in rest:
        rest = LINK.sub(link, rest)
    if HINT.search(rest.lower()):
        rest = DATE.sub(date, rest)
    found.has_times = _MAY_HOLD_TIMES.search(found.text) is not None
    rest = TOKEN.sub(code, _CLOCK.sub(_blank, rest) if found.has_times else rest)
    _add_amounts(found, rest)
    return found


_remembered = lru_cache(maxsize=1024)(_scan)


def _blank(match: re.Match[str]) -> str:
    return "\0" * len(match[0])


def _in_a_decimal(match: re.Match[str]) -> bool:
    text, start, end = match.string, match.start(), match.end()
    return (
        text[start - 1 : start] in (".", "$", "€", "£", "¥", "₹")
        or re.match(r"\.\d", text[end : end + 2]) is not None
    )


def _add_amounts(found: Values, text: str) -> None:
    for match in NUMBER.finditer(text):
        if text.endswith("\0.", 0, match.start()):  # the rest of a version such as v2.14.3
            continue
        if amount := read_amount(match):
            found.amounts.append(amount)
            found.numbers.update(amount.readings)
        if ("," in match[0] or " " in match[0]) and (amount is None or text[match.start() - 1] in "[:"):
            found.numbers.update(pieces(match[0]))
