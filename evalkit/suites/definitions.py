"""Tool definitions in a file: OpenAI, Anthropic or MCP, or a plain mapping of names to descriptions."""

from pathlib import Path

from evalkit.formats import read_tool
from evalkit.records import BadInputError, Tool
from evalkit.suites.files import Node, Report, read_file, settle

_WORDS = {"name": {"type": "string"}, "description": {"type": "string"}}
_DEFINITION = {"properties": {**_WORDS, "function": {"properties": _WORDS}}}


def read_definitions(path: Path, report: Report) -> list[Tool]:
    node = read_file(path, report)
    if node is None:
        return []
    for wrapper in ("result", "tools"):  # an MCP tools/list answer, or a request body
        if isinstance(node.at(wrapper).value, dict | list):
            node = node.at(wrapper)
    if _is_catalogue(node.value):
        return [Tool(name=name, description=str(text), origin=path.name) for name, text in node.value.items()]
    tools = read_tools([node] if isinstance(node.value, dict) else node.items(), report)
    if not tools and not report.errors:
        report.error(node, "holds no tool definitions")
    return tools


def read_tools(nodes: list[Node], report: Report) -> list[Tool]:
    tools: dict[str, Tool] = {}
    for node in nodes:
        try:
            tool = read_tool(settle(node.value, _DEFINITION), "")
        except BadInputError as error:
            report.error(node, str(error))
            continue
        if tool.name in tools:
            report.error(node, f"the tool {tool.name!r} is defined twice")
        properties, required = tool.parameters.get("properties") or {}, tool.parameters.get("required") or []
        if not isinstance(properties, dict) or not isinstance(required, list):
            report.error(
                node, f"in the schema of {tool.name}, properties must be a mapping and required a list"
            )
            continue
        tool.origin = node.file.name
        tools[tool.name] = tool
    return list(tools.values())


def _is_catalogue(value: object) -> bool:
    return isinstance(value, dict) and "name" not in value and all(isinstance(v, str) for v in value.values())
