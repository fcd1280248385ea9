"""Builds a record from a file's data, and turns what pydantic objects to into placed, plain messages."""

from functools import cache, reduce
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from evalkit._util.text import hint, nearest
from evalkit.records import Json
from evalkit.stages.labels import coerce
from evalkit.stages.schemas import Subschema
from evalkit.suites.files.nodes import Node, Problems
from evalkit.suites.files.read import read_file

M = TypeVar("M", bound=BaseModel)

_UNION_TAGS = ("<text>", "<list>", "<mapping>")
_WANTED = {
    "list_type": "a list, such as [a, b]",
    "dict_type": "a mapping of keys to values",
    "model_type": "a mapping of keys to values",
    "string_type": "text",
}


def load_record(model: type[M], path: Path | str) -> M:
    """The record in a YAML or JSON file. Raises BadInputError, which lists every mistake with its line."""
    problems = Problems()
    node = read_file(Path(path), problems)
    record = validate(model, node, problems) if node else None
    if record is None or problems.errors:
        problems.fail()
    return record


def validate(model: type[M], node: Node, problems: Problems, ready: Json | None = None) -> M | None:
    """The record, with `ready` in place of the file's values for those keys.

    Keys with mistakes are reported and left out, so that the rest can still be checked.
    """
    schema = _schema(model)
    data = typed(model, node)
    if ready:
        data |= ready
    while True:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            mistakes = error.errors()
        removed = False
        for mistake in mistakes:
            keys = [key for key in mistake["loc"] if key not in _UNION_TAGS]
            problems.error(node.at(*keys), _message(mistake, keys, schema))
            removed |= _remove(data, keys)
        if not removed:
            return None
        problems = Problems()  # what the removals break is not the file's mistake


def typed(model: type[BaseModel], node: Node) -> Any:
    """The node's data, with each unquoted value of the type that the model asks for."""
    return coerce(node.value, _schema(model))


def _remove(data: Any, keys: list[Any]) -> bool:
    """Takes out the innermost key on the path. A list loses no item, so that the others keep their places."""
    found = None
    for key in keys:
        if isinstance(data, dict) and key in data:
            found = data, key
        elif not (isinstance(data, list) and isinstance(key, int)):
            break
        data = data[key]
    if found:
        del found[0][found[1]]
    return found is not None


@cache
def _schema(model: type[BaseModel]) -> Subschema:
    return Subschema(model.model_json_schema())


def _message(mistake: ErrorDetails, keys: list[Any], schema: Subschema) -> str:
    kind = mistake["type"]
    path = ".".join(key for key in keys if isinstance(key, str))
    parent, _, last = path.rpartition(".")
    inside = f" in {parent}" if parent else ""
    if kind == "extra_forbidden":
        valid = reduce(Subschema.child, keys[:-1], schema).properties
        return f"unknown key {keys[-1]!r}{inside}{hint(keys[-1], valid)}"
    if kind == "missing":
        return f"the key {last!r} is missing{inside}"
    if kind == "literal_error":
        field, word = reduce(Subschema.child, keys, schema), mistake["input"]
        if "array" in field.types and not nearest(word, field.choices):
            return f"{path} must be {' or '.join(field.choices)} or a list, such as [{word}]"
        return f"unknown {path} {word!r}{hint(word, field.choices)}"
    if kind in _WANTED:
        return f"{path or 'this'} must be {_WANTED[kind]}"
    cause = mistake["msg"].removeprefix("Value error, ").replace("Input should", "should")
    return f"{path}: {cause}" if path else cause
