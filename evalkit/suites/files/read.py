"""From a path to data, within the size limit."""

import gzip
import zlib
from pathlib import Path
from typing import Any

from evalkit.suites.files.nodes import Mapping, Node, Problems, Sequence, UnreadableError
from evalkit.suites.files.syntax import parse_json, parse_yaml

MAX_BYTES = 32 * 2**20
TOO_LARGE = f"larger than the limit of {MAX_BYTES // 2**20} MB"

_KINDS = {
    ".yaml": "yaml",
    ".yml": "yaml",
    ".json": "json",
    ".jsonl": "lines",
    ".ndjson": "lines",
    ".csv": "table",
    ".tsv": "table",
    ".txt": "table",  # what Excel calls its tab-separated and Unicode text
    ".xlsx": "workbook",
}


def file_kind(path: Path) -> str | None:
    """What the file's name says that it holds; None for a name that we do not read."""
    return _KINDS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def read_file(path: Path, problems: Problems) -> Node | None:
    """The data of a YAML, JSON or JSON Lines file. None, with an error added, when it cannot be read."""
    kind = file_kind(path)
    try:
        data = read_bytes(path)
        if kind is None:
            raise UnreadableError(0, f"the file's name must end in one of {', '.join(_KINDS)}")
        if kind == "yaml":
            value = parse_yaml(_utf8(data))
        elif kind == "json":
            value = parse_json(_utf8(data))
        elif kind == "lines":
            value = _json_lines(_utf8(data), path, problems)
        else:
            raise UnreadableError(0, "only cases can be a table; this file must be YAML or JSON")
    except UnreadableError as error:
        problems.error(Node(None, path, error.line), str(error))
        return None
    report_repeated_keys(value, path, problems)
    return Node(value, path)


def read_bytes(path: Path) -> bytes:
    """The file's content, unzipped. Raises UnreadableError."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise UnreadableError(0, f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_BYTES:
        raise UnreadableError(0, TOO_LARGE)
    return data


def unix_newlines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def report_repeated_keys(value: Any, path: Path, problems: Problems) -> None:
    """A key given twice would lose one of its values without a word."""
    if isinstance(value, Mapping):
        for key, line in value.repeated:
            problems.error(Node(None, path, line), f"duplicate key {key!r}, first on line {value.lines[key]}")
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            report_repeated_keys(item, path, problems)


def _utf8(data: bytes) -> str:
    try:
        return unix_newlines(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = 1 + data.count(b"\n", 0, error.start)
        raise UnreadableError(line, "not UTF-8 text; save the file as UTF-8") from None


def _json_lines(text: str, path: Path, problems: Problems) -> Any:
    """Every broken line is reported. Objects that an editor spread over several lines are read too."""
    try:
        return parse_json(text)
    except UnreadableError:
        if text.lstrip().partition("\n")[0].strip() in ("{", "["):
            raise
    values = Sequence()
    for number, line in enumerate(text.split("\n"), 1):
        try:
            if line.strip():
                values.add(parse_json(line, number), number)
        except UnreadableError as error:
            problems.error(Node(None, path, number), str(error))
    return values
