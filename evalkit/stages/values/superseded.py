"""Values that a later result contradicts."""

from collections.abc import Iterator
from typing import Any

from evalkit.records import Call
from evalkit.stages.results import parsed, result_text, signature
from evalkit.stages.values.identifiers import ID_KEY

MAX_DEPTH = 4


def superseded(calls: list[Call]) -> list[tuple[str, str]]:
    """Each old value with what replaced it: the same field, from the same call or of the same record."""
    latest: dict[tuple[object, str], str] = {}
    changes = []
    for call in calls:
        if call.failed:
            continue
        data = parsed(result_text(call))
        for subject in _subjects(call, data):
            for path, value in _fields(data, "", MAX_DEPTH):
                old = latest.get((subject, path), value)
                latest[subject, path] = value
                if old != value:
                    changes.append((old, (subject, path)))
    return [(old, latest[place]) for old, place in changes if old != latest[place]]


def _subjects(call: Call, data: Any) -> Iterator[object]:
    yield signature(call)
    if isinstance(data, dict):
        key = next((key for key in data if ID_KEY.search(key)), None)
        if key and isinstance(data[key], str | int) and len(call.arguments or {}) <= 1:
            yield key, data[key]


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
