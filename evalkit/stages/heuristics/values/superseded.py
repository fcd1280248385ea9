"""Values that a later result contradicts."""

from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from evalkit.records import Call
from evalkit.stages.heuristics.values.identifiers import ID_KEY
from evalkit.stages.heuristics.values.scan import CACHED_LENGTH
from evalkit.stages.results import parsed, result_text, signature

MAX_DEPTH = 4
Facts = tuple[list[object], Any]
"""What a call was about, and its result."""


def superseded(calls: list[Call]) -> list[tuple[str, str]]:
    """Each old value with what replaced it: the same field, from the same call or of the same record."""
    facts = [_facts(call) for call in calls if not call.failed]
    times = Counter(subject for subjects, _ in facts for subject in subjects)
    latest: dict[tuple[object, str], str] = {}
    changes = []
    for subjects, data in facts if len(times) < times.total() else ():
        for subject in (subject for subject in subjects if times[subject] > 1):
            for path, value in _fields(data, "", MAX_DEPTH):
                changes.append((latest.get((subject, path), value), (subject, path)))
                latest[subject, path] = value
    return list(dict.fromkeys((old, latest[place]) for old, place in changes if old != latest[place]))


def _facts(call: Call) -> Facts:
    """A long conversation asks this of the same calls at each turn."""
    text = result_text(call)
    return (_remembered if len(text) <= CACHED_LENGTH else _read)(call.name, call.raw_arguments, text)


def _read(name: str, raw_arguments: str, text: str) -> Facts:
    call, data = Call(name=name, raw_arguments=raw_arguments), parsed(text)
    subjects: list[object] = [signature(call)]
    key = next((key for key in data if ID_KEY.search(key)), None) if isinstance(data, dict) else None
    if key and isinstance(data[key], str | int) and len(call.arguments or {}) <= 1:
        subjects.append((key, data[key]))
    return subjects, data


_remembered = lru_cache(maxsize=256)(_read)


def _fields(data: Any, path: str, depth: int) -> Iterator[tuple[str, str]]:
    """A list's members have a path only when they have an id, since their order means nothing."""
    if isinstance(data, dict):
        for key, value in data.items() if depth else ():
            yield from _fields(value, f"{path}.{key}", depth - 1)
    elif isinstance(data, list):
        members = [member for member in data if isinstance(member, dict)] if depth else []
        names = [next((str(member[key]) for key in member if ID_KEY.search(key)), "") for member in members]
        if len(set(names)) == len(names):
            for name, member in zip(names, members, strict=True):
                yield from _fields(member, f"{path}[{name}]", depth - 1)
    else:
        yield path, str(data)
