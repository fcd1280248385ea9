"""One turn's side of the bridge: each request goes through the variant, and each call past the guard."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass

from evalkit.agents.asking import Reply, ask, restated
from evalkit.agents.guard import refusal
from evalkit.agents.variants import Variant
from evalkit.agents.wire import Wire, forced_tool
from evalkit.bridge.offer import Offer
from evalkit.bridge.recorder import Recorder
from evalkit.bridge.streams import unstreamed
from evalkit.bridge.views import Patch, Views, call_ids, keeping, result_items
from evalkit.records import Call, Json, Result, Step

ASIDES = 10
"""For each step that a turn may take, this many requests that are no step."""


class StepLimitError(Exception):
    pass


@dataclass(frozen=True)
class Terms:
    """What holds for every turn of an arm."""

    variant: Variant
    max_steps: int
    timeout: float
    model: str | None = None
    """In place of the agent's own choice."""
    temperature: float | None = None
    output_tools: Collection[str] = ()


class Relay:
    def __init__(
        self, terms: Terms, recorder: Recorder, canned: Callable[[str], Result | None], add_history: bool
    ) -> None:
        """`add_history` is for an agent that has no way to be handed the case's earlier messages."""
        self._terms, self._recorder, self._turn = terms, recorder, recorder.turn
        self._canned = canned
        self._add_history = add_history
        self._views = Views()
        self._asides = 0

    async def answer(self, wire: Wire, request: Json) -> Json:
        """The model's first response that the agent may see. Steps that are withheld whole come before it."""
        request = self._views.whole(wire, unstreamed(request))
        request.pop("background", None)
        offer = Offer.read(request, self._recorder.registered, self._terms.output_tools)
        continues = self._recorder.read_results(wire.items(request))
        steered = not self._recorder.registered.tools_by_name.keys().isdisjoint(offer.setup.tools_by_name)
        sent = self._for_model(wire, request, steered or continues)
        hidden: list[Json] = []
        while True:
            response, step = await self._step(wire, sent, offer, steered, continues or bool(hidden))
            shown = [call.id for call in step.calls if call.result is None]
            output, results = wire.output(response), result_items(wire, response, step.calls)
            if shown or not step.calls:
                break
            hidden += [*output, *results]
            sent = {**sent, wire.transcript: [*wire.items(sent), *output, *results]}
            if forced_tool(sent) or (sent.get("tool_choice") == "required" and not offer.outputs):
                del sent["tool_choice"]  # it asked for one call, and that has been made
        if hidden or results:
            self._views.patches.append(Patch(hidden, output, step.text, step.calls, results))
        response = keeping(response, shown) if offer.setup.tools else response
        self._views.remember(wire, request, response)
        return response

    def _for_model(self, wire: Wire, request: Json, is_step: bool) -> Json:
        terms, sent = self._terms, dict(self._views.for_model(wire, request))
        sent["model"] = terms.model or sent.get("model") or terms.variant.provider.model
        if is_step and terms.temperature is not None:
            sent["temperature"] = terms.temperature
        if is_step and self._add_history and self._turn.history:
            items = wire.items(sent)
            place = next((n for n, item in enumerate(items) if item.get("role") == "user"), len(items))
            earlier = [item for exchange in self._turn.history for item in wire.messages(exchange)]
            sent[wire.transcript] = [*items[:place], *earlier, *items[place:]]
        return sent

    async def _step(self, wire: Wire, request: Json, offer: Offer, steered: bool, continues: bool) -> Reply:
        terms, turn = self._terms, self._turn
        if (steered or continues) and len(turn.steps) >= terms.max_steps:
            raise StepLimitError(f"no reply after {terms.max_steps} steps")
        if self._asides >= ASIDES * terms.max_steps:
            raise StepLimitError(f"{self._asides} requests that offered none of the suite's tools")
        turn.setup = offer.setup
        if steered:
            response, step = await terms.variant.respond(wire, request, turn)
        else:
            response, step = await ask(terms.variant.provider, wire, request)
        ids = {call.id for call in step.calls}
        if self._recorder.knows(ids) or any(ids & call_ids(item) for item in wire.items(request)):
            response, step = restated(wire, request, response, step)  # some servers count from 0 each time
        for call in step.calls:
            if call.name not in offer.framework and (result := self._withheld(call, step)):
                call.result = result.but(started=time.time())
        if steered or continues or any(call.result for call in step.calls):
            self._recorder.add(step, offer)
        else:
            self._asides += 1
            self._recorder.add_aside(step, offer)
        return Reply(response, step)

    def _withheld(self, call: Call, step: Step) -> Result | None:
        """What the model is told in place of the agent's running the call. An unlisted tool never runs."""
        narrower = self._terms.variant.narrower
        return narrower.answer(self._turn, call) or refusal(call, step, self._turn) or self._canned(call.name)
