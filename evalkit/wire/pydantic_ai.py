"""Pydantic AI's `ModelRequest` and `ModelResponse`, as `all_messages_json` writes them."""

from typing import Any

from evalkit.records import Json
from evalkit.wire.content import (
    HostedCall,
    Instruction,
    Message,
    Part,
    ToolOutput,
    Unknown,
    Unobserved,
    dumped,
    listed,
    make_call,
)

_INSTRUCTIONS = (
    *("system-prompt", "instruction", "instruction-delta", "capability", "compaction"),
    *("retry-prompt", "retry-feedback"),  # about the model's output, when they name no tool
)
_NOTHING_SAID = (
    *("thinking", "instruction-digest", "instruction-baseline"),
    *("model-settings-delta", "tool-availability-delta", "capability-load-delta"),
)


def read_message(message: Json) -> list[Message] | None:
    if message.get("kind") not in ("request", "response") or "parts" not in message:
        return None
    parts = [found for part in listed(message["parts"], "`parts`") for found in _read_part(part)]
    if message["kind"] == "response":
        return [Message("assistant", parts)]
    if message.get("instructions"):
        parts.insert(0, Instruction(dumped(message["instructions"])))
    asks = any(part.get("part_kind") in ("user-prompt", "speech") for part in message["parts"])
    return [Message("user" if asks else "tool", parts)]


def _read_part(part: Json) -> list[Part]:
    kind, content = part.get("part_kind"), part.get("content")
    call_id, name = part.get("tool_call_id"), part.get("tool_name")
    if kind in ("user-prompt", "text"):
        return [_content(item) for item in (content if isinstance(content, list) else [content])]
    if kind == "tool-call":
        return [make_call(call_id, name, part.get("args"))]
    if kind == "builtin-tool-call":
        return [HostedCall(make_call(call_id, name, part.get("args")))]
    if kind in ("tool-return", "builtin-tool-return"):
        failed = part.get("outcome", "success") != "success" or None
        return [ToolOutput(call_id, name, dumped(content), failed, complete=kind == "tool-return")]
    if kind == "retry-prompt" and name:
        return [ToolOutput(call_id, name, content, failed=True)]
    if kind in _INSTRUCTIONS:
        return [Instruction(dumped(content))] if content else []
    if kind == "speech" and part.get("transcript"):
        return [str(part["transcript"])]
    if kind in ("file", "speech"):
        return [Unobserved(kind)]
    return [] if kind in _NOTHING_SAID else [Unknown(f"a part of the kind `{kind}`")]


def _content(item: Any) -> Part:
    if isinstance(item, str):
        return item
    if item.get("kind") == "text-content":
        return str(item.get("content"))
    return "" if item.get("kind") == "cache-point" else Unobserved(str(item.get("kind")))
