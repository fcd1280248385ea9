"""Two views of one conversation. The model's holds every call; the agent's lacks those that were withheld.

Chat messages and Responses items do not collide, so these functions take either.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

from evalkit.agents.wire import Wire
from evalkit.records import Call, Json, Step
from evalkit.wire.content import text_of

_CALL_ITEMS = ("function_call", "custom_tool_call")


@dataclass
class Patch:
    """How to put back, around a response that the agent was given, what it was not."""

    hidden: list[Json]
    """Whole steps before it, with their results."""
    output: list[Json]
    """What the model really said."""
    text: str
    calls: list[Call]
    """Every call of the step, in order. Those that were withheld are in `results`."""
    results: list[Json]

    def applied(self, items: list[Json]) -> list[Json]:
        ids = {call.id for call in self.calls}
        places = [
            place
            for place, item in enumerate(items)
            if (ids & call_ids(item) if ids else item.get("role") == "assistant" and self._is_mine(item))
        ]
        if not places:  # another conversation, or the agent has trimmed this part away
            return items
        start, end = (places[0], places[-1] + 1) if ids else (places[-1], places[-1] + 1)
        while start and self._is_mine(items[start - 1]):
            start -= 1
        results = {result_id(item): item for item in (*self.results, *items[start:end])}
        others = [item for item in items[start:end] if not (ids & call_ids(item) or self._is_mine(item))]
        ordered = [results[call.id] for call in self.calls if call.id in results]
        return [*items[:start], *self.hidden, *self.output, *ordered, *others, *items[end:]]

    def _is_mine(self, item: Json) -> bool:
        if item.get("type") == "reasoning":
            return any(item.get("id") == own.get("id") for own in self.output)
        words = item.get("role") == "assistant" and not item.get("tool_calls")
        return words and text_of(item.get("content")).strip() == self.text.strip()


@dataclass
class Views:
    patches: list[Patch] = field(default_factory=list)
    _threads: dict[str, list[Json]] = field(default_factory=dict)
    _items: dict[str, Json] = field(default_factory=dict)

    def whole(self, wire: Wire, request: Json) -> Json:
        """The request with earlier responses spelt out: the provider's copies are not what the agent saw."""
        given = request.get(wire.transcript)
        earlier = self._threads.get(request.get("previous_response_id") or "")
        if earlier is None and not isinstance(given, list):
            return request
        items = [
            self._items.get(item["id"], item) if item.get("type") == "item_reference" else item
            for item in wire.items(request)
        ]
        if earlier is not None:
            request = {name: value for name, value in request.items() if name != "previous_response_id"}
        return {**request, wire.transcript: [*(earlier or []), *items]}

    def for_model(self, wire: Wire, request: Json) -> Json:
        items = wire.items(request)
        for patch in self.patches:
            items = patch.applied(items)
        return {**request, wire.transcript: items} if self.patches else request

    def remember(self, wire: Wire, request: Json, response: Json) -> None:
        if "output" in response:
            output = wire.output(response)
            self._threads[str(response.get("id"))] = [*wire.items(request), *output]
            self._items |= {item["id"]: item for item in output if item.get("id")}


def result_id(item: Json) -> str | None:
    """The call that this item is the result of."""
    return item.get("call_id") if "output" in item else item.get("tool_call_id")


def call_ids(item: Json) -> set[str]:
    """The calls that this item makes or answers."""
    made = (call.get("id") for call in item.get("tool_calls") or [])
    return set(filter(None, (item.get("call_id"), item.get("tool_call_id"), *made)))


def result_items(wire: Wire, response: Json, calls: list[Call]) -> list[Json]:
    """The results that these calls have. A custom tool's takes an item of its own type."""
    custom = {item["call_id"] for item in wire.output(response) if item.get("type") == "custom_tool_call"}
    return [
        {**item, "type": "custom_tool_call_output"} if result_id(item) in custom else item
        for item in wire.results(Step(calls=calls))
    ]


def keeping(response: Json, ids: Collection[str]) -> Json:
    """The response with no calls but these. Further choices were not checked, so they go too."""
    if "choices" not in response:
        output = response.get("output") or []
        kept = [item for item in output if item.get("type") not in _CALL_ITEMS or item.get("call_id") in ids]
        return {**response, "output": kept}
    choice = response["choices"][0]
    if calls := choice["message"].get("tool_calls"):
        kept = [call for call in calls if call.get("id") in ids]
        choice = {**choice, "message": {**choice["message"], "tool_calls": kept}}
    return {**response, "choices": [choice]}
