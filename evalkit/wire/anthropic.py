"""Anthropic Messages: calls and results are content blocks, and results come in the user's message."""

from evalkit.records import Json
from evalkit.wire.content import (
    HostedCall,
    Instruction,
    Part,
    ToolOutput,
    Unobserved,
    make_call,
    parsed,
    text_of,
)

_DELTA_FIELDS = ("text", "partial_json", "thinking", "signature")


def read_part(kind: str, part: Json) -> list[Part] | None:
    """Text, `tool_use` and thinking blocks are spelt as in other dialects, and `chat` reads them."""
    if kind in ("tool_result", "mcp_tool_result"):
        failed = True if part.get("is_error") else part.get("isError")
        # An empty result is left out.
        return [ToolOutput(part.get("tool_use_id", part.get("id")), None, part.get("content") or "", failed)]
    if kind in ("server_tool_use", "mcp_tool_use"):
        return [HostedCall(make_call(part.get("id"), part.get("name"), part.get("input")))]
    if kind.endswith("_tool_result") and "tool_use_id" in part:
        content = part.get("content")
        failed = isinstance(content, dict) and str(content.get("type")).endswith("_error")
        # The pages that a search found reach the client encrypted.
        return [ToolOutput(part["tool_use_id"], None, content, failed or None, complete=False)]
    if kind in ("search_result", "compaction"):
        return [Instruction(text_of(part.get("content")))]
    if kind == "container_upload":
        return [Unobserved("file")]
    return None


def join_stream(events: list[Json]) -> Json | None:
    """The message that these events add up to; empty when they stop early; None for another dialect's."""
    kinds = {str(event.get("type")) for event in events}
    if "message_start" not in kinds:
        return None
    if "message_stop" not in kinds:
        return {}
    message: Json = {}
    usage: Json = {}
    blocks: dict[int, Json] = {}
    pieces: dict[tuple[int, str], list[str]] = {}
    for event in events:
        match event.get("type"):
            case "message_start":
                message = dict(event["message"])
                usage = dict(message.get("usage") or {})
            case "content_block_start":
                blocks[event["index"]] = dict(event["content_block"])
            case "content_block_delta":
                for field in _DELTA_FIELDS:
                    if event["delta"].get(field):
                        pieces.setdefault((event["index"], field), []).append(event["delta"][field])
            case "message_delta":
                message |= event.get("delta") or {}
                counts = event.get("usage") or {}
                usage |= {name: count for name, count in counts.items() if count is not None}
    for (index, field), texts in pieces.items():
        if field == "partial_json":
            blocks[index]["input"] = parsed("".join(texts))
        else:
            blocks[index][field] = (blocks[index].get(field) or "") + "".join(texts)
    return message | {"role": "assistant", "content": list(blocks.values()), "usage": usage}
