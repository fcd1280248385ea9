"""JSON Schemas: walking one, and validating a tool's arguments by it. Nothing is fetched from anywhere."""

import json
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from evalkit._util.text import one_line
from evalkit.records import Json, Tool
from evalkit.stages.matchers import regex

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

_BRANCH_KEYWORDS = ("anyOf", "oneOf", "allOf", "then", "else")
_JSON_TYPES = {str: "string", bool: "boolean", int: "number", float: "number", type(None): "null"}
_CACHED_SCHEMAS = 2048


class Subschema:
    """All that a schema says about one value. Each step of a walk through the data is a `child`."""

    def __init__(self, root: Json | None = None, parts: Iterable[Any] | None = None) -> None:
        """Without `parts`, the value is the whole document. Without `root`, nothing is known about it."""
        self._root = root or {}
        self.branches = _expanded([self._root] if parts is None else parts, self._root)
        """The parts that describe the value, with all that they refer to or offer as choices."""
        self._children: dict[str | int, Subschema] = {}

    def child(self, key: str | int) -> "Subschema":
        """The subschema of an object's member, or of an array's item."""
        if not self.branches:
            return self
        if isinstance(key, int) and not self.values("prefixItems"):
            key = 0  # all items are alike, so they share one subschema
        if key not in self._children:
            self._children[key] = Subschema(self._root, [_part(branch, key) for branch in self.branches])
        return self._children[key]

    def values(self, keyword: str) -> list[Any]:
        """The keyword's value in each branch that has it."""
        return [branch[keyword] for branch in self.branches if keyword in branch]

    @cached_property
    def properties(self) -> list[str]:
        """The members that an object is declared to have."""
        return [name for branch in self.branches for name in _mapping(branch, "properties")]

    @cached_property
    def choices(self) -> list[Any]:
        """The values listed under `const` or `enum`."""
        listed = [value for values in self.values("enum") if isinstance(values, list) for value in values]
        return [*self.values("const"), *listed]

    @cached_property
    def types(self) -> set[str]:
        """The JSON types that the value may have, an integer being a number. Empty when none is stated."""
        named = [name for names in self.values("type") for name in _as_list(names) if isinstance(name, str)]
        implied = [_JSON_TYPES.get(type(value), "object") for value in self.choices]
        return {"number" if name == "integer" else name for name in named + implied}


def _expanded(parts: Iterable[Any], root: Json) -> list[Json]:
    found: dict[int, Json] = {}  # by identity, since references may run in a circle
    pending = list(parts)[::-1]
    while pending:
        part = pending.pop()
        if not isinstance(part, dict) or id(part) in found:
            continue
        found[id(part)] = part
        inner = [branch for keyword in _BRANCH_KEYWORDS for branch in _as_list(part.get(keyword, []))]
        if isinstance(part.get("$ref"), str):
            inner.append(_referent(part["$ref"], root))
        pending += reversed(inner)
    return list(found.values())


def _referent(reference: str, root: Json) -> Json:
    part = root
    for key in reference.split("/")[1:]:
        part = _mapping(part, key.replace("~1", "/").replace("~0", "~"))
    return part


def _part(branch: Json, key: str | int) -> Any:
    if isinstance(key, str):
        return _mapping(branch, "properties").get(key, branch.get("additionalProperties"))
    prefix = branch.get("prefixItems")
    if isinstance(prefix, list) and key < len(prefix):
        return prefix[key]
    return branch.get("items")


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _mapping(schema: Json, keyword: str) -> Json:
    value = schema.get(keyword)
    return value if isinstance(value, dict) else {}


class ToolSchema:
    """A tool's parameters, compiled. Of a schema that is itself invalid, the valid parts are checked."""

    def __init__(self, text: str) -> None:
        root: Json = json.loads(text, object_hook=_normalised)
        whole = _compile(root)
        self.valid = whole is not None
        self._validator = whole or _compile(_valid_part(root)) or _compile({})
        self.arguments = Subschema(root)
        self._names = set(self.arguments.properties)
        branches = self.arguments.branches
        self._patterns = [pattern for branch in branches for pattern in _mapping(branch, "patternProperties")]
        # JSON Schema allows unlisted members by default, but a function does not.
        others = self.arguments.values("additionalProperties")
        is_listed = bool(others or self.arguments.values("properties"))
        others += self.arguments.values("unevaluatedProperties")
        self._is_closed = is_listed and all(other is False for other in others)

    def errors(self, arguments: Json) -> Iterator["ValidationError"]:
        """How the arguments break the schema, other than by naming an unknown parameter."""
        if self._validator and not self._validator.is_valid(arguments):
            unknown = set(self.unknown(arguments))
            known = {name: value for name, value in arguments.items() if name not in unknown}
            yield from self._validator.iter_errors(known)

    def unknown(self, arguments: Json) -> list[str]:
        """The parameters that the schema neither names nor explicitly allows."""
        if not self._is_closed:
            return []
        unnamed = [name for name in arguments if name not in self._names]
        return [name for name in unnamed if not any(regex(name, pattern) for pattern in self._patterns)]


def schema_of(tool: Tool) -> ToolSchema:
    """The tool's schema, compiled once however many tools and turns have it."""
    return _by_identity(_Identity(tool.parameters))


def describe(error: "ValidationError") -> str:
    """A validation error as one line that starts with its place."""
    place = ".".join(map(str, error.instance_path))
    return one_line(f"{place}: {error.message}" if place else error.message)


class _Identity:
    """Makes a dictionary a cache key, since writing a schema out for each call would cost most of a check."""

    __slots__ = ("value",)

    def __init__(self, value: Json) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


_by_text = lru_cache(_CACHED_SCHEMAS)(ToolSchema)


@lru_cache(_CACHED_SCHEMAS)
def _by_identity(parameters: _Identity) -> ToolSchema:
    return _by_text(json.dumps(parameters.value, default=str))


def _normalised(part: Json) -> Json:
    """A remote reference allows anything, and OpenAPI's `nullable` allows null."""
    if isinstance(part.get("$ref"), str) and not part["$ref"].startswith("#"):
        del part["$ref"]
    if part.get("nullable") is True and isinstance(part.get("type"), str):
        part["type"] = [part["type"], "null"]
    return part


def _compile(schema: Json) -> "Validator | None":
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(schema, validate_formats=False, offline=True)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


def _valid_part(schema: Json) -> Json:
    properties = _mapping(schema, "properties")
    valid = {name: part for name, part in properties.items() if _compile({"properties": {name: part}})}
    required = schema.get("required")
    return {"properties": valid, "required": required if isinstance(required, list) else []}
