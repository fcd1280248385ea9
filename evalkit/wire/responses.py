"""OpenAI Responses: a conversation is a list of items, and a request may name the response before it."""

import json
import threading
from collections import OrderedDict
from typing import Any, NamedTuple

from evalkit.records import Exchange, Json, Tool
from evalkit.wire import chat
from evalkit.wire.content import (
    AddedTools,
    HostedCall,
    Instruction,
    Message,
    Part,
    ToolOutput,
    Unobserved,
    arguments_to_write,
    dumped,
    first,
    make_call,
    steps_to_write,
)

MAX_CHAIN_SIZE = 50_000_000
"""Characters that a `ResponseChain` keeps."""

_TOOL_LISTS = ("additional_tools", "tool_search_output", "mcp_list_tools", "configuration_update")
_NOTHING_SAID = (
    *("reasoning", "reasoning_deadline", "compaction_trigger", "tool_search_call"),
    *("mcp_approval_request", "mcp_approval_response"),  # an `mcp_call` follows if it was approved
)


def read_message(item: Json) -> list[Message] | None:
    """An item other than a message."""
    kind = item.get("type")
    if not isinstance(kind, str):
        return None
    if kind in ("function_call", "custom_tool_call"):
        return [Message("assistant", [chat.read_call(item)], same_step=True)]
    if kind.endswith("_call_output") or kind in ("program_output", "function_call_result"):
        output = ToolOutput(first(item, "call_id", "callId", "id"), None, first(item, "output", "result"))
        return [Message("tool", [output])]
    if kind in _TOOL_LISTS:
        return [Message("system", [AddedTools(item.get("tools"))])]
    if kind in _NOTHING_SAID:
        return []
    if kind in ("compaction", "item_reference"):
        return [Message("system", [Unobserved("earlier messages")])]
    if kind == "current_time_reminder":
        return [Message("system", [Instruction(dumped(item.get("current_time")))])]
    if kind.endswith("_call") or kind == "program":
        return [Message("assistant", _built_in_call(kind, item), same_step=True)]
    return None


def read_part(kind: str, part: Json) -> list[Part] | None:
    """LangChain keeps a response's items as the parts of one message."""
    found = read_message(part) if kind else None
    return None if found is None else [inner for message in found for inner in message.parts]


def _built_in_call(kind: str, item: Json) -> list[Part]:
    arguments = first(item, "arguments", "action", "operation")
    if arguments is None:
        arguments = {key: item[key] for key in ("queries", "code", "actions") if item.get(key)}
    name = item.get("name") or kind.removesuffix("_call")
    call = make_call(first(item, "call_id", "id"), name, arguments)
    outcome = item.get("error") or first(item, "output", "outputs", "results")
    if outcome is None:
        return [HostedCall(call)]
    return [HostedCall(call), ToolOutput(call.id, name, outcome, True if item.get("error") else None)]


def response_messages(response: Json) -> list[Json] | None:
    output = response.get("output")
    if isinstance(output, list) and all(isinstance(item, dict) for item in output):
        return output
    return None


def join_stream(events: list[Json]) -> Json | None:
    """The response in the last event; empty when the events stop early; None for another dialect's."""
    if not any(str(event.get("type")).startswith("response.") for event in events):
        return None
    for event in events:
        if event.get("type") in ("response.completed", "response.incomplete", "response.failed"):
            return dict(event["response"])
    return {}


def definition(tool: Tool) -> Json:
    """Not strict: this API would otherwise make every optional parameter required."""
    return {"type": "function", **chat.definition(tool)["function"], "strict": False}


def messages(exchange: Exchange) -> list[Json]:
    """The user's message, then each step with the results that were recorded, as input items."""
    items: list[Json] = [{"role": "user", "content": exchange.user}] if exchange.user else []
    for text, calls in steps_to_write(exchange):
        if text or not calls:
            items.append({"role": "assistant", "content": text})
        for key, call in calls.items():
            arguments = arguments_to_write(call)
            items.append({"type": "function_call", "call_id": key, "name": call.name, "arguments": arguments})
        for key, call in calls.items():
            if call.result:
                items.append({"type": "function_call_output", "call_id": key, "output": call.result.text})
    return items


def input_items(request: Json) -> list[Json]:
    given = request.get("input") or []
    return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)


class _Link(NamedTuple):
    previous: str | None
    items: str
    """What one request and its response added, as JSON, so that no caller can change it afterwards."""


class ResponseChain:
    """What each `previous_response_id` stands for. Threads may share one.

    Each item is kept once. Past `MAX_CHAIN_SIZE`, the responses that were used longest ago are forgotten.
    """

    def __init__(self) -> None:
        self._links: OrderedDict[str, _Link] = OrderedDict()
        self._size = 0
        self._lock = threading.Lock()

    def remember(self, request: Json, response: Json) -> None:
        """Keep a response, given the request as its sender wrote it, not as `expand` returned it."""
        response_id = response.get("id")
        if not isinstance(response_id, str) or request.get("store") is False:
            return
        output = [_without_nulls(item) for item in response.get("output") or []]
        link = _Link(request.get("previous_response_id"), json.dumps([*input_items(request), *output]))
        with self._lock:
            self._forget(response_id)
            self._links[response_id] = link
            self._size += len(link.items)
            while self._size > MAX_CHAIN_SIZE:
                self._forget(next(iter(self._links)))

    def expand(self, request: Json) -> Json | None:
        """The request with its earlier items spelt out; None when only the provider has them."""
        previous = request.get("previous_response_id")
        if not previous:
            return request
        earlier: dict[str, str] = {}
        with self._lock:
            while previous:
                if previous not in self._links or previous in earlier:
                    return None
                self._links.move_to_end(previous)
                earlier[previous] = self._links[previous].items
                previous = self._links[previous].previous
        items = [item for text in reversed(earlier.values()) for item in json.loads(text)]
        rest = {key: value for key, value in request.items() if key != "previous_response_id"}
        return {**rest, "input": items + input_items(request)}

    def _forget(self, response_id: str) -> None:
        if link := self._links.pop(response_id, None):
            self._size -= len(link.items)


def _without_nulls(item: Json) -> dict[str, Any]:
    return {key: value for key, value in item.items() if value is not None}
