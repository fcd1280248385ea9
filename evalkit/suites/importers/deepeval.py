"""DeepEval's goldens, as its datasets save them in JSON, JSON Lines or CSV."""

from evalkit.records import Json
from evalkit.suites.files import Node
from evalkit.suites.files.nodes import UnreadableError
from evalkit.suites.files.syntax import parse_json
from evalkit.suites.importers.conversion import Conversion, get, text

_OWN_KEYS = {"expected_tools", "expectedTools", "expected_output", "expectedOutput", "actual_output"}


def recognises(file: Node) -> bool:
    return any(_is_golden(golden) for golden in _goldens(file)[:1])


def _goldens(file: Node) -> list[Node]:
    return file.at("goldens").items() or file.one_or_many()


def _is_golden(node: Node) -> bool:
    if "scenario" in node.keys:
        return "input" not in node.keys
    return isinstance(node.at("input").value, str) and not _OWN_KEYS.isdisjoint(node.keys)


def convert(file: Node, conversion: Conversion) -> None:
    for number, golden in enumerate(_goldens(file), 1):
        if "scenario" in golden.keys:
            conversion.problems.warn(golden, "left out: a conversational golden needs a simulated user")
            continue
        conversion.drop(golden, "expected_output", "context", "retrieval_context")
        case: Json = {"input": {"user_message": text(golden, "input")}}
        tools = _expected_tools(golden, conversion)
        if tools is not None:
            case["expected_tool_calls"] = [_call(tool, conversion) for tool in tools]
        conversion.add(text(golden, "name") or text(golden, "id") or f"golden_{number}", golden, case)


def _expected_tools(golden: Node, conversion: Conversion) -> list[Node] | None:
    """None when the golden says nothing about tools. CSV and JSON Lines hold the list as JSON text."""
    tools = get(golden, "expected_tools")
    if tools.value is None or tools.value == "":
        return None
    if isinstance(tools.value, str):
        try:
            tools = Node(parse_json(tools.value, tools.line), tools.file, tools.line)
        except UnreadableError as error:
            conversion.problems.error(tools, f"expected_tools: {error}")
            return None
    return tools.one_or_many()


def _call(tool: Node, conversion: Conversion) -> Json:
    if get(tool, "output").value is not None:
        conversion.dropped["expected_tools.output"] += 1
    return {"name": get(tool, "name").value, "arguments": get(tool, "input_parameters").value}
