"""Gives each unquoted value the type that its JSON Schema asks for."""

import math
import re
from typing import Any

from evalkit.records import Json
from evalkit.suites.files.nodes import Plain

_NULL = {"", "~", "null", "Null", "NULL"}
_BOOLEANS = {"true": True, "false": False}
_SWITCHES = {"yes": True, "no": False, "on": True, "off": False}
_NUMBER = re.compile(r"[-+]?(\d{1,100}(\.\d*)?|\.\d+)([eE][-+]?\d+)?", re.ASCII)
_LEADING_ZERO = re.compile(r"\+|-?0\d")
_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}
_TEXT: list[Json] = [{"type": "string"}]


def settle(value: Any, schema: Json | None = None, *, label: bool = False) -> Any:
    """Plain JSON data. In a label, matchers pass the schema on, and quotes do not overrule it."""
    root = schema or {}
    return _settle(value, branches(root, root), root, label)


def branches(schema: Any, root: Json, depth: int = 0) -> list[Json]:
    """The schema and those that it refers to or offers as choices."""
    if not isinstance(schema, dict) or depth > 6:
        return []
    parts = [
        p for key in ("anyOf", "oneOf", "allOf") if isinstance(schema.get(key), list) for p in schema[key]
    ]
    if isinstance(reference := schema.get("$ref"), str):
        target: Any = root
        for key in reference.split("/")[1:]:
            target = target.get(key) if isinstance(target, dict) else None
        parts.append(target)
    return [schema, *(branch for part in parts for branch in branches(part, root, depth + 1))]


def child(options: list[Json], key: str | int, root: Json) -> list[Json]:
    """The schemas that may describe the value under a key or index."""
    found = []
    for option in options:
        if isinstance(key, int):
            fixed = option.get("prefixItems")
            part = fixed[key] if isinstance(fixed, list) and key < len(fixed) else option.get("items")
        else:
            named = option.get("properties")
            part = (
                named[key] if isinstance(named, dict) and key in named else option.get("additionalProperties")
            )
        found += branches(part, root)
    return list({id(option): option for option in found}.values())


def _settle(value: Any, options: list[Json], root: Json, label: bool) -> Any:
    if isinstance(value, list):
        return [_settle(item, child(options, i, root), root, label) for i, item in enumerate(value)]
    if isinstance(value, dict):
        if label and any(key.startswith("$") for key in value):
            return {key: _operand(key, item, options, root) for key, item in value.items()}
        settled = {}
        for key, item in value.items():
            inner = child(options, key, root)
            settled[key] = _settle(item, inner, root, label)
            if settled[key] is None and not label and _left_blank(key, options, inner):
                del settled[key]
        return settled
    if isinstance(value, Plain):
        return _scalar(str(value), _types(options))
    if label and isinstance(value, str) and value not in _NULL:
        types = _types(options)
        return _scalar(value, types) if types and "string" not in types else value
    return value


def _left_blank(key: str, options: list[Json], inner: list[Json]) -> bool:
    """A field with nothing after its colon keeps its default."""
    return any(key in option.get("properties", ()) for option in options) and "null" not in _types(inner)


def _operand(matcher: str, value: Any, options: list[Json], root: Json) -> Any:
    if matcher in ("$any_of", "$range") and isinstance(value, list):
        return [_settle(item, options, root, True) for item in value]
    if matcher == "$contains" and "array" in _types(options):
        options = options if isinstance(value, list) else child(options, 0, root)
    elif matcher in ("$text", "$regex") or (matcher == "$contains" and isinstance(value, str)):
        options = _TEXT
    elif matcher in ("$absent", "$any"):
        options = [{"type": "boolean"}]
    elif matcher not in ("$optional", "$unordered", "$contains"):
        options = child(options, matcher, root)
    return _settle(value, options, root, True)


def _types(options: list[Json]) -> set[str]:
    found: set[str] = set()
    for option in options:
        kinds = option.get("type")
        found.update(k for k in (kinds if isinstance(kinds, list) else [kinds]) if isinstance(k, str))
        values = [option["const"]] if "const" in option else option.get("enum")
        if isinstance(values, list):
            found.update(_TYPES.get(type(value), "object") for value in values)
    return found | {"number"} if "integer" in found else found


def _scalar(text: str, types: set[str]) -> Any:
    if text in _NULL:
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
