"""Comparing a value with its label: JSON equality, and the matchers that may stand at any depth."""

import re
import unicodedata
from collections.abc import Callable
from typing import Any, TypeGuard

from evalkit.stages.assignment import assign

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


def matches(value: Any, label: Any) -> bool:
    if isinstance(label, str):
        return isinstance(value, str) and (value == label or _nfc(value) == _nfc(label))
    if is_matcher(label):
        return all(_apply(name, value, operand) for name, operand in label.items())
    if isinstance(label, dict):
        if not isinstance(value, dict):
            return False
        given, wanted = ({_nfc(str(key)): item for key, item in side.items()} for side in (value, label))
        return given.keys() <= wanted.keys() and all(
            matches(given.get(key, ABSENT), item) for key, item in wanted.items()
        )
    if isinstance(label, list):
        return isinstance(value, list) and len(value) == len(label) and all(map(matches, value, label))
    return isinstance(value, bool) == isinstance(label, bool) and bool(value == label)


def _apply(name: str, value: Any, operand: Any) -> bool:
    if name not in MATCHERS:
        raise LookupError(f"the label uses {name}, which is no matcher")
    if value is ABSENT and name not in ("$optional", "$absent", "$any_of"):
        return False
    return bool(MATCHERS[name](value, operand))


def _nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def _loose(text: object) -> str:
    """Without case, accents or spacing. A space between two digits stays, since "1 5" is not "15"."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", str(text).casefold()))
    return _SPACING.sub("", " ".join(plain.split()))


def any_of(value: Any, options: Any) -> bool:
    return any(matches(value, option) for option in options)


def text(value: Any, wanted: Any) -> bool:
    return isinstance(value, str) and _loose(value) == _loose(wanted)


def contains(value: Any, part: Any) -> bool:
    if isinstance(value, str):
        return _nfc(str(part)).casefold() in _nfc(value).casefold()
    if isinstance(value, dict) and isinstance(part, dict):
        return all(matches(value.get(key, ABSENT), item) for key, item in part.items())
    if not isinstance(value, list):
        return False
    has_all = isinstance(part, list) and _each_has_its_own(part, value)
    return has_all or any(matches(item, part) for item in value)


def regex(value: Any, pattern: Any) -> bool:
    import regex as engine  # unlike `re` it can time out

    if not isinstance(value, str):
        return False
    return engine.search(_nfc(pattern), _nfc(value), timeout=REGEX_SECONDS) is not None


def within(value: Any, bounds: Any) -> bool:
    low, high = bounds
    textual = isinstance(low, str) or isinstance(high, str)
    comparable = isinstance(value, str) if textual else is_number(value)
    return comparable and (low is None or low <= value) and (high is None or value <= high)


def unordered(value: Any, items: Any) -> bool:
    return isinstance(value, list) and len(value) == len(items) and _each_has_its_own(items, value)


def _each_has_its_own(labels: list[Any], values: list[Any]) -> bool:
    fits = [[place for place, item in enumerate(values) if matches(item, label)] for label in labels]
    return len(assign(fits)) == len(labels)


BUILT_IN: dict[str, Matcher] = {
    "$any_of": any_of,
    "$text": text,
    "$contains": contains,
    "$regex": regex,
    "$range": within,
    "$unordered": unordered,
    "$optional": lambda value, label: value is ABSENT or matches(value, label),
    "$absent": lambda value, wanted: (value is ABSENT) == wanted,
    "$any": lambda value, _: True,
}
MATCHERS = dict(BUILT_IN)
