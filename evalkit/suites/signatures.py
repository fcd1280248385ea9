"""A function's signature and docstring as a tool definition, and a model's arguments as a call of it."""

import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser
from pydantic import ConfigDict, Field, PydanticUserError, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from evalkit.records import BadInputError, Json, Tool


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
    def __init__(self, name: str, function: Callable[..., Any], origin: str, *, skip_first: bool) -> None:
        everything = list(inspect.signature(function).parameters.values())[skip_first:]
        self._parameters = [it for it in everything if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD)]
        open_ended = any(it.kind is it.VAR_KEYWORD for it in everything)
        doc = docstring_parser.parse(inspect.getdoc(function) or "")
        try:
            hints = typing.get_type_hints(function, include_extras=True)
            # Fields go by alias, so that a parameter may be called `json`, `schema` or `_id`.
            fields: Json = {
                f"p{index}": (
                    Annotated[hints.get(it.name, Any), Field(alias=it.name)],
                    ... if it.default is it.empty else it.default,
                )
                for index, it in enumerate(self._parameters)
            }
            config = ConfigDict(extra="allow" if open_ended else "forbid")
            self._model = create_model(name, __config__=config, **fields)
            schema = self._model.model_json_schema(schema_generator=TerseSchema)
        except (PydanticUserError, NameError, TypeError) as error:
            cause = str(error).split(". ")[0].splitlines()[0]
            raise BadInputError(
                f"{name} cannot be a tool: {cause}. If it is not meant as one, start its name with _"
            ) from None
        if not open_ended:
            del schema["additionalProperties"]
        for it in doc.params:
            if it.description and it.arg_name in schema["properties"]:
                schema["properties"][it.arg_name].setdefault("description", " ".join(it.description.split()))
        description = (doc.description or "").strip()
        self.tool = Tool(
            name=name, description=description, parameters={"type": "object", **schema}, origin=origin
        )

    def bind(self, arguments: Json) -> tuple[list[Any], Json]:
        """The positional and keyword arguments, as the types that the function declares."""
        try:
            parsed = self._model.model_validate(arguments)
        except ValidationError as error:
            causes = [f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors()]
            raise ValueError(f"invalid arguments: {'; '.join(causes)}") from None
        values = {it.name: getattr(parsed, f"p{index}") for index, it in enumerate(self._parameters)}
        positional = [values.pop(it.name) for it in self._parameters if it.kind is it.POSITIONAL_ONLY]
        return positional, values | (parsed.model_extra or {})
