"""Two views of one conversation. The model's holds every call; the agent's lacks those that were withheld."""

from dataclasses import dataclass, field

from evalkit.records import Call, Json
from evalkit.wire.apis import RESPONSES
from evalkit.wire.dialect import Dialect
from evalkit.wire.responses import ResponseChain


@dataclass
class Patch:
    """How to put back, around a response that the agent was given, what it was not."""

    dialect: Dialect
    hidden: list[Json]
    """Whole steps before it, with their results."""
    output: list[Json]
    """What the model really said."""
    text: str
    calls: list[Call]
    """Every call of the step, in order. Those that were withheld are in `results`."""
    results: list[Json]

    def applied(self, items: list[Json]) -> list[Json]:
        dialect, ids = self.dialect, {call.id for call in self.calls}
        withheld = {key for item in (*self.hidden, *self.results) for key in dialect.call_ids(item)}
        if any(withheld & dialect.call_ids(item) for item in items):  # it was handed them, as history
            return items
        if ids:
            places = [place for place, item in enumerate(items) if ids & dialect.call_ids(item)]
        else:
            places = [place for place, item in enumerate(items) if self._is_my_words(item)][-1:]
        if not places:  # another conversation, or the agent has trimmed this part away
            return items
        start, end = places[0], places[-1] + 1
        while start and self._is_mine(items[start - 1]):
            start -= 1
        span = items[start:end]
        results = {dialect.result_id(item): item for item in (*self.results, *span)}
        others = [item for item in span if not (ids & dialect.call_ids(item) or self._is_mine(item))]
        ordered = [results[call.id] for call in self.calls if call.id in results]
        return [*items[:start], *self.hidden, *self.output, *ordered, *others, *items[end:]]

    def _is_mine(self, item: Json) -> bool:
        """Whether an item with no call is part of `output`. One such as reasoning is known by its id."""
        if item.get("id") and any(item["id"] == own.get("id") for own in self.output):
            return True
        return self._is_my_words(item)

    def _is_my_words(self, item: Json) -> bool:
        words = self.dialect.words(item)
        return words is not None and words in (self.text.strip(), *map(self.dialect.words, self.output))


@dataclass
class Views:
    patches: list[Patch] = field(default_factory=list)
    _issued: list[Call] = field(default_factory=list)
    _chain: ResponseChain = field(default_factory=ResponseChain)
    _items: dict[str, Json] = field(default_factory=dict)
    """What an `item_reference` may stand for."""

    def whole(self, dialect: Dialect, request: Json) -> Json:
        """The request with earlier responses spelt out: the provider's copies are not what the agent saw."""
        if dialect is not RESPONSES:
            return request
        request = self._chain.expand(request) or request
        if not isinstance(request.get("input"), list):
            return request
        items = [
            self._items.get(item["id"], item) if item.get("type") == "item_reference" else item
            for item in dialect.items(request)
        ]
        return dialect.with_items(request, items)

    def items(self, dialect: Dialect, request: Json) -> list[Json]:
        """The agent's view, in which each call that it was given has its id."""
        return dialect.identified(dialect.items(request), self._issued)

    def for_model(self, dialect: Dialect, request: Json) -> Json:
        patches = [patch for patch in self.patches if patch.dialect is dialect]
        if not patches:
            return request
        items = self.items(dialect, request)
        for patch in patches:
            items = patch.applied(items)
        return dialect.with_items(request, items)

    def issue(self, calls: list[Call]) -> None:
        """Note the calls that the agent is about to be given."""
        self._issued += calls

    def remember(self, dialect: Dialect, request: Json, response: Json) -> None:
        """Note the response that the agent is given, which its later requests may name."""
        if dialect is RESPONSES:
            self._chain.remember(request, response)
            self._items |= {item["id"]: item for item in dialect.output(response) if item.get("id")}
