"""A response that was recorded as the stream it came in, joined into the body that it stands for."""

from typing import Any

from evalkit.records import Json
from evalkit.wire.content import parsed, text_of

_CUT_SHORT = {"error": {"message": "the recorded stream stops before the response ends"}}
_RESPONSE_ENDS = ("response.completed", "response.incomplete", "response.failed")


def joined(stream: Any) -> Json | None:
    """From server-sent events as text, or a list of chunks. None for anything else.

    A stream that broke off gives an error's body, since half an answer is not the agent's doing.
    """
    events = _events(stream)
    if not all(isinstance(event, dict) for event in events):
        return None
    kinds = {str(event.get("type")) for event in events}
    if failed := next((it for it in events if it.get("error") or it.get("type") == "error"), None):
        return {"error": failed.get("error") or failed}
    if any("choices" in event for event in events):
        return _chat(events)
    if "message_start" in kinds:
        return _anthropic(events) if "message_stop" in kinds else _CUT_SHORT
    if any(kind.startswith("response.") for kind in kinds):
        return next((it["response"] for it in events if it.get("type") in _RESPONSE_ENDS), _CUT_SHORT)
    return None


def _events(stream: Any) -> list[Any]:
    events: list[Any] = []
    for chunk in stream if isinstance(stream, list) else [stream]:
        if isinstance(chunk := parsed(chunk), str):
            data = (line[5:].strip() for line in chunk.split("\n") if line.startswith("data:"))
            events += [parsed(text) for text in data if text not in ("", "[DONE]")]
        else:
            events.append(chunk)
    return events


def _chat(chunks: list[Json]) -> Json:
    choices = [choice for chunk in chunks for choice in chunk.get("choices") or () if not choice.get("index")]
    if not any(choice.get("finish_reason") for choice in choices):
        return _CUT_SHORT
    deltas = [choice.get("delta") or {} for choice in choices]
    message: Json = {key: "".join(text_of(it.get(key)) for it in deltas) for key in ("content", "refusal")}
    pieces = [piece for delta in deltas for piece in delta.get("tool_calls") or ()]
    pieces += [{"function": delta["function_call"]} for delta in deltas if delta.get("function_call")]
    body = {key: chunk[key] for chunk in chunks for key in ("id", "model", "usage") if chunk.get(key)}
    return body | {"choices": [{"message": message | {"tool_calls": _chat_calls(pieces)}}]}


def _chat_calls(pieces: list[Json]) -> list[Json]:
    """A piece continues the call at its index, unless it brings a new id: some servers number all calls 0."""
    calls: list[Json] = []
    by_index: dict[Any, Json] = {}
    for piece in pieces:
        kind, field = ("custom", "input") if piece.get("custom") else ("function", "arguments")
        call, part = by_index.get(piece.get("index")), piece.get(kind) or {}
        if call is None or (piece.get("id") and piece["id"] != call["id"]):
            call = by_index[piece.get("index")] = {"id": piece.get("id"), "type": kind, field: ""}
            calls.append(call)
        call["name"] = call.get("name") or part.get("name")
        if part.get(field):
            call[field] += text_of(part[field])
    return calls


def _anthropic(events: list[Json]) -> Json:
    message: Json = {}
    usage: Json = {}
    blocks: dict[int, Json] = {}
    for event in events:
        match event:
            case {"type": "message_start"}:
                message, usage = event["message"], dict(event["message"].get("usage") or {})
            case {"type": "content_block_start"}:
                blocks[event["index"]] = dict(event["content_block"])
            case {"type": "content_block_delta", "delta": {"text": text}}:
                blocks[event["index"]]["text"] += text
            case {"type": "content_block_delta", "delta": {"partial_json": text}} if text:
                block = blocks[event["index"]]
                block["input"] = (block.get("input") or "") + text
            case {"type": "message_delta", "usage": dict(counts)}:
                usage |= {name: count for name, count in counts.items() if count is not None}
    return message | {"role": "assistant", "content": list(blocks.values()), "usage": usage}
