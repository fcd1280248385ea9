"""Tools' JSON Schemas: compiled once, and never fetched from anywhere."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from evalkit._util.text import one_line
from evalkit.records import Json, Tool
from evalkit.stages.matchers import regex

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator

MAX_BRANCHES = 64
_BY_IDENTITY: dict[int, tuple[Json, "Schema"]] = {}


class Schema:
    def __init__(self, text: str) -> None:
        self.root: Json = json.loads(text, object_hook=_localised)
        whole = _compile(self.root)
        self.valid = whole is not None
        self._validator = whole or _compile(_sound_part(self.root)) or _compile({})
        forms = self.forms(self.root)
        self.names = {name for form in forms for name in _mapping(form, "properties")}
        self._patterns = [pattern for form in forms for pattern in _mapping(form, "patternProperties")]
        extras = [form.get(key, False) for form in forms for key in _EXTRAS]
        self._closed = all(extra is False for extra in extras) and any(
            "properties" in form or "additionalProperties" in form for form in forms
        )

    def errors(self, arguments: Json) -> Iterator["ValidationError"]:
        """How the arguments break the schema, other than by naming an unknown parameter."""
        if self._validator and not self._validator.is_valid(arguments):
            unknown = self.unknown(arguments)
            known = {name: value for name, value in arguments.items() if name not in unknown}
            yield from self._validator.iter_errors(known)

    def unknown(self, arguments: Json) -> list[str]:
        """The parameters that the schema neither names nor explicitly allows."""
        if not self._closed:
            return []
        unnamed = [name for name in arguments if name not in self.names]
        return [name for name in unnamed if not any(regex(name, pattern) for pattern in self._patterns)]

    def forms(self, *parts: Any) -> list[Json]:
        """These parts of the schema, and all that they refer to or branch into."""
        found = [part for part in parts if isinstance(part, dict)]
        for form in found:
            if len(found) > MAX_BRANCHES:
                break
            branches = [self._resolve(form["$ref"])] if isinstance(form.get("$ref"), str) else []
            for key in ("allOf", "anyOf", "oneOf", "then", "else"):
                branch = form.get(key, [])
                branches += branch if isinstance(branch, list) else [branch]
            found += [branch for branch in branches if isinstance(branch, dict)]
        return found

    def member(self, forms: list[Json], name: str) -> list[Json]:
        """The forms that an object's member may take."""
        parts = [_mapping(form, "properties").get(name, form.get("additionalProperties")) for form in forms]
        return self.forms(*parts)

    def _resolve(self, reference: str) -> Any:
        part = self.root
        for key in reference.split("/")[1:]:
            part = _mapping(part, key.replace("~1", "/").replace("~0", "~"))
        return part


_EXTRAS = ("additionalProperties", "unevaluatedProperties")
_by_text = lru_cache(maxsize=2048)(Schema)


def schema_of(tool: Tool) -> Schema:
    parameters = tool.parameters
    if id(parameters) not in _BY_IDENTITY:
        if len(_BY_IDENTITY) > 2048:
            _BY_IDENTITY.clear()
        _BY_IDENTITY[id(parameters)] = parameters, _by_text(json.dumps(parameters, default=str))
    return _BY_IDENTITY[id(parameters)][1]


def describe(error: "ValidationError") -> str:
    place = ".".join(map(str, error.instance_path))
    return one_line(f"{place}: {error.message}" if place else error.message)


def _mapping(form: Json, key: str) -> Json:
    value = form.get(key)
    return value if isinstance(value, dict) else {}


def _localised(part: Json) -> Json:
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


def _sound_part(schema: Json) -> Json:
    """What can still be checked of a schema that is itself invalid."""
    properties = _mapping(schema, "properties")
    sound = {name: part for name, part in properties.items() if _compile({"properties": {name: part}})}
    required = schema.get("required")
    return {"properties": sound, "required": required if isinstance(required, list) else []}
