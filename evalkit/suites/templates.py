"""Fills in `{{ name }}` and `{$date: +1d}`.

Variables are filled when a case is read, so that its labels can be checked. Dates wait until it is played, so
that a suite's hash, and so its baseline, is the same from one day to the next.
"""

import json
import re
from collections.abc import Callable
from datetime import date, timedelta
from typing import Any

from evalkit._util.text import hint
from evalkit.records import Case, Json
from evalkit.stages.labels import UnquotedScalar
from evalkit.suites.files.nodes import Mapping, Node, Problems, Sequence

DATE_FORMS = "+1d, -2w, today, or a weekday such as monday"
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_OFFSET = re.compile(r"([+-]?\d{1,4})([dw])")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def with_vars(case: Node, variables: Json, problems: Problems) -> Node:
    """A case as it was written, with its variables filled in. Those that hold a date are left for later."""
    if not variables:  # braces are then the user's own text
        return case
    ready = {name: value for name, value in variables.items() if _dates(value, date.today()) == value}

    def filled(node: Node) -> Any:
        if isinstance(node.value, dict):
            mapping = Mapping()
            for key in node.keys:
                item = node.at(key)
                mapping.add(key, item.value if node is case and key == "vars" else filled(item), item.line)
            return mapping
        if isinstance(node.value, list):
            sequence = Sequence()
            for item in node.items():
                sequence.add(filled(item), item.line)
            return sequence
        if not isinstance(node.value, str):
            return node.value
        for name in _PLACEHOLDER.findall(node.value):
            if name not in variables and name != "today":
                problems.error(node, f"{{{{ {name} }}}} is not in vars{hint(name, variables)}")
        value = _filled_text(node.value, ready)
        # As if it had been written here, so that the schema of this place decides its type.
        return UnquotedScalar(json.dumps(value)) if isinstance(value, bool | int | float) else value

    return Node(filled(case), case.file, case.line)


def dated(case: Case, day: date) -> Case:
    """The case as it reads on this day. One that mentions no date is returned itself."""
    written = case.model_dump(exclude_unset=True, exclude={"tools"})
    filled = fill(written, case.vars, day)
    if filled == written:
        return case
    return Case.model_validate(filled | {"tools": case.tools, "today": day})


def fill(value: Any, variables: Json, day: date) -> Any:
    """JSON data with its dates and variables filled in. Unknown names stay as they are."""
    known = {"today": day.isoformat(), **_dates(variables, day)}
    return _mapped(_dates(value, day), lambda item: _filled_text(item, known))


def mentions(text: str, name: str) -> bool:
    return name in _PLACEHOLDER.findall(text)


def _filled_text(text: Any, variables: Json) -> Any:
    """A placeholder that stands alone keeps its value's type."""
    if not isinstance(text, str) or "{{" not in text:
        return text
    alone = _PLACEHOLDER.fullmatch(text)
    if alone and alone[1] in variables:
        return variables[alone[1]]

    def written(found: re.Match[str]) -> str:
        value = variables.get(found[1], found[0])
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    return _PLACEHOLDER.sub(written, text)


def _dates(value: Any, day: date) -> Any:
    def as_date(item: Any) -> Any:
        if isinstance(item, dict) and item.keys() == {"$date"} and (meant := _date(item["$date"], day)):
            return meant.isoformat()
        return item

    return _mapped(value, as_date)


def _date(offset: object, day: date) -> date | None:
    """None for any other operand: MongoDB, for one, writes its own dates as `{$date: ...}`."""
    word = str(offset).strip().lower()
    if word == "today":
        return day
    if word in _WEEKDAYS:
        return day + timedelta((_WEEKDAYS.index(word) - day.weekday() - 1) % 7 + 1)
    if found := _OFFSET.fullmatch(word):
        return day + timedelta(int(found[1]) * (7 if found[2] == "w" else 1))
    return None


def _mapped(value: Any, change: Callable[[Any], Any]) -> Any:
    """A copy in which each value has been changed, from the leaves up."""
    if isinstance(value, dict):
        value = {key: _mapped(item, change) for key, item in value.items()}
    elif isinstance(value, list):
        value = [_mapped(item, change) for item in value]
    return change(value)
