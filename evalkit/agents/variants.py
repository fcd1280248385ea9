"""A variant rewrites the model request: shortlist the tools, ask the router, pin or leave the pick.

It knows only the conversation so far, so the same object serves the built-in loop, the bridge to a user's
agent, and a client in production.
"""

from typing import TYPE_CHECKING

from evalkit.agents.asking import Reply, ask
from evalkit.agents.pinning import Pinner
from evalkit.agents.wire import Wire, tool_name
from evalkit.records import Conversation, Json, Tool
from evalkit.routing import Narrower, Router

if TYPE_CHECKING:
    from evalkit.models.provider import Provider


class Variant:
    def __init__(
        self,
        provider: "Provider",
        narrower: Narrower,
        router: Router | None = None,
        threshold: float | None = None,
        *,
        narrowed: bool = False,
    ) -> None:
        """With no router the chat model picks; with no threshold the router's every pick holds."""
        self.provider = provider
        self.narrower = narrower
        self.router = router
        self.threshold = threshold
        self._narrowed = narrowed
        self._pinner = Pinner(provider)

    async def respond(self, wire: Wire, request: Json, conversation: Conversation) -> Reply:
        narrowings = await self.narrower.narrow(conversation)
        tools = self.narrower.tools(conversation, narrowings)
        if narrowings:
            request = _offering(wire, request, conversation, tools)
        reply = await self._routed(wire, request, conversation, tools)
        reply.step.narrowings = narrowings
        return reply

    async def _routed(
        self, wire: Wire, request: Json, conversation: Conversation, tools: list[Tool]
    ) -> Reply:
        already_chosen = request.get("tool_choice") not in (None, "auto", "required")
        if self.router is None or not tools or already_chosen:
            return await ask(self.provider, wire, request)
        decision = await self.router.decide(conversation, tools)
        decision.threshold = self.threshold
        if decision.choice is None or (decision.confidence or 0) < (self.threshold or 0):
            reply = await ask(self.provider, wire, request)
        else:
            ours = {tool.name for tool in tools}
            if self._narrowed:
                request = wire.without(request, ours - {decision.choice})
            reply, decision.pin = await self._pinner.ask(wire, request, decision.choice, ours)
        reply.step.decision = decision
        return reply


def _offering(wire: Wire, request: Json, conversation: Conversation, tools: list[Tool]) -> Json:
    """The request with these tools, as it defined them, and with any that are not the suite's."""
    sent = {tool_name(definition): definition for definition in request.get("tools") or []}
    foreign = [
        definition for name, definition in sent.items() if name not in conversation.setup.tools_by_name
    ]
    return wire.offering(request, [sent.get(tool.name) or wire.definition(tool) for tool in tools] + foreign)
