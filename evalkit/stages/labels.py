"""A label's arguments: read by the tool's schema, compared with a call's, and checked for mistakes."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from evalkit._util.text import nearest, quote
from evalkit.records import ExpectedCall, Json, Tool
from evalkit.stages.matchers import ABSENT, BUILT_IN_MATCHERS, Matchers, is_matcher, is_number
from evalkit.stages.schemas import Subschema, describe, schema_of

_NULLS = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "false": False}
_SWITCHES = {"yes": True, "no": False, "on": True, "off": False}
_NUMBER = re.compile(r"[-+]?(\d{1,100}(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_LEADING_ZERO = re.compile(r"\+|-?0\d")

_UNKNOWN = Subschema(parts=[])
_TEXT = Subschema({"type": "string"})
_BOOLEAN = Subschema({"type": "boolean"})


class UnquotedScalar(str):
    """A value written without quotes. Only a schema can say whether `02134` or `NO` is text."""

    __slots__ = ()


def coerce(value: Any, schema: Subschema = _UNKNOWN, *, label: bool = False) -> Any:
    """Plain JSON data, in which each unquoted scalar has the type that the schema asks for.

    With `label`, a matcher passes the schema on to its operand, and quotes do not overrule the schema.
    """
    if isinstance(value, list):
        return [coerce(item, schema.child(index), label=label) for index, item in enumerate(value)]
    if isinstance(value, dict):
        if label and any(key.startswith("$") for key in value):
            return {key: _coerce_operand(key, item, schema) for key, item in value.items()}
        return _coerce_object(value, schema, label)
    if isinstance(value, UnquotedScalar):
        return _coerce_scalar(str(value), schema.types)
    cannot_be_text = label and schema.types and "string" not in schema.types
    if cannot_be_text and isinstance(value, str) and value not in _NULLS:
        return _coerce_scalar(value, schema.types)
    return value


def read_label(arguments: Json, tool: Tool) -> Json:
    """Labels that are data already, as in a log, read as if a file had them: 90210 may mean "90210"."""
    schema = schema_of(tool).arguments
    return {
        name: coerce(_unquoted(label), schema.child(name), label=True) for name, label in arguments.items()
    }


def _unquoted(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _unquoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    if isinstance(value, bool | int | float):
        return UnquotedScalar(json.dumps(value))
    return value


def _coerce_object(value: Json, schema: Subschema, label: bool) -> Json:
    coerced = {}
    for key, item in value.items():
        member = schema.child(key)
        coerced[key] = coerce(item, member, label=label)
        # A field with nothing after its colon keeps its default.
        if coerced[key] is None and not label and key in schema.properties and "null" not in member.types:
            del coerced[key]
    return coerced


def _coerce_operand(matcher: str, operand: Any, schema: Subschema) -> Any:
    if matcher in ("$any_of", "$range") and isinstance(operand, list):
        return [coerce(item, schema, label=True) for item in operand]
    if matcher == "$contains" and "array" in schema.types:
        if not isinstance(operand, list):
            schema = schema.child(0)
    elif matcher in ("$text", "$regex") or (matcher == "$contains" and isinstance(operand, str)):
        schema = _TEXT
    elif matcher in ("$absent", "$any"):
        schema = _BOOLEAN
    elif matcher not in ("$optional", "$unordered", "$contains"):
        schema = schema.child(matcher)  # a user's matcher, or a parameter such as `$filter`
    return coerce(operand, schema, label=True)


def _coerce_scalar(text: str, types: set[str]) -> Any:
    if text in _NULLS:
        return None
    may_be_text, lower = "string" in types, text.lower()
    if lower in _BOOLEANS and ("boolean" in types or not may_be_text):
        return _BOOLEANS[lower]
    if lower in _SWITCHES and "boolean" in types and not may_be_text:
        return _SWITCHES[lower]
    if not _NUMBER.fullmatch(text) or (may_be_text and "number" not in types):
        return text
    if _LEADING_ZERO.match(text) and (may_be_text or "number" not in types):
        return text  # a postcode or a phone number
    if text.lstrip("+-").isdigit():
        return int(text)
    return float(text) if math.isfinite(float(text)) else text


def differences(
    arguments: Json | None, expected: ExpectedCall, tool: Tool | None, mode: str, matchers: Matchers
) -> dict[str, str]:
    """By the name of each argument that misses its label, a phrase that says how."""
    if mode == "exact_name_only":
        return {}
    if arguments is None:
        return {"": "the arguments are no JSON object"}
    wanted = expected.arguments or {}
    found = {}
    for name, label in wanted.items():
        value = arguments.get(name, ABSENT)
        if matchers.matches(value, label):
            continue
        # The label may have been loaded without this schema, which a log or an agent gave only later.
        typed = read_label({name: label}, tool)[name] if tool else label
        if not matchers.matches(value, typed):
            found[name] = difference(name, value, typed)
    if mode == "exact":
        for name in arguments:
            if name not in wanted:
                found[name] = f"{name} was given, and the label has no {name}"
    return found


def difference(name: str, value: Any, label: Any) -> str:
    return f"{name} is {'missing' if value is ABSENT else quote(value)}, expected {quote(label)}"


class LabelProblem(NamedTuple):
    severity: Literal["error", "warning"]
    message: str


def label_problems(
    expected: ExpectedCall, tool: Tool | None, matchers: Matchers = BUILT_IN_MATCHERS
) -> list[LabelProblem]:
    """Errors for unknown or malformed matchers; warnings for values that the tool's schema rejects."""
    wanted = expected.arguments or {}
    problems = [
        LabelProblem("error", f"{expected.name}.{name}: {message}")
        for name, label in wanted.items()
        for message in _matcher_mistakes(label, matchers)
    ]
    if tool is None or problems:
        return problems
    schema = schema_of(tool)
    literal = read_label({name: label for name, label in wanted.items() if _is_literal(label)}, tool)
    # An error with no path is about a missing parameter, which a label is free to leave out.
    breaches = [describe(error) for error in schema.errors(literal) if error.instance_path]
    breaches += [f"it has no parameter {name}" for name in schema.unknown(wanted)]
    return [
        LabelProblem("warning", f"the label breaks the schema of {tool.name}: {breach}")
        for breach in breaches
    ]


def _children(label: Any) -> list[Any]:
    if isinstance(label, dict):
        return list(label.values())
    return label if isinstance(label, list) else []


def _is_literal(label: Any) -> bool:
    return not is_matcher(label) and all(map(_is_literal, _children(label)))


def _matcher_mistakes(label: Any, matchers: Matchers) -> Iterator[str]:
    if is_matcher(label):
        for name, operand in label.items():
            if mistake := _operand_mistake(name, operand, matchers):
                yield mistake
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
