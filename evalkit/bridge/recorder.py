"""Fills in a turn from what passes through the bridge, and keeps the agent's own clock."""

import ast
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from evalkit.bridge.offer import Offer
from evalkit.bridge.views import call_ids, result_id
from evalkit.records import Call, Json, Narrowing, Step, Turn
from evalkit.wire import read_result
from evalkit.wire.content import text_of

_FRAMEWORK_ERROR = re.compile(r"\AAn error occurred while (running|parsing)|Fix the errors and try again\.\Z")
"""How the OpenAI Agents SDK and Pydantic AI tell the model that a tool failed."""


class Recorder:
    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.registered = turn.setup
        """The suite's setup. While a request is served, the turn holds that request's."""
        self.last_words: str | None = None
        self._offers: list[Offer] = []
        self._running: dict[str, tuple[Call, float, float, int]] = {}
        self._seen: set[str] = set()
        self._aside: tuple[Step, Offer] | None = None
        self._aside_seconds = 0.0
        self._spent = 0.0
        self._since: float | None = time.perf_counter()

    @property
    def own_seconds(self) -> float:
        """The time that the agent has had, without its waits for the bridge."""
        return self._spent + (0 if self._since is None else time.perf_counter() - self._since)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._spent, self._since = self.own_seconds, None
        try:
            yield
        finally:
            self._since = time.perf_counter()

    def knows(self, ids: set[str]) -> bool:
        return not self._seen.isdisjoint(ids)

    def read_results(self, items: list[Json]) -> bool:
        """Give the calls that the agent ran their results. True when the request continues a known step."""
        for item in items:
            if running := self._running.pop(result_id(item) or "", None):
                call, started, clock, together = running
                text = _as_json(text_of(item.get("output", item.get("content"))))
                result = read_result(text, bool(_FRAMEWORK_ERROR.search(text)))
                call.result = result.but(started=started, seconds=(self.own_seconds - clock) / together)
        return any(self.knows(call_ids(item)) for item in items)

    def add(self, step: Step, offer: Offer) -> None:
        """A framework's own calls are left out; what an output tool was given is what the model said."""
        self._seen.update(call.id for call in step.calls)
        text = next((call.raw_arguments for call in step.calls if call.name in offer.outputs), None)
        calls = [call for call in step.calls if call.name not in offer.framework]
        self.turn.steps.append(step.but(calls=calls, text=text or step.text))
        self._offers.append(offer)
        self.last_words = text or (None if step.calls else step.text)
        running = [call for call in calls if call.result is None]
        self._running |= {call.id: (call, time.time(), self.own_seconds, len(running)) for call in running}

    def add_aside(self, step: Step, offer: Offer) -> None:
        """A request that is not about the suite's tools, such as a guardrail's. Only its time counts."""
        self._aside = step, offer
        if not self.turn.steps:
            self.last_words = step.text
        self._aside_seconds += step.usage.seconds if step.usage else 0

    def close(self) -> None:
        turn = self.turn
        if self._aside and not turn.steps:  # the agent never offered a tool of the suite
            self.add(*self._aside)
            self._aside_seconds -= sum(usage.seconds for usage in turn.usages)
        in_tools = sum(call.result.seconds for call in turn.calls if call.result)
        turn.seconds = max(self.own_seconds - in_tools + self._aside_seconds, 0)
        if not self._offers:
            turn.setup = self.registered
            return
        seen = {tool.name: tool for offer in self._offers for tool in offer.setup.tools or []}
        lacking = [tool for tool in self.registered.tools or [] if tool.name not in seen]
        turn.setup = self.registered.but(system_prompt=self._prompt(), tools=[*seen.values(), *lacking])
        for step, offer in zip(turn.steps, self._offers, strict=True):
            if len(kept := list(offer.setup.tools_by_name)) < len(seen) + len(lacking):
                step.narrowings.insert(0, Narrowing(by="the agent", cause="not_offered", kept=kept))

    def _prompt(self) -> str:
        """What the agent put in the user's mouth, such as retrieved text, was also given to the model."""
        typed = [exchange.user for exchange in (*self.turn.history, self.turn)]
        prompts = [offer.setup.system_prompt for offer in self._offers]
        added = [
            exchange.user
            for offer in self._offers
            for exchange in (*offer.said.history, offer.said)
            if exchange.user not in typed
        ]
        return "\n\n".join(dict.fromkeys(filter(None, prompts + added)))


def _as_json(text: str) -> str:
    """Some frameworks send `str(result)`. Only as JSON can a stage tell that it is an error, or empty."""
    if text.startswith(("{'", "[{'", "['")):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return json.dumps(ast.literal_eval(text), ensure_ascii=False)
    return text
