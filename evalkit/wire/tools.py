"""Tool definitions, as OpenAI, Anthropic and MCP write them."""

import json
import re
from collections import deque
from typing import Any

from evalkit.records import BadInputError, Json, Tool
from evalkit.wire.content import check_depth, listed, parsed

SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
_OWN_TOOLS = (None, "function", "custom")


def read_tool(definition: Json, origin: str) -> Tool:
    """A Chat Completions, Responses, Anthropic or MCP definition."""
    where = f"{origin}: " if origin else ""
    body: Any = definition
    if isinstance(definition, dict):
        body = definition.get("function") or definition.get("custom") or definition
    if not isinstance(body, dict) or not isinstance(body.get("name"), str) or not body["name"]:
        raise BadInputError(f"{where}a tool definition must be an object with a name")
    schema = next((parsed(body[key]) for key in SCHEMA_KEYS if body.get(key) is not None), None)
    if schema is None:
        free_text = definition.get("type") == "custom"
        schema = {"type": "object", "properties": {"input": {"type": "string"}} if free_text else {}}
    if not isinstance(schema, dict):
        raise BadInputError(f"{where}the parameters of {body['name']} must be a JSON Schema object")
    hints = body.get("annotations")
    return Tool(
        name=body["name"],
        description=str(body.get("description") or ""),
        parameters=schema,
        origin=origin,
        read_only=isinstance(hints, dict) and hints.get("readOnlyHint") is True,
        examples=[],
        provides=[],
    )


def read_tools(definitions: Any, origin: str) -> list[Tool]:
    """The tools that the agent runs itself. Hosted ones, such as a provider's web search, are left out."""
    return [read_tool(item, origin) for item in listed(definitions, "`tools`") if not is_hosted(item)]


def is_hosted(definition: Json) -> bool:
    return definition.get("type") not in _OWN_TOOLS and not any(key in definition for key in SCHEMA_KEYS)


def hosted_tool(name: str) -> Tool:
    """A tool whose schema was not recorded."""
    return Tool(name=name, parameters={"type": "object", "additionalProperties": True}, origin="log")


class ToolLists:
    """Reads a log's tool lists. Most lines repeat a recent list, and get the same object again."""

    def __init__(self) -> None:
        self._recent: deque[tuple[Any, list[Tool]]] = deque(maxlen=32)

    def read(self, definitions: Any) -> list[Tool] | None:
        if definitions is None:
            return None
        for known, tools in self._recent:
            if known == definitions:
                return tools
        items = [item for given in listed(parsed(definitions), "`tools`") for item in _declared(given)]
        tools = [read_tool(item, "log") for item in items if not is_hosted(item)]
        tools += [hosted_tool(str(item["name"])) for item in items if is_hosted(item) and item.get("name")]
        check_depth([tool.parameters for tool in tools], "a tool's schema")
        self._recent.appendleft((definitions, tools))
        return tools


def _declared(definition: Json) -> list[Json]:
    """Gemini groups its functions, and writes JSON Schema's types in capitals."""
    if definition.keys() & {"name", "type", "function"}:
        return [definition]
    declared = definition.get("function_declarations") or definition.get("functionDeclarations") or []
    lowered = re.sub(r'(?<!\\)"type": "[A-Z]+"', lambda found: found[0].lower(), json.dumps(declared))
    return listed(json.loads(lowered), "`function_declarations`")
