"""The values inside a message: its text, a call's arguments, a tool's result."""

import json
import re
from typing import Any

from evalkit.records import BadInputError, Call, Json

MAX_DEPTH = 64
"""Levels of nesting in a log's tools and cases, which a run folder has to store."""

_TEXT_PARTS = {"text", "input_text", "output_text", "refusal"}
ATTACHMENTS = {
    *("image", "image_url", "input_image", "audio", "input_audio"),
    *("file", "input_file", "document", "blob", "uri"),
}
_PART_KEYS = {  # an object with any other key is a tool's own data
    *("type", "text", "content", "refusal", "annotations", "citations", "logprobs", "cache_control"),
    *("source", "data", "image_url", "file_id", "file_data", "detail", "mimeType", "_meta", "meta"),
}
_THINK_START = re.compile(r"\s*<(think|thinking)>")
_THINK_END = re.compile(r"(?<!`)</(think|thinking)>")


def parsed(value: Any) -> Any:
    """JSON text as data; any other value as it is."""
    if isinstance(value, str):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def dumped(value: Any) -> str:
    """Data as JSON text; text as it is."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def listed(value: Any, what: str) -> list[Json]:
    """A list of JSON objects, where a missing list is an empty one."""
    if value is None:
        return []
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        raise BadInputError(f"{what} must be a list of objects")
    return value


def check_depth(value: Any, what: str) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = (it.values() if isinstance(it, dict) else it for it in level if isinstance(it, dict | list))
        level = [item for holder in holders for item in holder]
        if not level:
            return
    raise BadInputError(f"{what} is nested more than {MAX_DEPTH} levels deep")


def part_text(part: Any) -> str | None:
    """The words of one content part; None for a part of another kind, such as a call or reasoning."""
    if not isinstance(part, dict):
        return None
    kind = str(part.get("type") or ("text" if part.keys() == {"text"} else ""))
    if kind in _TEXT_PARTS:
        words = part.get("text", part.get("refusal", part.get("content")))
        return words if isinstance(words, str) else None
    return f"[{kind}]" if kind in ATTACHMENTS else None


def typed_part(part: Any) -> Any:
    """A Gemini or Bedrock content part, which has no `type`, as Anthropic would write it."""
    if not isinstance(part, dict) or "type" in part:
        return part
    if call := part.get("function_call") or part.get("functionCall") or part.get("toolUse"):
        return {**call, "type": "tool_use", "id": call.get("id", call.get("toolUseId"))}
    if result := part.get("function_response") or part.get("functionResponse") or part.get("toolResult"):
        return {**result, "type": "tool_result", "id": result.get("id", result.get("toolUseId"))}
    return {"type": "text", "text": part["text"]} if "text" in part and not part.get("thought") else part


def text_of(content: Any) -> str:
    """Content as text: a list of content parts gives their words, and other data gives its JSON."""
    if content is None or isinstance(content, str):
        return content or ""
    parts = content if isinstance(content, list) else [content]
    words = [
        part_text(part) if isinstance(part, dict) and part.keys() <= _PART_KEYS else None for part in parts
    ]
    return "\n".join(filter(None, words)) if words and None not in words else dumped(content)


def without_reasoning(text: str) -> str:
    """A reply without the `<think>` block that opens it. A chat template may have written the opening tag."""
    if "think" not in text:
        return text
    opened = _THINK_START.match(text)
    closed = _THINK_END.search(text)
    if closed and (opened or f"<{closed[1]}>" not in text[: closed.start()]):
        return without_reasoning(text[closed.end() :].lstrip())
    return "" if opened else text


def read_call(item: Json) -> Call:
    """A call as any provider spells it. The free text given to a custom tool becomes `{"input": text}`."""
    body = item.get("function") or item.get("custom") or item
    if not isinstance(body, dict):
        raise BadInputError("a tool call's `function` must be an object")
    arguments = body.get("arguments", body.get("input", body.get("args")))
    if item.get("type") in ("custom", "custom_tool_call"):
        arguments = {"input": arguments}
    return Call(
        id=str(item.get("call_id") or item.get("id") or ""),
        name=str(body.get("name") or ""),
        raw_arguments="" if arguments is None else dumped(arguments),
        arguments_recorded=arguments is not None
        or item.get("type") != "tool_call",  # OTel may leave them out
    )
