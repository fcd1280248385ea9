"""Month names and words for large numbers, from the Unicode CLDR tables that Babel ships."""

import re
from collections import defaultdict
from functools import cache
from typing import NamedTuple

LANGUAGES = """
ar bg bn ca cs da de el en es fa fi fr he hi hr hu id it ja ko ms nb nl pl pt ro ru sk sv sw ta th tr uk ur vi
zh zh_Hant"""
"""Those that are tried on a reply that is not plainly English, beside the suite's own."""


class Vocabulary(NamedTuple):
    """The words of a turn's languages. Their tables load only when a word stands beside a number."""

    language: str
    is_english: bool

    def months(self, word: str) -> set[int]:
        return _tables(*self).months.get(word.lower(), set())

    def multipliers(self, word: str) -> set[float]:
        return _tables(*self).multipliers.get(word.lower(), set())


class _Tables(NamedTuple):
    """By lower-case word, all that it means in any of the languages."""

    months: dict[str, set[int]]
    multipliers: dict[str, set[float]]


@cache
def _tables(language: str, is_english: bool) -> _Tables:
    """English alone loads in a few milliseconds; all the languages take some tenths of a second."""
    from babel import Locale, UnknownLocaleError

    words = _Tables(defaultdict(set), defaultdict(set))
    own = language.replace("-", "_")
    for code in ("en", "en_GB") if is_english else (*LANGUAGES.split(), own):
        try:
            locale = Locale.parse(code)
        except (ValueError, UnknownLocaleError):
            continue
        # A short name is often a common word in another language: "ago", "set".
        widths = ("wide", "abbreviated") if code in ("en", "en_GB", own) else ("wide",)
        for names in (locale.months[usage][width] for usage in ("format", "stand-alone") for width in widths):
            for month, name in names.items():
                words.months[name.lower().rstrip(".")].add(month)
        for by_plural_form in locale.compact_decimal_formats.values():
            for patterns in by_plural_form.values():
                for magnitude, pattern in patterns.items():
                    _add_multiplier(words, int(magnitude), pattern.pattern)
    return _Tables(dict(words.months), dict(words.multipliers))


def _add_multiplier(words: _Tables, magnitude: int, pattern: str) -> None:
    """The pattern `00 million` for 10,000,000 says that `million` is 10,000,000 / 10."""
    if match := re.fullmatch(r"(0+)\s?([^\s0]+)", pattern.replace("'.'", "")):
        words.multipliers[match[2].lower()].add(magnitude / 10 ** (len(match[1]) - 1))
