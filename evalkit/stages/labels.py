"""A label's arguments: read by the tool's schema, compared with a call's, and checked for mistakes."""

import json
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from evalkit._util.text import nearest, quote
from evalkit.records import ExpectedCall, Json, Tool
from evalkit.stages.matchers import ABSENT, BUILT_IN_MATCHERS, Matchers, is_matcher, is_number
from evalkit.stages.schemas import Schema, describe, schema_of

_JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", type(None): "null"}


class Problem(NamedTuple):
    severity: Literal["error", "warning"]
    message: str


def differences(
    arguments: Json | None, expected: ExpectedCall, tool: Tool | None, mode: str, matchers: Matchers
) -> list[str]:
    """How a call's arguments miss their label."""
    if mode == "exact_name_only":
        return []
    if arguments is None:
        return ["the arguments are no JSON object"]
    wanted = expected.arguments or {}
    found = []
    for name, label in wanted.items():
        value = arguments.get(name, ABSENT)
        if not matchers.matches(value, label) and not matchers.matches(
            value, label := _by_schema(name, label, tool)
        ):
            found.append(difference(name, value, label))
    if mode == "exact":
        found += [
            f"{name} was given, and the label has no {name}" for name in arguments if name not in wanted
        ]
    return found


def difference(name: str, value: Any, label: Any) -> str:
    return f"{name} is {'missing' if value is ABSENT else quote(value)}, expected {quote(label)}"


def _by_schema(name: str, label: Any, tool: Tool | None) -> Any:
    if tool is None:
        return label
    schema = schema_of(tool)
    return _read(label, schema.member(schema.forms(schema.root), name), schema)


def _read(label: Any, forms: list[Json], schema: Schema) -> Any:
    """The label with each scalar in the type that the schema gives it."""
    if is_matcher(label):
        return {name: _read_operand(name, operand, forms, schema) for name, operand in label.items()}
    if isinstance(label, dict):
        return {key: _read(item, schema.member(forms, key), schema) for key, item in label.items()}
    if isinstance(label, list):
        items = schema.forms(*(form.get("items") for form in forms))
        return [_read(item, items, schema) for item in label]
    return _read_scalar(label, _types(forms))


def _read_operand(name: str, operand: Any, forms: list[Json], schema: Schema) -> Any:
    if name in ("$any_of", "$range") and isinstance(operand, list):
        return [_read(option, forms, schema) for option in operand]
    if name == "$contains" and "array" in _types(forms) and not isinstance(operand, list):
        return _read([operand], forms, schema)[0]
    return _read(operand, forms, schema) if name in ("$optional", "$unordered", "$contains") else operand


def _types(forms: list[Json]) -> set[str | None]:
    types: set[str | None] = set()
    for form in forms:
        named, options = form.get("type"), form.get("enum")
        if named:
            types.update(map(str, named if isinstance(named, list) else [named]))
        elif isinstance(options, list):
            types.update(_JSON_TYPES.get(type(option)) for option in options)
    return {"number" if name == "integer" else name for name in types}


def _read_scalar(label: Any, types: set[str | None]) -> Any:
    if label is None or not types or _JSON_TYPES.get(type(label)) in types:
        return label
    if not isinstance(label, str):
        return json.dumps(label, default=str).strip('"') if "string" in types else label
    try:
        value = json.loads(label.lower())
    except ValueError:
        return label
    return value if _JSON_TYPES.get(type(value)) in types else label


def label_problems(
    expected: ExpectedCall, tool: Tool | None, matchers: Matchers = BUILT_IN_MATCHERS
) -> list[Problem]:
    """Errors for unknown or malformed matchers; warnings for values that the tool's schema rejects."""
    wanted = expected.arguments or {}
    problems = [
        Problem("error", f"{expected.name}.{name}: {message}")
        for name, label in wanted.items()
        for message in _matcher_mistakes(label, matchers)
    ]
    if tool is None or problems:
        return problems
    schema = schema_of(tool)
    literal = {name: _by_schema(name, label, tool) for name, label in wanted.items() if _is_literal(label)}
    breaches = [describe(error) for error in schema.errors(literal) if error.instance_path]
    breaches += [f"it has no parameter {name}" for name in schema.unknown(wanted)]
    return [
        Problem("warning", f"the label breaks the schema of {tool.name}: {breach}") for breach in breaches
    ]


def _children(label: Any) -> list[Any]:
    return list(label.values()) if isinstance(label, dict) else label if isinstance(label, list) else []


def _is_literal(label: Any) -> bool:
    return not is_matcher(label) and all(map(_is_literal, _children(label)))


def _matcher_mistakes(label: Any, matchers: Matchers) -> Iterator[str]:
    if is_matcher(label):
        yield from filter(
            None, (_operand_mistake(name, operand, matchers) for name, operand in label.items())
        )
    elif isinstance(label, dict) and (mixed := [key for key in label if key in matchers.by_name]):
        yield f"{mixed[0]} cannot stand beside plain keys"
    for child in _children(label):
        yield from _matcher_mistakes(child, matchers)


def _operand_mistake(name: str, operand: Any, matchers: Matchers) -> str | None:
    if name not in matchers.by_name:
        return f"{name} is no matcher; the nearest is {nearest(name, matchers.by_name, 0)}"
    if name == "$regex":
        return _pattern_mistake(operand)
    needs = {
        "$any_of": ("a list of one value or more", isinstance(operand, list) and bool(operand)),
        "$unordered": ("a list", isinstance(operand, list)),
        "$text": ("text", isinstance(operand, str) or is_number(operand)),
        "$range": ("[low, high], with low at most high", _is_range(operand)),
        "$absent": ("true or false", isinstance(operand, bool)),
        "$any": ("true", operand is True),
    }
    wanted, sound = needs.get(name, ("", True))
    return None if sound else f"{name} takes {wanted}, not {quote(operand)}"


def _is_range(bounds: Any) -> bool:
    if not isinstance(bounds, list) or len(bounds) != 2:
        return False
    given = [bound for bound in bounds if bound is not None]
    alike = all(map(is_number, given)) or all(isinstance(bound, str) for bound in given)
    return alike and given == sorted(given)


def _pattern_mistake(pattern: Any) -> str | None:
    import regex

    try:
        regex.compile(pattern)
    except (regex.error, TypeError, RecursionError) as error:
        return f"$regex {quote(pattern)} is no regular expression: {error}"
    return None
