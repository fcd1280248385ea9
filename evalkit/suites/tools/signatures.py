"""A function's signature and docstring as a tool definition, and a model's arguments as a call of it."""

import inspect
import typing
from collections.abc import Callable
from types import SimpleNamespace
from typing import Annotated, Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import is_typeddict

from evalkit._util.text import validation_problems
from evalkit.records import BadInputError, Json, Tool
from evalkit.suites.tools.frameworks import FoundTool, is_injected


class TerseSchema(GenerateJsonSchema):
    """No titles and no `default: null`: a model pays for every token of a schema at every step."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def generate(self, schema: Any, mode: Any = "validation") -> Json:
        generated = super().generate(schema, mode)
        for part in (generated, *generated.get("$defs", {}).values()):
            part.pop("title", None)
        return generated

    def default_schema(self, schema: Any) -> Json:
        generated = super().default_schema(schema)
        return {key: value for key, value in generated.items() if (key, value) != ("default", None)}

    def nullable_schema(self, schema: Any) -> Json:
        inner = self.generate_inner(schema["schema"])
        if isinstance(inner.get("type"), str) and not {"enum", "const"} & inner.keys():
            return {**inner, "type": [inner["type"], "null"]}
        return super().nullable_schema(schema)

    def sort(self, value: Json, parent_key: str | None = None) -> Json:
        return value


class Signature:
    """A function as the model sees it: without `self`, and without what its framework injects."""

    def __init__(self, found: FoundTool, origin: str, *, skip_first: bool) -> None:
        """Raises BadInputError when a parameter's type has no JSON form."""
        function = found.function
        everything = list(inspect.signature(function).parameters.values())
        if skip_first:
            everything = everything[1:]
        self._parameters = [it for it in everything if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
        self._types = {it.name: _type_of(it, function) for it in self._parameters}
        injected = _injected(self._types, found.visible)
        self._visible = [it for it in self._parameters if it.name not in injected]
        self.missing = [it.name for it in self._parameters if it.name in injected and it.default is it.empty]
        """The injected parameters that have no default, for which evalkit has no real value."""
        self.is_typed = not everything or bool(inspect.unwrap(function).__annotations__)

        is_open = any(it.kind is it.VAR_KEYWORD for it in everything)
        try:
            self._model = self._arguments_model(found.name, is_open)
            schema = self._model.model_json_schema(schema_generator=TerseSchema)
        except (PydanticUserError, NameError, TypeError) as error:
            cause = str(error).split(". ")[0].splitlines()[0]
            raise BadInputError(
                f"{found.name} cannot be a tool: {cause}. If it is not meant as one, start its name with _"
            ) from None
        if not is_open:
            del schema["additionalProperties"]
        # A method with no docstring would inherit that of its framework's base class.
        own_doc = function.__doc__ or not found.description
        doc = docstring_parser.parse((inspect.getdoc(function) or "") if own_doc else found.description)
        for it in doc.params:
            if it.description and it.arg_name in schema["properties"]:
                schema["properties"][it.arg_name].setdefault("description", " ".join(it.description.split()))
        self.tool = Tool(
            name=found.name,
            description=(doc.description or "").strip(),
            parameters={"type": "object", **schema},
            origin=origin,
        )

    def bind(self, arguments: Json) -> tuple[list[Any], Json]:
        """The positional and keyword arguments, as the types that the function declares."""
        try:
            parsed = self._model.model_validate(arguments)
        except ValidationError as error:
            causes = [f"{place}: {cause}" for place, cause in validation_problems(error)]
            raise ValueError(f"invalid arguments: {'; '.join(causes)}") from None
        values = {it.name: it.default for it in self._parameters}
        values |= {it.name: getattr(parsed, f"p{index}") for index, it in enumerate(self._visible)}
        values |= {name: {} if is_typeddict(self._types[name]) else None for name in self.missing}
        # The model may not set an injected parameter, even of a function that takes **kwargs.
        extra = {name: value for name, value in (parsed.model_extra or {}).items() if name not in values}
        positional = [values.pop(it.name) for it in self._parameters if it.kind is it.POSITIONAL_ONLY]
        return positional, values | extra

    def _arguments_model(self, name: str, is_open: bool) -> type[BaseModel]:
        fields: Json = {}
        for index, parameter in enumerate(self._visible):
            kind = self._types[parameter.name]
            if isinstance(kind, str):
                raise NameError(f"the type {kind} is not defined")
            default = ... if parameter.default is parameter.empty else parameter.default
            # Fields go by alias, so that a parameter may be called `json`, `schema` or `_id`.
            fields[f"p{index}"] = Annotated[kind, Field(alias=parameter.name)], default
        return create_model(name, __config__=ConfigDict(extra="allow" if is_open else "forbid"), **fields)


def _type_of(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    """The parameter's type; as text when it names something that only a type checker imports."""
    if parameter.annotation is parameter.empty:
        return Any
    alone = SimpleNamespace(__annotations__={"value": parameter.annotation})
    try:
        return typing.get_type_hints(alone, inspect.unwrap(function).__globals__, include_extras=True)[
            "value"
        ]
    except (NameError, TypeError, AttributeError, SyntaxError):
        return str(parameter.annotation)


def _injected(types: dict[str, Any], visible: frozenset[str] | None) -> set[str]:
    """The parameters that a framework supplies: by their types, and by its own schema where it has one."""
    injected = {name for name, kind in types.items() if is_injected(name, kind)}
    # A schema with other names than the function's, such as one model's fields, tells nothing about them.
    if visible is not None and visible <= types.keys():
        injected |= types.keys() - visible
    return injected
