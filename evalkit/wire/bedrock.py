"""Amazon Bedrock's Converse API. A content block is named by its one key."""

from evalkit.records import Json
from evalkit.wire.content import Instruction, Part, ToolOutput, Unobserved, make_call, text_of

_ATTACHMENTS = ("image", "document", "video", "audio")


def read_part(kind: str, part: Json) -> list[Part] | None:
    """A text block is spelt as Gemini's is, and read there."""
    if kind:
        return None
    if call := part.get("toolUse"):
        return [make_call(call.get("toolUseId"), call.get("name"), call.get("input"))]
    if result := part.get("toolResult"):
        failed = result.get("status") == "error" or None
        return [ToolOutput(result.get("toolUseId"), None, result.get("content"), failed)]
    if "reasoningContent" in part or "cachePoint" in part:
        return []
    if "citationsContent" in part:
        return [text_of(part["citationsContent"].get("content"))]
    if "searchResult" in part:
        return [Instruction(text_of(part["searchResult"].get("content")))]
    if "guardContent" in part:
        words = part["guardContent"].get("text")
        return [text_of(words.get("text"))] if words else [Unobserved("image")]
    return [Unobserved(key) for key in _ATTACHMENTS if key in part] or None


def response_messages(response: Json) -> list[Json] | None:
    output = response.get("output")
    if isinstance(output, dict) and isinstance(output.get("message"), dict):
        return [{**output["message"], "role": "assistant"}]
    return None


def join_stream(events: list[Json]) -> Json | None:
    """The body that these events add up to; empty when they stop early; None for another dialect's."""
    if not any("messageStart" in event for event in events):
        return None
    if not any("messageStop" in event for event in events):
        return {}
    calls: dict[int, Json] = {}
    pieces: dict[int, list[str]] = {}
    usage = None
    for event in events:
        if start := event.get("contentBlockStart"):
            calls[start["contentBlockIndex"]] = start["start"].get("toolUse")
            pieces.setdefault(start["contentBlockIndex"], [])
        elif change := event.get("contentBlockDelta"):
            text = change["delta"].get("text") or change["delta"].get("toolUse", {}).get("input")
            pieces.setdefault(change["contentBlockIndex"], []).append(text or "")
        elif "metadata" in event:
            usage = event["metadata"].get("usage")
    blocks: list[Json] = []
    for index, texts in pieces.items():
        if calls.get(index):
            blocks.append({"toolUse": calls[index] | {"input": "".join(texts)}})
        else:
            blocks.append({"text": "".join(texts)})
    return {"output": {"message": {"content": blocks}}, "usage": usage}


def declared_tools(entry: Json) -> list[Json] | None:
    """The tool in one entry of `toolConfig.tools`; None for another dialect's entry."""
    if "cachePoint" in entry:
        return []
    spec = entry.get("toolSpec", entry)
    schema = spec.get("inputSchema")
    if isinstance(schema, dict) and schema.keys() == {"json"}:
        return [{**spec, "inputSchema": schema["json"]}]
    return [spec] if "toolSpec" in entry else None
