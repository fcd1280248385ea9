"""Tool definitions in a file: OpenAI, Anthropic or MCP, or a plain mapping of names to descriptions."""

from pathlib import Path

from evalkit._util.text import nearest
from evalkit.records import BadInputError, Json, Tool
from evalkit.stages.labels import coerce
from evalkit.stages.schemas import Subschema, schema_of
from evalkit.suites.files import Node, Problems, read_file
from evalkit.wire.tools import SCHEMA_KEYS, hosted_tool, is_hosted, read_tool

_WORDS = {"name": {"type": "string"}, "description": {"type": "string"}}
_DEFINITION = Subschema({"properties": {**_WORDS, "function": {"properties": _WORDS}}})
_SCHEMA_WORDS = {"type", "properties", "additionalProperties", "$schema", "$ref", "anyOf", "oneOf", "allOf"}


def read_definitions(path: Path, problems: Problems) -> list[Tool]:
    """The tools that a file defines."""
    node = read_file(path, problems)
    if node is None:
        return []
    for wrapper in ("result", "tools"):  # an MCP tools/list answer, or a request body
        if isinstance(node.at(wrapper).value, dict | list):
            node = node.at(wrapper)
    if _is_catalogue(node.value):
        return [Tool(name=name, description=str(text), origin=path.name) for name, text in node.value.items()]
    tools = read_tools([node] if node.keys else node.items(), problems)
    if not tools and not problems.errors:
        problems.error(node, "holds no tool definitions")
    return tools


def read_tools(nodes: list[Node], problems: Problems) -> list[Tool]:
    """A tool for each definition that is sound."""
    tools: dict[str, Tool] = {}
    for node in nodes:
        definition = coerce(node.value, _DEFINITION)
        hosted = isinstance(definition, dict) and "function" not in definition and is_hosted(definition)
        if hosted and not definition.get("name"):
            problems.warn(node, f"left out: {definition['type']} has no name; its provider runs it")
            continue
        try:
            tool = read_tool(definition, "")
            _check_schema(tool, definition.get("function") or definition)
        except BadInputError as error:
            problems.error(node, str(error))
            continue
        if not schema_of(tool).valid:
            problems.warn(node, f"{tool.name} has an invalid JSON Schema; only its valid parts are checked")
        if tool.name in tools:
            problems.error(node, f"the tool {tool.name!r} is defined twice")
        if hosted:
            tool.parameters = hosted_tool(tool.name).parameters
        tools[tool.name] = tool.but(origin=node.file.name)
    return list(tools.values())


def _check_schema(tool: Tool, definition: Json) -> None:
    """A schema that is misplaced or misshapen would make every argument an unknown one."""
    if all(definition.get(key) is None for key in SCHEMA_KEYS):
        for key, value in definition.items():
            if isinstance(value, dict) and not key.startswith("output") and nearest(key, SCHEMA_KEYS):
                raise BadInputError(f"unknown key {key!r} in {tool.name}; did you mean 'parameters'?")
    schema = tool.parameters
    if schema and not schema.keys() & _SCHEMA_WORDS:
        raise BadInputError(f"the parameters of {tool.name} are no JSON Schema; list them under properties")
    properties, required = schema.get("properties") or {}, schema.get("required") or []
    if not isinstance(properties, dict) or not _is_names(required):
        raise BadInputError(
            f"in the schema of {tool.name}, properties must be a mapping and required a list of names"
        )


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def _is_catalogue(value: object) -> bool:
    if not isinstance(value, dict) or not value or "name" in value:
        return False
    return all(isinstance(text, str) for text in value.values())
