"""Comparing a value with its label: JSON equality, and the matchers that may stand at any depth."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, TypeGuard

from evalkit._util.matching import maximum_matching

Matcher = Callable[[Any, Any], bool]
"""Takes the agent's value and what the label wrote after the matcher's name."""

ABSENT: Any = object()
"""The value of a key that was left out."""
REGEX_SECONDS = 1.0
_SPACING = re.compile(r"(?<!\d) | (?!\d)")
_ACCENTS = re.compile("[\u0300-\u036f]")


def is_matcher(label: object) -> TypeGuard[dict[str, Any]]:
    return isinstance(label, dict) and bool(label) and all(str(key).startswith("$") for key in label)


def is_number(value: object) -> TypeGuard[int | float]:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Matchers:
    """The built-in matchers, and those of a user's files."""

    def __init__(self, *own: Mapping[str, Matcher]) -> None:
        self.by_name: dict[str, Matcher] = {
            "$any_of": lambda value, options: any(self.matches(value, option) for option in options),
            "$text": lambda value, wanted: isinstance(value, str) and _loose(value) == _loose(wanted),
            "$contains": self._contains,
            "$regex": regex,
            "$range": _within,
            "$unordered": self._unordered,
            "$optional": lambda value, label: value is ABSENT or self.matches(value, label),
            "$absent": lambda value, wanted: (value is ABSENT) == wanted,
            "$any": lambda value, _: True,
        }
        for table in own:
            self.by_name.update(table)

    def matches(self, value: Any, label: Any) -> bool:
        """Whether the value is what the label asks for. Raises LookupError for an unknown matcher."""
        if isinstance(label, str):
            return isinstance(value, str) and (value == label or _nfc(value) == _nfc(label))
        if is_matcher(label):
            return all(self._apply(name, value, operand) for name, operand in label.items())
        if isinstance(label, dict):
            return isinstance(value, dict) and self._same_object(value, label)
        if isinstance(label, list):
            return (
                isinstance(value, list) and len(value) == len(label) and all(map(self.matches, value, label))
            )
        # In Python, True equals 1.
        return isinstance(value, bool) == isinstance(label, bool) and bool(value == label)

    def _same_object(self, value: dict[Any, Any], label: dict[Any, Any]) -> bool:
        given = {_nfc(str(key)): item for key, item in value.items()}
        wanted = {_nfc(str(key)): item for key, item in label.items()}
        return given.keys() <= wanted.keys() and self._has_members(given, wanted)

    def _has_members(self, value: dict[Any, Any], label: dict[Any, Any]) -> bool:
        return all(self.matches(value.get(key, ABSENT), item) for key, item in label.items())

    def _apply(self, name: str, value: Any, operand: Any) -> bool:
        if name not in self.by_name:
            raise LookupError(f"the label uses {name}, which is no matcher")
        if value is ABSENT and name not in ("$optional", "$absent", "$any_of"):
            return False
        return bool(self.by_name[name](value, operand))

    def _contains(self, value: Any, part: Any) -> bool:
        if isinstance(value, str):
            return _nfc(str(part)).casefold() in _nfc(value).casefold()
        if isinstance(value, dict) and isinstance(part, dict):
            return self._has_members(value, part)
        if not isinstance(value, list):
            return False
        if isinstance(part, list) and self._each_has_its_own(part, value):
            return True
        return any(self.matches(item, part) for item in value)

    def _unordered(self, value: Any, items: Any) -> bool:
        return isinstance(value, list) and len(value) == len(items) and self._each_has_its_own(items, value)

    def _each_has_its_own(self, labels: list[Any], values: list[Any]) -> bool:
        fitting = [[n for n, item in enumerate(values) if self.matches(item, label)] for label in labels]
        return len(maximum_matching(fitting)) == len(labels)


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _loose(text: object) -> str:
    """Without case, accents or spacing. A space between two digits stays, since "1 5" is not "15"."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", str(text).casefold()))
    return _SPACING.sub("", " ".join(plain.split()))


def regex(value: Any, pattern: Any) -> bool:
    import regex as engine  # unlike `re` it can time out

    if not isinstance(value, str):
        return False
    return engine.search(_nfc(pattern), _nfc(value), timeout=REGEX_SECONDS) is not None


def _within(value: Any, bounds: Any) -> bool:
    low, high = bounds
    textual = isinstance(low, str) or isinstance(high, str)
    comparable = isinstance(value, str) if textual else is_number(value)
    return comparable and (low is None or low <= value) and (high is None or value <= high)


BUILT_IN_MATCHERS = Matchers()
BUILT_IN_NAMES = frozenset(BUILT_IN_MATCHERS.by_name)
