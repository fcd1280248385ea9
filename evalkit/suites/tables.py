"""Cases in a spreadsheet: a row for each, under a header that names the columns."""

import csv
import io
import re
from typing import Any

from evalkit._util.text import hint
from evalkit.records import Case, Context
from evalkit.suites.files import Node, Plain, Report
from evalkit.suites.files.json_text import parse_json
from evalkit.suites.files.nodes import Mapping, Sequence, UnreadableError
from evalkit.suites.files.read import MAX_BYTES, report_repeats
from evalkit.suites.files.yaml_text import parse_yaml

COLUMNS: dict[str, tuple[str, ...]] = {
    **{name: (name,) for name in Case.model_fields if name != "input"},
    **{name: ("context", name) for name in Context.model_fields},
    "user_message": ("input", "user_message"),
    "history": ("input", "history"),
    "expected_tool": ("expected_tool_call", "name"),
    "expected_arguments": ("expected_tool_call", "arguments"),
}
"""Where each column's value goes in a case."""
del COLUMNS["context"]

_SYNONYMS = {"arguments": "expected_arguments", "expected_args": "expected_arguments", "case_id": "id"}
_TEXTS = {"id", "description", "user_message", "expected_tool", "role", "phase", "environment"}
_WORDS = {"match_mode", "order", "expected_action"}
_NAMES = {"tags", "may_call", "must_not_call", "confirmed", "needs"}
_PHRASES = {"reply_contains", "reply_excludes", "must_cite"}
_NOTES = re.compile(r"(note|comment|remark)s?|#.*")
_NO_TOOL = {"none", "no tool"}
_Row = tuple[int, list[str]]


def read_table(node: Node, report: Report, *, needs_message: bool) -> list[Node]:
    try:
        (line, header), *rows = _rows(node.value)
    except UnreadableError as error:
        report.error(Node(None, node.file, error.line), str(error))
        return []
    columns = [_column(cell) for cell in header]
    if needs_message and "user_message" not in columns:
        unknown = ", ".join(repr(cell) for cell in header if cell and _column(cell) not in COLUMNS)
        advice = f"; rename the one that holds the user's words: {unknown}" if unknown else ""
        report.error(Node(None, node.file, line), f"no column is named user_message{advice}")
        return []
    for index, (column, cell) in enumerate(zip(columns, header, strict=True)):
        if column and column not in COLUMNS and not _NOTES.fullmatch(column):
            report.error(
                Node(None, node.file, line),
                f"unknown column {cell!r}{hint(column, COLUMNS)} (# before a name hides its column)",
            )
        elif column and column in columns[:index]:
            report.error(Node(None, node.file, line), f"duplicate column {cell!r}")
    return [
        _case(columns, Node(cells, node.file, line), report)
        for line, cells in rows
        if any(cells) and [_column(cell) for cell in cells] != columns
    ]


def _rows(text: str) -> list[_Row]:
    """The header and what follows it. The header also shows which separator the file uses."""
    csv.field_size_limit(MAX_BYTES)
    lines = text.split("\n", 50)[:50]
    known, _, start, separator = max(
        (sum(_column(cell) in COLUMNS for cell in line.split(separator)), -number, number, separator)
        for number, line in enumerate(line[:5000] for line in lines)
        for separator in ",;\t|"
    )
    if known < 2:
        raise UnreadableError(
            1, "no header row was found, with columns such as id, user_message, expected_tool"
        )
    body = io.StringIO(text.split("\n", start)[-1])
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line = [], start + 1
    try:
        for cells in reader:
            rows.append((line, [cell.strip() for cell in cells]))
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise UnreadableError(line, f"not valid CSV, probably for a stray quotation mark: {error}") from None
    return rows


def _column(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())
    return _SYNONYMS.get(name, name)


def _case(columns: list[str], row: Node, report: Report) -> Node:
    case = Mapping()
    for index, cell in enumerate(row.value):
        column = columns[index] if index < len(columns) else ""
        if cell and not column:
            report.error(row, f"{cell!r} stands under no column; quote a cell that holds the separator")
        elif cell and column in COLUMNS:
            try:
                value = _value(column, cell, row.line)
            except UnreadableError as error:
                report.error(row, f"{column}: {error}")
                continue
            report_repeats(value, row.file, report)
            *parents, key = COLUMNS[column]
            parent = case.setdefault(parents[0], Mapping()) if parents else case
            if isinstance(parent, Mapping):
                parent[key] = value
    if "expected_tool" in columns and _expects_no_call(case):
        case["expected_tool_call"] = None
    return Node(case, row.file, row.line)


def _expects_no_call(case: Mapping) -> bool:
    """`expected_tool` says none, or is empty with no other expectation, like a YAML key with no value."""
    call = case.get("expected_tool_call")
    if isinstance(call, dict):
        return len(call) == 1 and str(call.get("name")).lower() in _NO_TOOL
    return not case.keys() & {"expected_tool_call", "expected_tool_calls", "expected_action"}


def _value(column: str, cell: str, line: int) -> Any:
    if column in _TEXTS:
        return cell
    if column in _WORDS:
        return _column(cell)
    if column == "must_cite" and cell.lower() in ("true", "false", "yes", "no"):
        return cell.lower() in ("true", "yes")
    if column in _NAMES | _PHRASES and not cell.startswith("["):
        items = Sequence()
        for item in re.split(r"[,;|\n]" if column in _NAMES else r"[;|\n]", cell):
            if item.strip():
                items.add(item.strip(), line)
        return items
    if not cell.startswith(("{", "[")):
        return Plain(cell)
    try:
        return parse_json(cell, line)
    except UnreadableError:
        return parse_yaml(cell, line)
