"""Builds a record from a file's data, and turns what pydantic objects to into placed, plain messages."""

from functools import cache
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evalkit.records import Json
from evalkit.suites.files.nodes import Node
from evalkit.suites.files.report import Report, hint
from evalkit.suites.files.settle import branches, child, settle

M = TypeVar("M", bound=BaseModel)

_WANTED = {
    "list_type": "a list, such as [a, b]",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "string_type": "text",
}


def validate(model: type[M], node: Node, report: Report, ready: Json | None = None) -> M | None:
    """The record, with `ready` in place of the file's values for those keys.

    Keys with mistakes are reported and left out, so that the rest can still be checked.
    """
    schema = _schema(model)
    data = settle(node.value, schema)
    if ready:
        data |= ready
    try:
        return model.model_validate(data)
    except ValidationError as error:
        mistakes = error.errors()
    for mistake in mistakes:
        keys = [key for key in mistake["loc"] if not str(key).startswith("<")]  # <...> tags a union's branch
        report.error(node.at(*keys), _message(mistake, keys, schema))
    wrong = {key for mistake in mistakes for key in mistake["loc"][:1]}
    try:
        return model.model_validate({key: data[key] for key in data.keys() - wrong}) if wrong else None
    except ValidationError:
        return None


@cache
def _schema(model: type[BaseModel]) -> Json:
    return model.model_json_schema()


def _message(mistake: ErrorDetails, keys: list[Any], schema: Json) -> str:
    kind, path = mistake["type"], ".".join(key for key in keys if isinstance(key, str))
    parent, _, last = path.rpartition(".")
    inside = f" in {parent}" if parent else ""
    if kind == "extra_forbidden":
        valid = [name for option in _options(schema, keys[:-1]) for name in option.get("properties", ())]
        return f"unknown key {keys[-1]!r}{inside}{hint(keys[-1], valid)}"
    if kind == "missing":
        return f"the key {last!r} is missing{inside}"
    if kind == "literal_error":
        options = _options(schema, keys)
        valid = [word for it in options for word in it.get("enum", [it["const"]] if "const" in it else [])]
        return f"unknown {path} {mistake['input']!r}{hint(mistake['input'], valid)}"
    if kind in _WANTED:
        return f"{path or 'this'} must be {_WANTED[kind]}"
    cause = mistake["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{path}: {cause}" if path else cause


def _options(schema: Json, keys: list[Any]) -> list[Json]:
    options = branches(schema, schema)
    for key in keys:
        options = child(options, key, schema)
    return options
