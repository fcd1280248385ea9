"""Whether a quotation stands in a text.

Models copy loosely, so the two are compared as sequences of words, numbers and mathematical or currency
signs. Case, spacing, punctuation, Markdown and JSON escapes make no difference. A word or number that is
changed, added, moved or left out without an ellipsis does.
"""

import re
import unicodedata
from functools import cached_property

_EMPTY_VALUES = ("[]", "{}", '""')
_ESCAPE = re.compile(r"\\{1,16}(?:u([0-9a-fA-F]{4})|[nrt])")
_LINK_TARGET = re.compile(r"(?<=\])\([^()\s]*\)")
_BLOCKQUOTE = re.compile(r"^[ >]*>", re.M)
_ELLIPSIS = re.compile(r"\.{3,}|…")
# Indic, Southeast Asian, Chinese, Japanese and Korean scripts: a quotation may stop at any character.
_UNSPACED = "\u0900-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u9fff\uac00-\ud7af"
_TOKEN = re.compile(
    rf"""
    \d+(?:\.\d+)*                   # a whole number, so that 4 is not found in 42 or in 4.5
    | [^\W\d_{_UNSPACED}]+
    | [{_UNSPACED}]
    | (?<!\w)-(?=\d)                # a minus sign
    | !(?==)
    | [<>=+%$€£¥₹]
    """,
    re.X,
)


class Quotable:
    """A text in which quotations are looked for."""

    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _readings(self) -> set[str]:
        """A backslash may be an escape or part of a path, and a link may be quoted without its target."""
        unescaped = unescape(self._text)
        return {_tokens(text) for text in {self._text, unescaped, _LINK_TARGET.sub("", unescaped)}}

    def contains(self, quotation: str) -> bool:
        """The parts of a quotation with an ellipsis must all be there, in order."""
        if quotation.strip() in _EMPTY_VALUES:  # they have no words, and are the evidence of an empty result
            return quotation.strip() in self._text
        for wording in {quotation, unescape(quotation)}:
            parts = [_tokens(part) for part in _ELLIPSIS.split(wording)]
            parts = [part for part in parts if part.strip()]
            if parts and any(_in_order(parts, reading) for reading in self._readings):
                return True
        return False


def unescape(text: str) -> str:
    """The text with JSON's escapes undone, however many times it was encoded."""
    decoded = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)) if escape[1] else "\n", text)
    return decoded.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # joins surrogate pairs


def _tokens(text: str) -> str:
    """The tokens, with a space before and after each, so that a substring is a run of whole tokens."""
    plain = unicodedata.normalize("NFKC", _BLOCKQUOTE.sub("", text)).casefold().replace("\u2212", "-")
    return f" {' '.join(_TOKEN.findall(plain))} "


def _in_order(parts: list[str], reading: str) -> bool:
    position = 0
    for part in parts:
        found = reading.find(part, position)
        if found < 0:
            return False
        position = found + len(part) - 1  # the next part starts with the same space
    return True
