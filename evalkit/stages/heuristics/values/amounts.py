"""Numbers, in the ways that different places write them."""

import re
from typing import NamedTuple

_CODES = r"usd|eur|gbp|chf|inr|jpy|cad|aud|cny|sek|nok|dkk|pln|brl|mxn|rs\.?|kr"
NUMBER = re.compile(r"\d(?:\d{0,2}(?:[ '’]\d{3}){1,5}(?:[.,]\d+)?(?![.,]?\d)|\d*+(?:[.,]\d++)*+)")
_MONEY_BEFORE = re.compile(rf"(?:[$€£¥₹₩₽₺]|\b(?:{_CODES}))[ *\-]{{0,2}}$", re.I)
_MONEY_AFTER = re.compile(
    rf" ?(?:[$€£¥₹₩₽₺円元원](?!\d)|(?:{_CODES}|dollars?|euros?|pounds?|yen|rupees?)\b)", re.I
)
_SCALE = re.compile(r"(?:k|m|bn?| ?(?:thousand|million|billion|lakh))\b|[万億]", re.I)
_SCALES = {"k": 1e3, "t": 1e3, "m": 1e6, "b": 1e9, "l": 1e5, "万": 1e4, "億": 1e8}
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}")
_ORDINAL = re.compile(
    r"\n[ \t*#|>(\-]*\x01(?:[.):]| ?\|)|\x01(?:st|nd|rd|th)\b|[A-Za-z] #?\x01\**:"
    r"|[\[#^]\x01|[ (]\x01\) [A-Za-z]"
    r"|(?:[Oo]ption|[Ss]tep) \x01"
)
QUANTITY_KEY = re.compile(
    r"qty|quantity|(?<!dis)(?<!ac)count|units|nights|days|hours|months|seats|guests|^n$|^num", re.I
)
CENTS_KEY = re.compile(r"(?:^|_)(?:cents|pence|minor)|Cents")
MAX_LENGTH = 24


class Amount(NamedTuple):
    text: str
    start: int
    readings: tuple[float, ...]
    """The likeliest first: "1,249" is 1249, or 1.249 where the comma marks decimals. Signs are dropped."""
    step: float
    """The size of its last digit."""
    money: bool

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def read_amount(match: re.Match[str]) -> Amount | None:
    """None for what only looks like a number, such as a version or an IP address."""
    written, text, start, end = match[0], match.string, match.start(), match.end()
    forms = _plain_forms(written) if len(written) <= MAX_LENGTH else []
    if not forms:
        return None
    readings = tuple(map(float, forms))
    step = 10.0 ** -len(forms[0].partition(".")[2])
    money = text[start - 1 : start] == "$" or bool(
        _MONEY_BEFORE.search(text, max(start - 6, 0), start) or _MONEY_AFTER.match(text, end)
    )
    if scale := _SCALE.match(text, end):
        factor = _SCALES[scale[0].strip()[0].casefold()]
        scaled = (round(readings[0] * factor, 6), *readings)
        return Amount(written + scale[0], start, scaled, step * factor, money)
    return Amount(written, start, readings, step, money)


def _plain_forms(written: str) -> list[str]:
    if written.isdigit() or (written[-3:-2] == "." and written.replace(".", "", 1).isdigit()):
        return [written]
    digits = re.sub("[ '’]", "", written)
    forms = []
    for candidate in (digits, digits.translate({44: 46, 46: 44})):
        whole, point, fraction = candidate.partition(".")
        if (whole.isdigit() or _GROUPED.fullmatch(whole)) and (not point or fraction.isdigit()):
            forms.append(whole.replace(",", "") + point + fraction)
    return list(dict.fromkeys(forms))


def pieces(written: str) -> list[float]:
    """A would-be number read as a list, as in "[100,250]" or "2 150"."""
    parts = re.split("[, ]", written)
    return [float(part) for part in parts if part.count(".") < 2 and part.replace(".", "").isdigit()]


def is_ordinal(amount: Amount, text: str) -> bool:
    """Whether the number only marks a place in a list: "2.", "Option 2:", "[2]", "2nd"."""
    if amount.money or len(amount.text) > 2:
        return False
    around = f"{text[max(amount.start - 12, 0) : amount.start]}\1{text[amount.end : amount.end + 4]}"
    return _ORDINAL.search(around if amount.start > 12 else f"\n{around}") is not None
