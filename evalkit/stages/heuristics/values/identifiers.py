"""E-mail addresses, URLs, long runs of digits, and codes that mix letters and digits."""

import re

LONG_RUN = 6
LINK = re.compile(
    r"""(?:https?://|\bwww\.)[^\s<>"'`\])|\\*\u3000-\u9fff\uff00-\uffef]++"""
    r"|(?<![a-z0-9_.%+\-])[a-z0-9_.%+\-]++@[a-z0-9\-]++(?:\.[a-z0-9\-]++)+(?<![0-9])",
    re.I,
)
TOKEN = re.compile(
    r"(?<![A-Za-z0-9])(?=[A-Za-z_\-]{0,80}+[0-9])(?![0-9]{1,4}+(?![\w\-]))[A-Za-z0-9]++(?:[-_][A-Za-z0-9]++)*+"
)
"""A word with a digit in it, other than a short number."""
ID_KEY = re.compile(
    r"(?:^|_)(?i:ids?|number|no|sku|code|ref|reference|account|phone|order|ticket|uuid|iban)$|[a-z](?:Id|ID|Number)s?$"
)
_UNITS = (
    "st|nd|rd|th|s|x|k|m|b|bn|mm|cm|km|mi|in|inch|ft|yd|mg|mcg|g|kg|t|lbs?|oz|ml|cl|l|gal|ms|secs?|mins?|h|hrs?|d|w|"
    "wks?|mo|y|yrs?|am|pm|[kmgt]i?b|[kmg]bps|[kmg]?hz|[km]?wh?|v|mah|mph|kmh|kph|rpm|fps|dpi|px|p|mp|pt|pcs?|pk|c|f|"
    "cal|kcal|db|psi|hpa|hp|cc|bit|sqft|sqm|m2|m3|iu|usd|eur|gbp|hours?|days?|weeks?|months?|years?|minutes?"
)
_QUANTITY = re.compile(
    rf"(?:\d{{1,5}}+(?!\d)[-x]?(?:(?i:{_UNITS})-?)?)+(?:-[a-z]+)*|\d+(?:-\d+)?(?:-[A-Za-z][a-z]+)+|x\d{{1,2}}"
    r"|(?:USD|EUR|GBP|CHF|INR|JPY|CAD|AUD|Rs)\d+|(?:[a-z]+-)+(?:[1-9]\d?|(?:19|20)\d\ds?)|[QH][1-4]-?\d{2,4}"
    r"|(?:[a-z]+_)+\d{1,3}[hdwmy]|\d+-(?:of|to|for|by|in)-\d+|\d{4}-?[QHW]\d\d?|FY-?\d{2,4}|PT?(?:\d{1,3}[YMWDHS]T?)+"
)
_TERM = re.compile(
    r"(?:covid|utf|iso|sha|aes|rsa|rfc|base|u?int|float|x86|arm|win|utc|gmt)[-_]?\d{1,4}(?:sum)?"
    r"|iso-8859-\d\d?|(?:cp|windows-)125\d",
    re.I,
)
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d")
_WRAPPED = re.compile(
    r"https?://(?:doi\.org|arxiv\.org/abs)/(\S{8,})|x+(\d{4})|([A-Za-z]+-\d+)(?:-[a-z]{3,})+"
)
"""A known identifier as a paper's link, as a card's last digits, or at the head of a branch's name."""
_SHORT_HASH = re.compile(r"(?=.*[a-f])[0-9a-f]{7,}")
_PIECES = re.compile(r"[a-z]+|\d+")
_MORE_OF_A_CODE = re.compile(r"[a-z0-9]|-(?:\d+|[a-z0-9]{1,2})(?![a-z0-9])")
_GROUP = r"(?:[A-Z]{0,4}\d[A-Z\d]{0,7}|[A-Z]{4})\b"
_GROUPS = re.compile(rf"\b{_GROUP}(?:[ .()\-]{{1,2}}{_GROUP}){{1,11}}")


def links(text: str) -> list[str]:
    return [link.rstrip(".,;:!?") for link in LINK.findall(text)]


def is_code(token: str, named: bool = False) -> bool:
    """Whether a token is an identifier. `named` says that its key or the word before it calls it one."""
    digits = sum(map(str.isdigit, token))
    if not digits:
        return False
    if digits + token.count("-") + token.count("_") == len(token):
        if not named and _COMPACT_DATE.fullmatch(token):
            return False
        shortest = LONG_RUN - 1 if named else LONG_RUN
        return digits >= shortest and (token.isdigit() or named or token.count("-") > 1)
    if named and (token[0].isalpha() or len(token) > 4):
        return True
    if len(token) < 24 and (_QUANTITY.fullmatch(token) or _TERM.fullmatch(token)):
        return False
    return (
        digits >= 3
        or (token.isupper() and (digits == 2 or len(token) >= 6))
        or "_" in token
        or (digits == 2 and len(token) >= 6)
    )


def appears(identifier: str, text: str) -> bool:
    """Whether a lower-case text holds the identifier as a whole token."""
    wanted = identifier.lower()
    if "@" in wanted or "." in wanted:
        address = _address(wanted)
        whole = (
            rf"(?<![a-z0-9_+\-])(?<![a-z0-9]\.)(?:www\.)?{re.escape(address)}/?(?![a-z0-9_/\-]|\.[a-z0-9])"
        )
        return address in text and re.search(whole, text) is not None
    start = text.find(wanted)
    while start >= 0:
        end = start + len(wanted)
        before = text[start - 1 : start]
        if not (before.isascii() and before.isalnum()) and not _MORE_OF_A_CODE.match(text, end):
            return True
        start = text.find(wanted, end)
    return False


def appears_respaced(identifier: str, text: str) -> bool:
    """The same in another form: "a 1002" for A-1002, a hash in full, or EI132 as two adjacent fields."""
    wanted = identifier.lower()
    if core := _WRAPPED.fullmatch(identifier):
        known = core[core.lastindex or 0].lower()
        if re.search(rf"{re.escape(known)}(?![a-z0-9])", text):
            return True
    if "@" in wanted or "." in wanted or len(wanted) > 40:
        return wanted.replace("@", " at ").replace(".", " dot ") in text
    if _SHORT_HASH.fullmatch(wanted) and re.search(rf"(?<![a-z0-9])(?=[0-9a-f]{{12}}){wanted}", text):
        return True
    pieces = _PIECES.findall(wanted)
    if len(pieces) == 2 and re.search(rf'"{pieces[0]}", ?"\w+": ?"?{pieces[1]}\b', text):
        return True
    if sum(map(len, pieces)) >= LONG_RUN:
        pieces = list("".join(pieces))
    pattern = r"[-_ .()#]{0,2}".join(pieces)
    found = re.finditer(rf"(?:(?<![a-z0-9])|\+\d{{1,3}}){pattern}", text) if pieces[-1] in text else ()
    return any(not _MORE_OF_A_CODE.match(text, match.end()) for match in found)


def regrouped(text: str, place: int) -> list[str]:
    """What the groups around a place spell when joined, as in a spaced phone number or IBAN."""
    runs = _GROUPS.finditer(text, max(place - 60, 0), place + 60)
    run = next((run[0] for run in runs if run.start() <= place < run.end()), "")
    groups = re.findall(r"\w+", run)
    whole = "".join(groups)
    joined = (whole, "".join(groups[1:]), whole.removeprefix("0"))  # with a country code, or a trunk 0
    return [one for one in joined if len(one) > LONG_RUN and len(groups) > 1 and one not in groups]


def _address(link: str) -> str:
    return link.removeprefix("https://").removeprefix("http://").removeprefix("www.").rstrip("/")
