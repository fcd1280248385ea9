"""Tables in a result that are no list of records: CSV, aligned text, or rows as lists."""

import re
from typing import Any

_SEPARATOR = re.compile(r"\s*[,;|\t]\s*|\s{2,}")
_NUMBER = re.compile(r"[$€£]?(-?\d{1,15}(?:\.\d+)?)")
MAX_LINES = 500


def with_records(data: Any) -> Any:
    """The result with each row of a table as a record, so that its columns can be added up."""
    if isinstance(data, str):
        lines = data.splitlines() if data.count("\n") < MAX_LINES else []
        rows = [list(map(_cell, _SEPARATOR.split(line.strip(" |")))) for line in lines]
        return with_records(rows) if sum(len(row) > 1 for row in rows) > 1 else data
    if isinstance(data, dict):
        return {key: with_records(item) if isinstance(item, list) else item for key, item in data.items()}
    if isinstance(data, list) and data and all(isinstance(row, list) for row in data):
        return [{str(place): cell for place, cell in enumerate(row)} for row in data]
    return data


def _cell(text: str) -> str | float:
    return float(number[1]) if (number := _NUMBER.fullmatch(text)) else text
