"""Tool definitions in every dialect, and which tools are a framework's own rather than the agent's."""

import re
from collections import Counter, deque
from functools import lru_cache
from typing import Any

from evalkit.records import BadInputError, Call, Json, Tool
from evalkit.wire import bedrock, gemini
from evalkit.wire.content import check_depth, first, listed, parsed

SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema")
_OWN_TOOLS = (None, "function", "custom")

_OUTPUT_TOOL = re.compile(
    r"final_?(result(_\w+)?|answer|output|response)|structured_?(output|response)"
    r"|json_tool_call|set_model_response",
    re.I,
)
# The descriptions and results that the OpenAI Agents SDK, LangGraph and AutoGen give their hand-offs.
_HANDOFF_DESCRIPTION = re.compile(
    r"Handoff to the .* agent|Ask agent '.*' for help|Transfer (back )?to .*agent", re.I
)
_ADK_HANDOFF_DESCRIPTION = re.compile(r"\s*Transfer the (question|query) to another agent")
_HANDOFF_RESULT = re.compile(
    r'\{"assistant": ?"|Successfully transferred (back )?to |Transferred to .*, adopt'
)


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
    if not isinstance(hints, dict):
        hints = {}
    return Tool(
        name=body["name"],
        description=str(body.get("description") or ""),
        parameters=schema,
        origin=origin,
        read_only=hints.get("readOnlyHint") is True and hints.get("destructiveHint") is not True,
        examples=[],
        provides=[],
    )


def read_tools(definitions: Any, origin: str) -> list[Tool]:
    """The tools that the agent runs itself. Hosted ones, such as a provider's web search, are left out."""
    return [read_tool(item, origin) for item in flatten_tools(definitions) if not is_hosted(item)]


def flatten_tools(definitions: Any) -> list[Json]:
    """One definition for each tool, out of Gemini's groups, Bedrock's envelopes and Responses' namespaces."""
    flat: list[Json] = []
    for entry in listed(definitions, "`tools`"):
        if entry.get("type") == "namespace":
            flat += flatten_tools(entry.get("tools"))
            continue
        declared = gemini.declared_tools(entry)
        if declared is None:
            declared = bedrock.declared_tools(entry)
        if declared is not None:
            flat += declared
        elif entry.keys() & {"name", "type", "function"}:
            flat.append(entry)
        else:  # Gemini names a hosted tool by its key
            hosted = [{"type": key} for key, value in entry.items() if isinstance(value, dict)]
            flat += hosted or [entry]
    return flat


def is_hosted(definition: Json) -> bool:
    return definition.get("type") not in _OWN_TOOLS and not any(key in definition for key in SCHEMA_KEYS)


@lru_cache(maxsize=1024)
def hosted_tool(name: str) -> Tool:
    """A tool whose schema was not recorded."""
    return Tool(name=name, parameters={"type": "object", "additionalProperties": True}, origin="log")


@lru_cache(maxsize=1024)
def is_output_tool(name: str) -> bool:
    """Whether a framework added this tool to carry the reply. Its arguments are the reply, and no call."""
    return _OUTPUT_TOOL.fullmatch(name) is not None


def is_handoff(tool: Tool) -> bool:
    """Whether a framework added this tool to pass the conversation to another agent. That is no call."""
    properties = list(tool.parameters.get("properties") or ())
    if tool.name == "transfer_to_agent" and "agent_name" in properties:
        # The guard lets a hand-off through, and a real tool of this name may fetch a person.
        return _ADK_HANDOFF_DESCRIPTION.match(tool.description) is not None
    described = _HANDOFF_DESCRIPTION.match(tool.description) is not None
    return tool.name.startswith("transfer_") and not properties and described


def was_handoff(call: Call, tool: Tool | None) -> bool:
    """`is_handoff` for a recorded call, whose definition may be missing but whose result can tell."""
    if not call.name.startswith("transfer_"):
        return False
    if tool is not None and is_handoff(tool):
        return True
    described = tool is not None and bool(tool.description)
    if call.name == "transfer_to_agent" and "agent_name" in (call.arguments or ()) and not described:
        return True
    return not call.arguments and call.result is not None and bool(_HANDOFF_RESULT.match(call.result.text))


class ToolLists:
    """Reads a log's tool lists. Most records repeat a recent list, and get the same object again."""

    def __init__(self) -> None:
        self._recent: deque[tuple[Any, list[Tool]]] = deque(maxlen=32)

    def read(self, definitions: Any) -> list[Tool] | None:
        if definitions is None or definitions == "":
            return None
        for known, tools in self._recent:
            if known == definitions:
                return tools
        items = flatten_tools(_as_list(parsed(definitions)))
        tools = [read_tool(item, "log") for item in items if not is_hosted(item)]
        tools += [hosted_tool(str(item["name"])) for item in items if is_hosted(item) and item.get("name")]
        # Two namespaces may share a name, and then neither schema is known to be a call's.
        counts = Counter(tool.name for tool in tools)
        unique = {tool.name: tool if counts[tool.name] == 1 else hosted_tool(tool.name) for tool in tools}
        tools = list(unique.values())
        check_depth([tool.parameters for tool in tools], "a tool's schema")
        self._recent.appendleft((definitions, tools))
        return tools


def _as_list(definitions: Any) -> Any:
    """Some logs keep only the tools' names, and the AI SDK keeps an object of tools by name."""
    if isinstance(definitions, dict) and all(isinstance(tool, dict) for tool in definitions.values()):
        if definitions.keys() & {"function", "toolSpec"}:
            return definitions  # one definition, where a list belongs
        return [_named(name, first(tool, *SCHEMA_KEYS)) for name, tool in definitions.items()]
    if isinstance(definitions, list):
        return [_named(tool, None) if isinstance(tool, str) else tool for tool in map(parsed, definitions)]
    return definitions


def _named(name: str, schema: Any) -> Json:
    """A schema may have been logged as its library's own object, which is no JSON Schema."""
    is_json_schema = isinstance(schema, dict) and "properties" in schema
    return {"name": name, "parameters": schema if is_json_schema else hosted_tool(name).parameters}
