"""The JSON values in a file, streamed: JSON Lines or JSON, gzipped or not, or the rows of a Parquet file."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from pydantic_core import from_json

MAX_VALUE = 256 * 2**20
"""Characters in one line, or in one element of a JSON array."""
_CHUNK = 2**20
_LINES_TO_TRY = 4
_ARRAY_START = re.compile(r"\s*\[\s*([\[{]|$)")
_NOT_UTF8 = "not UTF-8 text; save the file as UTF-8"
_OTHER_FILES = {
    b"PK\x03\x04": "a zip archive, such as an Inspect log or a spreadsheet",
    b"SQLite format": "an SQLite database",
}
_GAP = re.compile(r"[\s,]*")
_MESSAGE_LIST = re.compile(r'\[\s*\{\s*"(role|content)"')
_DECODER = json.JSONDecoder()
_TOO_LARGE = f"one JSON value is larger than {MAX_VALUE >> 20} MB; the rest of the file was not read"


@dataclass(frozen=True)
class Broken:
    """Stands for a value that could not be read."""

    cause: str


def read_values(path: Path) -> Iterator[tuple[int, Any]]:
    """Each value, or Broken, with the line it starts on. A file that is one array gives its elements."""
    number = 0
    with path.open("rb") as raw:
        start = raw.peek(16)
        kind = next((kind for mark, kind in _OTHER_FILES.items() if start.startswith(mark)), None)
        if path.suffix.lower() in (".csv", ".tsv"):
            kind = "a CSV table"
        if kind:
            yield 1, Broken(f"this is {kind}, which evalkit does not read as a log; export JSON")
            return
        try:
            if start.startswith(b"PAR1"):
                values = _parquet_rows(path)
            else:
                stream: Any = gzip.GzipFile(fileobj=raw) if start.startswith(b"\x1f\x8b") else raw
                values = _json_values(io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape"))
            for number, value in values:
                yield number, value
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            yield number + 1, Broken(f"the compressed data is damaged from here on ({error})")


def _json_values(file: IO[str]) -> Iterator[tuple[int, Any]]:
    """A file is JSON Lines when one of its first lines is a whole value, unless it opens an array."""
    head: list[str] = []
    filled: list[str] = []  # the lines of `head` that are not blank
    while len(filled) < _LINES_TO_TRY and (line := file.readline(_CHUNK)):
        opens_array = not filled and _ARRAY_START.match(line) is not None
        if not line.endswith("\n") and not opens_array:
            line += file.readline(MAX_VALUE)
        head.append(line)
        if line.strip():
            filled.append(line)
        if opens_array and isinstance(_parse(line), Broken):
            return _Document("".join(head), file).values()
        if len(line) > _CHUNK or (line[0] in "{[" and not isinstance(_parse(line), Broken)):
            break
    else:
        if len(filled) > 1 and filled[0].lstrip().startswith("{") and isinstance(_parse(filled[0]), Broken):
            return _Document("".join(head), file).values()
    return _lines(chain(head, iter(lambda: file.readline(MAX_VALUE + 1), "")))


def _lines(lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, 1):
        if len(line) > MAX_VALUE:
            yield number, Broken(_TOO_LARGE)
            return
        if not line.isspace():
            yield number, _parse(line.lstrip("\ufeff"))


def _parse(text: str) -> Any:
    with suppress(ValueError, TypeError):
        return from_json(text)
    # The standard parser is slower, and reads deeper nesting and says where the fault is.
    if not _is_utf8(text):
        return Broken(_NOT_UTF8)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        return _broken(error)


def _is_utf8(text: str) -> bool:
    """Bytes that were not UTF-8 were kept as surrogates, which do not encode."""
    try:
        return text.isascii() or bool(text.encode())
    except UnicodeError:
        return False


def _broken(error: Exception) -> Broken:
    if isinstance(error, RecursionError):
        return Broken("nested too deeply")
    if not isinstance(error, json.JSONDecodeError):
        return Broken(f"not valid JSON ({error})")
    if "\0" in error.doc[:4]:  # UTF-16
        return Broken(_NOT_UTF8)
    return Broken(f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})")


class _Document:
    """Values that span lines, read a chunk at a time: an array's elements, or objects one after another."""

    def __init__(self, text: str, file: IO[str]) -> None:
        self.text, self.file = text + file.read(_CHUNK), file
        self.place, self.line = 0, 1

    def values(self) -> Iterator[tuple[int, Any]]:
        in_array = False
        while self._skip_gap():
            char = self.text[self.place]
            # An array of messages is one value, and any other array gives its elements.
            if char == ("]" if in_array else "[") and not _MESSAGE_LIST.match(self.text, self.place):
                in_array = not in_array
                self.place += 1
                continue
            line = self.line
            try:
                yield line, self._value()
            except (ValueError, RecursionError) as error:
                within = self.text.count("\n", self.place, getattr(error, "pos", self.place))
                yield line + within, Broken(_broken(error).cause + "; nothing after it was read")
                return
        if in_array:
            yield self.line, Broken("the file ends before its array does")

    def _value(self) -> Any:
        while True:
            try:
                value, end = _DECODER.raw_decode(self.text, self.place)
            except json.JSONDecodeError as error:
                cut_short = "\n" not in self.text[error.pos :]
                if not cut_short or not self._read_more():
                    raise
            else:
                source = self.text[self.place : end]
                self._move(end)
                return value if _is_utf8(source) else Broken(_NOT_UTF8)

    def _skip_gap(self) -> bool:
        while True:
            self._move(_GAP.match(self.text, self.place).end())  # type: ignore[union-attr]
            if self.place < len(self.text):
                return True
            if not self._read_more():
                return False

    def _move(self, place: int) -> None:
        self.line += self.text.count("\n", self.place, place)
        self.place = place

    def _read_more(self) -> bool:
        if len(self.text) - self.place > MAX_VALUE:
            raise ValueError(_TOO_LARGE)
        more = self.file.read(max(_CHUNK, len(self.text) - self.place))
        if more:
            self.text, self.place = self.text[self.place :] + more, 0
        return bool(more)


def _parquet_rows(path: Path) -> Iterator[tuple[int, Any]]:
    import pyarrow.parquet  # slow to import

    try:
        batches = pyarrow.parquet.ParquetFile(path).iter_batches(1000)
        yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except pyarrow.ArrowException as error:
        yield 1, Broken(f"not a readable Parquet file ({error})")
