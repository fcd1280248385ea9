"""Data as it stood in a file."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

MAX_DEPTH = 64
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"

_SLIPS = (
    ("", r"(?m)^```", "remove the Markdown fence"),
    ("", "\xa0", "replace the no-break space with a plain one"),
    ("YAML", r"(?m)^ *\t", "indent with spaces, not tabs"),
    ("YAML", r"\w: [^\"'{\[\n]*: ", "quote text that holds a colon"),
    ("JSON", r",\s*[]}]", "remove the comma before the closing bracket"),
    ("JSON", r"(?m)^\s*(//|/\*|#)", "JSON has no comments"),
)

Key = str | int


class Plain(str):
    """A value written without quotes. Only a schema can say whether `02134` or `NO` is text."""

    __slots__ = ()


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


class UnreadableError(Exception):
    """The text is not what its format allows."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


def syntax_error(language: str, text: str, index: int, first_line: int, cause: str) -> UnreadableError:
    """Names the usual slips, which parsers describe only as an unexpected character."""
    lines = text.split("\n", index + 1)
    nearby = "\n".join(line[:2000] for line in lines[max(index - 1, 0) : index + 1])
    slips = [advice for kind, slip, advice in _SLIPS if kind in (language, "") and re.search(slip, nearby)]
    return UnreadableError(first_line + index, "; ".join([f"not valid {language}: {cause}", *slips[:1]]))


@dataclass(frozen=True)
class Node:
    """A value and its place."""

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
            else:
                value = value.get(key) if isinstance(value, dict) else None
        return Node(value, self.file, line)

    def items(self) -> list["Node"]:
        """The items of a list; none for any other value."""
        return [self.at(index) for index in range(len(self.value))] if isinstance(self.value, list) else []
