"""An append-only JSON Lines file that survives being killed in the middle of a line."""

import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from io import BytesIO
from pathlib import Path
from typing import BinaryIO, NamedTuple, TypeVar

from pydantic import ValidationError

from evalkit._util.text import describe_invalid
from evalkit.records import BadInputError, Json

T = TypeVar("T")
encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class Line(NamedTuple):
    """Where a row stands in its file."""

    number: int
    offset: int
    size: int


class Journal:
    """Rows are JSON objects, with any spacing, key order or line end. A missing file has no rows."""

    def __init__(self, path: Path, shown: Path | None = None) -> None:
        """`shown` is the path that messages give, where it differs."""
        self.path = path
        self._shown = shown or path
        self._ends_cleanly = False

    @property
    def empty(self) -> bool:
        with self.reader() as reader:
            return next(reader.lines(), None) is None

    def append(self, row: Json) -> None:
        if not self._ends_cleanly:
            self._repair_end()
        self._ends_cleanly = False  # a full disk may take only a part of the line
        with self.path.open("ab") as file:
            file.write(encode(row).encode() + b"\n")
        self._ends_cleanly = True

    def read(self, parse: Callable[[Json], T]) -> Iterator[T]:
        with self.reader() as reader:
            for _, parsed in reader.scan(parse):
                yield parsed

    @contextmanager
    def reader(self) -> Iterator["JournalReader"]:
        """One open file, so that positions stay good if another command replaces it meanwhile."""
        with self._open() as file:
            yield JournalReader(file, self._shown)

    def _open(self) -> AbstractContextManager[BinaryIO]:
        try:
            return self.path.open("rb")
        except FileNotFoundError:
            return BytesIO()

    def _repair_end(self) -> None:
        """Drop a torn last line, and end a whole one that lacks its line end."""
        end, last = 0, b"\n"
        with self.reader() as reader:
            for line, text in reader.lines():
                end, last = line.offset + line.size, text
        with self.path.open("ab") as file:
            file.truncate(end)
            if not last.endswith(b"\n"):
                file.write(b"\n")


class JournalReader:
    """A row that cannot be parsed raises BadInputError, with its file and line."""

    def __init__(self, file: BinaryIO, shown: Path) -> None:
        self._file = file
        self._shown = shown

    def scan(self, parse: Callable[[Json], T]) -> Iterator[tuple[Line, T]]:
        for line, text in self.lines():
            yield line, self._parse(line, text, parse)

    def at(self, line: Line, parse: Callable[[Json], T]) -> T:
        """A row that a finished `scan` has found."""
        self._file.seek(line.offset)
        return self._parse(line, self._file.read(line.size), parse)

    def lines(self) -> Iterator[tuple[Line, bytes]]:
        """The lines that hold a row. A last line that stops short was torn by a crash or a full disk."""
        number = offset = 0
        for chunk in self._file:
            texts = chunk.splitlines(keepends=True) if b"\r" in chunk else [chunk]
            for text in texts:
                number += 1
                is_whole = text.endswith((b"\n", b"\r")) or _is_json(text)
                if is_whole and not text.isspace():
                    yield Line(number, offset, len(text)), text
                offset += len(text)

    def damaged(self, line: Line, cause: str) -> BadInputError:
        return BadInputError(f"{self._shown}:{line.number}: this line is damaged ({cause})")

    def _parse(self, line: Line, text: bytes, parse: Callable[[Json], T]) -> T:
        try:
            row = json.loads(text)
            if not isinstance(row, dict):
                raise ValueError("not a JSON object")
            return parse(row)
        except ValidationError as error:
            raise self.damaged(line, describe_invalid(error)) from None
        except KeyError as error:
            raise self.damaged(line, f"{error} is missing") from None
        except (ValueError, TypeError, AttributeError, RecursionError) as error:
            raise self.damaged(line, str(error)) from None


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
