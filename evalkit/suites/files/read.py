"""From a path to data, within the size limit."""

import gzip
import zlib
from pathlib import Path
from typing import Any

from evalkit.suites.files.json_text import parse_json
from evalkit.suites.files.nodes import Mapping, Node, Sequence, UnreadableError
from evalkit.suites.files.report import Report
from evalkit.suites.files.yaml_text import parse_yaml

MAX_BYTES = 32 * 2**20

_KINDS = {
    ".yaml": "yaml",
    ".yml": "yaml",
    ".json": "json",
    ".jsonl": "lines",
    ".ndjson": "lines",
    ".csv": "table",
    ".tsv": "table",
}


def file_kind(path: Path) -> str | None:
    return _KINDS.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def read_file(path: Path, report: Report) -> Node | None:
    """The file's data, or a table's text; None when it cannot be read, with the cause in the report."""
    kind = file_kind(path)
    try:
        text = _text(path)
        if kind is None:
            raise UnreadableError(0, f"the file's name must end in one of {', '.join(_KINDS)}")
        if kind == "lines":
            value = _json_lines(text, path, report)
        else:
            value = text if kind == "table" else parse_yaml(text) if kind == "yaml" else parse_json(text)
    except UnreadableError as error:
        report.error(Node(None, path, error.line), str(error))
        return None
    report_repeats(value, path, report)
    return Node(value, path)


def report_repeats(value: Any, path: Path, report: Report) -> None:
    """A key given twice would lose one of its values without a word."""
    if isinstance(value, Mapping):
        for key, line in value.repeated:
            report.error(Node(None, path, line), f"duplicate key {key!r}, first on line {value.lines[key]}")
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        if not isinstance(item, str):
            report_repeats(item, path, report)


def _text(path: Path) -> str:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise UnreadableError(0, f"cannot be read: {getattr(error, 'strerror', None) or error}") from None
    if len(data) > MAX_BYTES:
        raise UnreadableError(0, f"larger than the limit of {MAX_BYTES // 2**20} MB")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = 1 + data.count(b"\n", 0, error.start)
        raise UnreadableError(line, "not UTF-8 text; save the file as UTF-8") from None


def _json_lines(text: str, path: Path, report: Report) -> Any:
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
            report.error(Node(None, path, number), str(error))
    return values
