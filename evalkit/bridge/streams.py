"""A finished response, replayed as the server-sent events that would have built it."""

import json
from collections.abc import Iterator

from evalkit.records import Json

BRIDGE_HEADER = "x-evalkit-bridge"
"""Marks every response of the bridge."""
EVENT_STREAM = "text/event-stream"
_EMPTY: dict[str, Json] = {"message": {"content": []}, "function_call": {"arguments": ""}}


def unstreamed(request: Json) -> Json:
    return {name: value for name, value in request.items() if name not in ("stream", "stream_options")}


def replayed(request: Json, response: Json) -> bytes:
    if "choices" in response:
        chunks = _chunks(response, bool((request.get("stream_options") or {}).get("include_usage")))
        return "".join(f"data: {data}\n\n" for data in (*map(json.dumps, chunks), "[DONE]")).encode()
    return "".join(
        f"event: {kind}\ndata: {json.dumps({'type': kind, 'sequence_number': number, **fields})}\n\n"
        for number, (kind, fields) in enumerate(_events(response))
    ).encode()


def _chunks(response: Json, with_usage: bool) -> Iterator[Json]:
    frame = {**response, "object": "chat.completion.chunk", "usage": None}
    for index, choice in enumerate(response["choices"]):
        message = {name: value for name, value in choice["message"].items() if value is not None}
        calls = [{**call, "index": place} for place, call in enumerate(message.pop("tool_calls", []))]
        deltas = [{**message, "role": "assistant"}, *({"tool_calls": [call]} for call in calls)]
        for delta in deltas:
            yield {**frame, "choices": [{"index": index, "delta": delta, "finish_reason": None}]}
        reason = choice.get("finish_reason") or "stop"
        ending = {"index": index, "delta": {}, "finish_reason": reason, "logprobs": choice.get("logprobs")}
        yield {**frame, "choices": [ending]}
    if with_usage:
        yield {**frame, "choices": [], "usage": response.get("usage")}


def _events(response: Json) -> Iterator[tuple[str, Json]]:
    output = [
        {**item, "id": item.get("id") or f"fc_{item.get('call_id', place)}"}
        for place, item in enumerate(response.get("output") or [])
    ]
    opening: Json = {"response": {**response, "status": "in_progress", "output": [], "usage": None}}
    yield "response.created", opening
    yield "response.in_progress", opening
    for place, item in enumerate(output):
        emptied = _EMPTY.get(item["type"], {})
        yield "response.output_item.added", {"output_index": place, "item": {**item, **emptied}}
        for kind, fields in _inside(item):
            yield f"response.{kind}", {"item_id": item["id"], "output_index": place, **fields}
        yield "response.output_item.done", {"output_index": place, "item": item}
    status = "incomplete" if response.get("status") == "incomplete" else "completed"
    yield f"response.{status}", {"response": {**response, "output": output}}


def _inside(item: Json) -> Iterator[tuple[str, Json]]:
    if item["type"] == "function_call":
        yield "function_call_arguments.delta", {"delta": item["arguments"]}
        yield "function_call_arguments.done", {"arguments": item["arguments"], "name": item["name"]}
    for index, part in enumerate(item["content"] if item["type"] == "message" else []):
        field = "refusal" if part["type"] == "refusal" else "text"
        where = {"content_index": index, "logprobs": []}
        yield "content_part.added", {"content_index": index, "part": {**part, field: ""}}
        yield f"{part['type']}.delta", {**where, "delta": part[field]}
        yield f"{part['type']}.done", {**where, field: part[field]}
        yield "content_part.done", {"content_index": index, "part": part}
