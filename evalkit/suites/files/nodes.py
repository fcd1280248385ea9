"""Data with its place in a file, and the problems that are found at such places."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn

from evalkit._util.text import clip
from evalkit.records import BadInputError

MAX_SHOWN = 200
MAX_MESSAGE = 400

Key = str | int


class Mapping(dict[str, Any]):
    """An object, with the line of each key."""

    def __init__(self) -> None:
        self.lines: dict[Key, int] = {}
        self.repeated: list[tuple[str, int]] = []

    def add(self, key: str, value: Any, line: int) -> None:
        if key in self:
            self.repeated.append((key, line))
        else:
            self[key], self.lines[key] = value, line


class Sequence(list[Any]):
    """A list, with the line of each item."""

    def __init__(self) -> None:
        self.lines: dict[Key, int] = {}

    def add(self, value: Any, line: int) -> None:
        self.lines[len(self)] = line
        self.append(value)


@dataclass(frozen=True)
class Node:
    """A value and its place. Line 0 stands for the whole file."""

    value: Any
    file: Path
    line: int = 1

    def at(self, *keys: Key) -> "Node":
        """The value under these keys. One that is absent is None, placed at its nearest parent."""
        value, line = self.value, self.line
        for key in keys:
            line = getattr(value, "lines", {}).get(key, line)
            if isinstance(value, list) and isinstance(key, int) and key < len(value):
                value = value[key]
            elif isinstance(value, dict):
                value = value.get(key)
            else:
                value = None
        return Node(value, self.file, line)

    def items(self) -> list["Node"]:
        """The items of a list; none for any other value."""
        if not isinstance(self.value, list):
            return []
        return [self.at(index) for index in range(len(self.value))]

    def one_or_many(self) -> list["Node"]:
        """The items of a list, or else the node itself."""
        return self.items() if isinstance(self.value, list) else [self]

    @property
    def keys(self) -> list[str]:
        """The keys of a mapping; none for any other value."""
        return list(self.value) if isinstance(self.value, dict) else []


class UnreadableError(Exception):
    """The text is not what its format allows."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


class Problems:
    """Collects errors and warnings, so that one pass over the files reports them all."""

    def __init__(self) -> None:
        self._errors: set[tuple[str, int, str]] = set()
        self._warnings: set[tuple[str, int, str]] = set()

    def add(self, place: Node, message: str, *, error: bool) -> None:
        found = self._errors if error else self._warnings
        found.add((os.path.normpath(place.file), place.line, clip(message, MAX_MESSAGE)))

    def error(self, place: Node, message: str) -> None:
        self.add(place, message, error=True)

    def warn(self, place: Node, message: str) -> None:
        self.add(place, message, error=False)

    @property
    def errors(self) -> int:
        return len(self._errors)

    def finish(self) -> list[str]:
        """The warnings. If there is any error, raises as `fail` does."""
        if self._errors:
            self.fail()
        return _lines(self._warnings)

    def fail(self) -> NoReturn:
        """Raise one BadInputError that lists every problem."""
        lines = _lines(self._errors) + _lines(self._warnings, "warning: ")
        if len(lines) > MAX_SHOWN:
            lines[MAX_SHOWN:] = [f"... and {len(lines) - MAX_SHOWN} more"]
        if len(lines) > 1:
            lines.insert(0, "1 mistake:" if self.errors == 1 else f"{self.errors} mistakes:")
        raise BadInputError("\n".join(lines))


def _lines(problems: set[tuple[str, int, str]], prefix: str = "") -> list[str]:
    lines = []
    for file, line, message in sorted(problems):
        place = f"{file}:{line}" if line else file
        lines.append(f"{place}: {prefix}{message}")
    return lines
