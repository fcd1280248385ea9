"""Cases in a spreadsheet: a row for each, under a header that names the columns."""

import csv
import datetime
import io
import re
import warnings
import zipfile
from bisect import bisect_left, bisect_right
from pathlib import Path
from typing import IO, Any
from xml.etree import ElementTree

from evalkit._util.text import hint, one_line
from evalkit.records import Case, Context
from evalkit.stages.labels import UnquotedScalar
from evalkit.suites.files import Node, Problems, file_kind
from evalkit.suites.files.nodes import Mapping, Sequence, UnreadableError
from evalkit.suites.files.read import MAX_BYTES, TOO_LARGE, read_bytes, report_repeated_keys, unix_newlines
from evalkit.suites.files.syntax import parse_json, parse_yaml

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
_TEXTS = {"id", "description", "xfail", "user_message", "expected_tool", "role", "phase", "environment"}
_WORDS = {"match_mode", "order", "expected_action"}
_NAMES = {"tags", "may_call", "must_not_call", "confirmed", "needs", "ignore"}
_PHRASES = {"reply_contains", "reply_excludes", "must_cite"}
_NOTES = re.compile(r"(note|comment|remark)s?|#.*")
_NO_TOOL = {"none", "no tool"}
_GOLDEN_COLUMNS = {"input", "expected_tools"}
"""These mark a table that DeepEval saved."""
_FENCE = re.compile(r"(```+|~~~+)\w*")
_HEADER_WITHIN = 50
"""How many rows may stand above the header."""
_NO_HEADER = "no header row was found, with columns such as id, user_message, expected_tool"

_Row = tuple[int, list[str]]
"""A row's line, and its cells."""


class _UnknownCell(str):
    """Stands for a workbook's cell whose value cannot be told. Its text is the cause."""


def read_table(path: Path, problems: Problems, *, needs_message: bool) -> Node | None:
    """A list with a case for each row. None, with an error added, when the table cannot be read."""
    read_rows = _workbook_rows if file_kind(path) == "workbook" else _text_rows
    try:
        (line, header), *rows = read_rows(path, problems)
    except UnreadableError as error:
        problems.error(Node(None, path, error.line), str(error))
        return None
    columns = [_column(cell) for cell in header]
    is_goldens = _GOLDEN_COLUMNS.issubset(columns)
    if needs_message and not is_goldens and {"user_message", "turns", "simulate"}.isdisjoint(columns):
        unknown = ", ".join(repr(cell) for cell in header if cell and _column(cell) not in COLUMNS)
        advice = f"; rename the one that holds the user's words: {unknown}" if unknown else ""
        problems.error(Node(None, path, line), f"no column is named user_message{advice}")
        return None
    if not is_goldens:
        _check_header(header, Node(None, path, line), problems)
    cases = Sequence()
    for line, cells in rows:
        if not any(cells) or [_column(cell) for cell in cells] == columns:
            continue
        if is_goldens:
            cases.add(dict(zip(columns, cells, strict=False)), line)
        else:
            cases.add(_case(columns, Node(cells, path, line), problems), line)
    return Node(cases, path)


def _check_header(header: list[str], place: Node, problems: Problems) -> None:
    seen = set()
    for cell in filter(None, header):
        column = _column(cell)
        if column and column not in COLUMNS and not _NOTES.fullmatch(column):
            advice = f"{hint(column, COLUMNS)} (# before a name hides its column)"
            problems.error(place, f"unknown column {cell!r}{advice}")
        elif column in seen:
            problems.error(place, f"duplicate column {cell!r}")
        seen.add(column)


def _known_columns(cells: list[str]) -> int:
    """How many of the cells name a column. Two make a header."""
    return sum(_column(cell) in COLUMNS or _column(cell) in _GOLDEN_COLUMNS for cell in cells)


def _text_rows(path: Path, problems: Problems) -> list[_Row]:
    """The header of a CSV file and what follows it. The header also shows which separator is used."""
    lines = _decoded(path, problems).split("\n")
    known, start, separator = 1, -1, ""
    for number, text in enumerate(lines[:_HEADER_WITHIN]):
        for candidate in "|;,\t":
            count = _known_columns(text[:5000].split(candidate))
            if count > known:
                known, start, separator = count, number, candidate
    if not separator:
        raise UnreadableError(1, _NO_HEADER)
    csv.field_size_limit(MAX_BYTES)
    body = (f"{text}\n" for text in lines[start:])
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True)
    rows, line, is_in_table = [], start + 1, True
    try:
        for cells in reader:
            # A chat or a README puts the table between Markdown fences, with prose outside them.
            if _FENCE.fullmatch("".join(cells).strip()):
                is_in_table = not is_in_table
            elif is_in_table:
                rows.append((line, [cell.strip() for cell in cells]))
            elif _known_columns(cells) > 1 or len(cells) == len(rows[0][1]):
                problems.warn(Node(None, path, line), "left out: this row is outside the Markdown fence")
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise UnreadableError(line, f"not valid CSV, probably for a stray quotation mark: {error}") from None
    return rows


def _decoded(path: Path, problems: Problems) -> str:
    """Excel saves CSV in Windows-1252, and "Unicode text" in UTF-16 with a byte-order mark."""
    from bs4 import UnicodeDammit

    data = read_bytes(path)
    if not data:
        raise UnreadableError(1, _NO_HEADER)
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    encoding = decoded.original_encoding or "utf-8"
    if not encoding.startswith("utf"):
        advice = "if its letters come out wrong, save it as CSV UTF-8"
        problems.warn(Node(None, path, 0), f"not UTF-8, so it was read as {encoding}; {advice}")
    return unix_newlines(decoded.unicode_markup or "")


def _workbook_rows(path: Path, problems: Problems) -> list[_Row]:
    """The header and what follows it, from the first sheet that has a header."""
    tables = {}
    for title, rows in _sheets(read_bytes(path)).items():
        counts = [_known_columns(cells) for _, cells in rows[:_HEADER_WITHIN]]
        if max(counts, default=0) > 1:
            tables[title] = rows[counts.index(max(counts)) :]
    if not tables:
        raise UnreadableError(1, _NO_HEADER)
    first, *others = tables
    for title in others:
        problems.warn(Node(None, path, 0), f"left out: the sheet {title!r}; only {first!r} is read")
    (_, header), *rows = tables[first]
    for line, cells in rows:
        for position, cell in enumerate(cells):
            if isinstance(cell, _UnknownCell):
                column = _column(header[position]) if position < len(header) else ""
                if column in COLUMNS or column in _GOLDEN_COLUMNS:
                    raise UnreadableError(line, f"{column}: {cell}")
                cells[position] = ""
    return tables[first]


def _sheets(data: bytes) -> dict[str, list[_Row]]:
    """By title, the rows of each visible sheet that are not empty."""
    from openpyxl.reader.excel import ExcelReader

    sheets = {}
    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_BYTES:
            raise UnreadableError(0, TOO_LARGE)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which we do not read
            reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True)
            reader.read()
            files = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            for sheet in reader.wb.worksheets:
                if sheet.sheet_state == "visible":
                    sheet.reset_dimensions()  # the stated size may be wrong
                    values = enumerate(sheet.iter_rows(values_only=True), 1)
                    rows = {line: list(map(_cell_text, row)) for line, row in values if row}
                    _fill_gaps(rows, reader.archive.open(files[sheet.title]))
                    sheets[sheet.title] = list(rows.items())
    except UnreadableError:
        raise
    except Exception as error:  # a damaged workbook raises whatever its zip or XML reader does
        raise UnreadableError(0, f"not an Excel workbook: {one_line(str(error))}") from None
    return sheets


def _fill_gaps(rows: dict[int, list[str]], sheet_xml: IO[bytes]) -> None:
    """Merged cells and unsaved formulas read as empty, which would mean "no label" or "expects no call".

    openpyxl shows neither while it streams a sheet's values, so they are taken from the sheet's XML.
    """
    from openpyxl.utils.cell import coordinate_to_tuple

    lines = [line for line, cells in rows.items() if any(cells)]
    width = max(map(len, rows.values()), default=0)
    for _, element in ElementTree.iterparse(sheet_xml):
        tag = element.tag.rpartition("}")[2]
        if tag == "c" and (cause := _why_no_value(element)) and element.get("r"):
            line, column = coordinate_to_tuple(element.attrib["r"])
            rows[line][column - 1] = _UnknownCell(f"{element.get('r')} {cause}")
        elif tag == "mergeCell":
            area = element.attrib["ref"]
            top, left = coordinate_to_tuple(area.partition(":")[0])
            bottom, right = coordinate_to_tuple(area.rpartition(":")[2])
            value = rows[top][left - 1] if left <= len(rows.get(top, ())) else ""
            across = _UnknownCell(f"{area} is merged across columns; unmerge it")
            for line in lines[bisect_left(lines, top) : bisect_right(lines, bottom)]:
                cells = rows[line]
                cells += [""] * (width - len(cells))
                cells[left - 1 : right] = [value] + [across] * (min(right, width) - left)
        elif tag == "row":
            element.clear()


def _why_no_value(cell: ElementTree.Element) -> str | None:
    saved = cell.findtext("{*}v")
    if cell.get("t") == "e":
        return f"holds the error {saved}"
    gave_empty_text = cell.get("t") == "str" and saved is not None
    if cell.find("{*}f") is not None and not saved and not gave_empty_text:
        return "is a formula with no saved value; open the workbook in a spreadsheet program and save it"
    return None


def _cell_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime.datetime):  # Excel has no type for a date alone
        return value.isoformat().removesuffix("T00:00:00")
    return unix_newlines(str(value)).strip()


def _column(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", cell.strip().strip('"').strip().lower())
    return _SYNONYMS.get(name, name)


def _case(columns: list[str], row: Node, problems: Problems) -> Mapping:
    case = Mapping()
    for index, cell in enumerate(row.value):
        column = columns[index] if index < len(columns) else ""
        if cell and not column:
            problems.error(row, f"{cell!r} stands under no column; quote a cell that holds the separator")
        elif cell and column in COLUMNS:
            try:
                value = _value(column, cell, row.line)
            except UnreadableError as error:
                problems.error(row, f"{column}: {error}")
                continue
            report_repeated_keys(value, row.file, problems)
            *parents, key = COLUMNS[column]
            parent = case.setdefault(parents[0], Mapping()) if parents else case
            if isinstance(parent, Mapping):
                parent[key] = value
    if "expected_tool" in columns and _expects_no_call(case):
        case["expected_tool_call"] = None
    return case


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
        separators = r"[,;|\n]" if column in _NAMES else r"[;|\n]"  # a phrase may hold a comma
        for item in re.split(separators, cell):
            if item.strip():
                items.add(item.strip(), line)
        return items
    if not cell.startswith(("{", "[")):
        return UnquotedScalar(cell)
    try:
        return parse_json(cell, line)
    except UnreadableError:
        return parse_yaml(cell, line)
