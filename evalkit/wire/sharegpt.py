"""Training data: ShareGPT's `from` and `value`, and calls written as text in Hermes's tags."""

import ast
import re
import warnings
from itertools import pairwise
from typing import Any

from evalkit.records import BadInputError, Call, Json
from evalkit.wire import chat
from evalkit.wire.content import (
    ROLES,
    Message,
    Part,
    ToolOutput,
    Unknown,
    dumped,
    make_call,
    parsed,
    without_reasoning,
)
from evalkit.wire.results import from_repr

_ROLES = ROLES | {
    "gpt": "assistant",
    "function_call": "assistant",
    "tool_call": "assistant",
    **dict.fromkeys(("observation", "tool_response", "function_response", "function-response"), "tool"),
}
_PYTHON_CALL = re.compile(r"\[[\w ./-]+\(")
_NAME = re.compile(r"""["']name["']\s*:\s*["']([^"']+)""")


def uses_tags(messages: list[Json]) -> bool:
    """Whether calls are written as text by design. Elsewhere such text is a call that was never made."""
    if messages and "from" in messages[-1]:
        return True
    for message in messages:
        if message.get("tool_calls"):
            return False
        content = message.get("content")
        if isinstance(content, str) and content.startswith("<tool_response>"):
            return True
    return False


def read_messages(messages: list[Json]) -> list[Message]:
    found = [_read_message(message) for message in messages]
    for asked, answer in pairwise(found):
        calls = sum(isinstance(part, Call) for part in asked.parts)
        if calls > 1 and answer.role == "tool" and len(answer.parts) == 1:
            answer.parts[:] = _one_for_each_call(answer.parts[0], calls)
    return found


def _one_for_each_call(output: Part, calls: int) -> list[Part]:
    """Calls that were made together may share one observation: a list, or a JSON value on each line."""
    if not isinstance(output, ToolOutput) or not isinstance(output.content, str):
        return [output]
    items = _data(output.content)
    if isinstance(items, str):
        items = [parsed(line) for line in items.splitlines() if line.strip()]
        if not all(isinstance(item, dict | list) for item in items):
            return [output]
    if not isinstance(items, list) or len(items) != calls:
        return [output]
    return [_output(dumped(item)) for item in items]


def listed_tools(messages: list[Message]) -> list[Json] | None:
    """The definitions between `<tools>` tags in the system prompt: a list, or one on each line."""
    if not messages or messages[0].role != "system":
        return None
    prompt = "".join(part for part in messages[0].parts if isinstance(part, str))
    for block in _tagged(prompt, "tools")[1]:  # the prompt may first name the tags with nothing between them
        whole = _data(block)
        tools = whole if isinstance(whole, list) else [_data(line) for line in block.splitlines() if line]
        if tools and all(isinstance(tool, dict) for tool in tools):
            return tools
    return None


def _read_message(message: Json) -> Message:
    speaker = message.get("from", message.get("role"))
    role, text = _ROLES.get(str(speaker).lower()), message.get("value", message.get("content"))
    if role is None:
        raise BadInputError(f"a message is from {speaker!r}, which is not a known role")
    if not isinstance(text, str) or message.get("tool_calls"):
        return chat.read_message({**message, "role": role, "content": text, "from": None, "value": None})
    parts: list[Part]
    if speaker in ("function_call", "tool_call"):
        words, blocks = _tagged(without_reasoning(text), "tool_call")
        parts = [call for block in blocks or [words] for call in _calls(block)]
    elif role == "assistant":
        words, blocks = _tagged(without_reasoning(text), "tool_call")
        parts = _python_calls(words) or [words]
        parts += [call for block in blocks for call in _calls(block)]
        if "<functioncall>" in words or "<function=" in words:
            parts = [Unknown("a call written in `<function...>` tags")]
    elif text.lstrip().startswith("<tool_response>"):
        role, parts = "tool", [_output(block) for block in _tagged(text, "tool_response")[1]]
    elif role == "tool":
        parts = [ToolOutput(None, None, text)]
    else:
        parts = [text]
    return Message(role, parts)


def _tagged(text: str, tag: str) -> tuple[str, list[str]]:
    """The text outside these tags, and what each pair holds. The last may be left open."""
    outside, *rest = text.split(f"<{tag}>")
    pairs = [piece.partition(f"</{tag}>") for piece in rest]
    outside += "".join(after for _, _, after in pairs)
    return outside.strip(), [inside.strip() for inside, _, _ in pairs]


def _data(text: str) -> Any:
    data = parsed(text)
    return from_repr(text) if data is text else data


def _calls(text: str) -> list[Call]:
    data = _data(text)
    items = data if isinstance(data, list) else [data]
    if all(isinstance(item, dict) for item in items):
        return [chat.read_call(item) for item in items]
    named = _NAME.search(text)  # it does not parse, so its arguments are malformed
    return [make_call("", named and named[1], text)]


def _python_calls(text: str) -> list[Part]:
    """Calls written as `[name(key=value), ...]`. The text is parsed and never evaluated."""
    if not (text.startswith("[") and text.endswith(")]")):
        return []
    calls: list[Part] = []
    try:
        with warnings.catch_warnings(action="ignore"):  # about unknown escapes
            listing = ast.parse(text, mode="eval").body
        for node in listing.elts if isinstance(listing, ast.List) else [listing]:
            if not isinstance(node, ast.Call) or node.args:
                raise ValueError("not a call with named arguments")
            arguments = {keyword.arg: ast.literal_eval(keyword.value) for keyword in node.keywords}
            calls.append(make_call("", ast.unparse(node.func), arguments))
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return [text, Unknown("a list of calls that is not valid Python")] if _PYTHON_CALL.match(text) else []
    return calls


def _output(text: str) -> ToolOutput:
    data = _data(text)
    if isinstance(data, dict) and "content" in data and data.keys() <= {"name", "content", "tool_call_id"}:
        return ToolOutput(None, data.get("name"), data["content"])
    if isinstance(data, dict) and data.keys() == {"name", "results"}:  # ToolACE
        return ToolOutput(None, data["name"], data["results"])
    return ToolOutput(None, None, text)
