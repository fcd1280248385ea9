"""A variant inside a user's own client. When it cannot steer, the request goes as it was."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace

import httpx2

from evalkit._util.secrets import redact
from evalkit._util.text import one_line
from evalkit.agents.variants import Plan, Variant
from evalkit.bridge.environment import BRIDGE_HEADER
from evalkit.bridge.request_tools import RequestTools
from evalkit.models.choice import public_url
from evalkit.models.errors import ProviderError, RejectedError
from evalkit.models.sharing import Answer
from evalkit.production.transport import Outgoing, discard
from evalkit.records import NO_TOOL, Conversation, Decision, Json, Setup, Usage
from evalkit.wire.apis import RESPONSES
from evalkit.wire.bodies import response_usage
from evalkit.wire.responses import ResponseChain

log = logging.getLogger("evalkit")
_REJECTED = (400, 404, 422)
"""The provider would not take our rewriting of a request, and may take the plain one. OpenRouter says 404."""
_outgoing: ContextVar[Outgoing | None] = ContextVar("outgoing", default=None)
"""The request being gated. Routers and pinning serve many at once, through one provider."""


class _AnsweredByBridge(Exception):
    """The agent is being evaluated, and the bridge may have withheld the pinned call.

    Pinning harder would have the model write that call as text, and so carry it past the guard.
    """


class ClientProvider:
    """The `Provider` behind a user's client. It asks the model that the request being gated names.

    It makes one attempt, since the SDK does the retrying.
    """

    local = False

    def __init__(self, base_url: str) -> None:
        self.endpoint = public_url(base_url)

    @property
    def model(self) -> str:
        outgoing = _outgoing.get()
        return str(outgoing.body.get("model")) if outgoing else ""

    async def post(self, path: str, body: Json) -> Answer:
        outgoing, started = _outgoing.get(), time.time()
        if outgoing is None:  # a router that prepares itself tries again at its first decision
            raise ProviderError("the model is not known before the first request")
        response = await outgoing.sender(outgoing.but(path, body), stream=False)
        outgoing.last = response
        if response.status_code in _REJECTED:
            said = one_line(redact(response.text), 300)  # a router reads which parameter was refused
            raise RejectedError(f"{path} answered {response.status_code}: {said}", response.status_code)
        if not response.is_success:
            raise ProviderError(f"{path} answered {response.status_code}")
        if BRIDGE_HEADER in response.headers and body.get("tools"):  # a router's request has none
            raise _AnsweredByBridge
        answer = response.json()
        return Answer(answer, response_usage(answer).but(started=started, seconds=time.time() - started))


@dataclass
class Gate:
    """Steers each request that the gated client hands it."""

    variant: Variant
    """Built on a `ClientProvider`."""
    setup: Setup
    timeout: float
    """The seconds that the router may take."""
    report: Callable[[Decision, str], None]
    """Called with each decision and the user's message."""
    chain: ResponseChain = field(default_factory=ResponseChain)
    _planning: set[asyncio.Task[Plan]] = field(default_factory=set)

    async def respond(self, outgoing: Outgoing) -> httpx2.Response:
        whole = self.chain.expand(outgoing.body)
        if whole is None:
            note = "the gate has not seen the earlier messages that previous_response_id stands for"
            self.report(self._no_decision(note, time.time()), "")
            return await outgoing.send(outgoing.request)
        if self.chain.follows_a_rewrite(outgoing.body):
            outgoing.body, outgoing.request = whole, outgoing.but(outgoing.dialect.path, whole)
        token = _outgoing.set(outgoing)
        try:
            plan, user = await self._plan(outgoing, whole)
            try:
                # Words are streamed live; any other pinned step is checked first.
                if plan.pick is None or (plan.pick == NO_TOOL and outgoing.body.get("stream")):
                    return await self._unchecked(outgoing, plan)
                return await self._checked(outgoing, plan)
            finally:
                if plan.decision:
                    self.report(plan.decision, user)
        finally:
            _outgoing.reset(token)

    async def _plan(self, outgoing: Outgoing, whole: Json) -> tuple[Plan, str]:
        """The plan, and the user's message."""
        started, user = time.time(), ""
        try:
            tools = RequestTools.read(whole, self.setup)
            user = tools.conversation.user
            planning = asyncio.create_task(self._route(outgoing, tools.conversation.but(setup=tools.setup)))
            self._planning.add(planning)
            planning.add_done_callback(self._forget)
            # A late router still finishes, since its first decision may be the one that calibrates it.
            return await asyncio.wait_for(asyncio.shield(planning), self.timeout), user
        except Exception as error:
            note = f"the router failed: {str(error) or type(error).__name__}"
            log.warning("%s; the request goes as it was", note)
            return Plan(outgoing.body, [], self._no_decision(note, started)), user

    async def _route(self, outgoing: Outgoing, conversation: Conversation) -> Plan:
        _outgoing.set(replace(outgoing))  # a late answer to the router must not pass for the chat model's
        return await self.variant.plan(outgoing.dialect, outgoing.body, conversation)

    def _forget(self, planning: asyncio.Task[Plan]) -> None:
        self._planning.discard(planning)
        if not planning.cancelled():
            planning.exception()  # or asyncio would log one that came too late to be read

    def _no_decision(self, note: str, started: float) -> Decision:
        name = self.variant.router.name if self.variant.router else ""
        usage = Usage(started=started, seconds=time.time() - started)
        return Decision(router=name, note=note, threshold=self.variant.threshold, usage=usage)

    async def _unchecked(self, outgoing: Outgoing, plan: Plan) -> httpx2.Response:
        if (body := self.variant.unchecked(outgoing.dialect, plan)) != outgoing.body:
            try:
                response = await self._send(outgoing, outgoing.but(outgoing.dialect.path, body))
                if response.is_success:
                    return response
                await discard(response)
                cause = f"the provider answered {response.status_code}"
            except httpx2.TransportError as error:
                cause = repr(error)
            log.warning("%s; the request goes as it was", cause)
            if plan.decision:
                plan.decision.pin = None
        return await self._send(outgoing, outgoing.request)

    async def _checked(self, outgoing: Outgoing, plan: Plan) -> httpx2.Response:
        try:
            reply = await self.variant.carry_out(
                outgoing.dialect, plan._replace(request=outgoing.dialect.unstreamed(plan.request))
            )
        except _AnsweredByBridge:
            assert outgoing.last is not None
            return outgoing.answered(outgoing.last.json())
        except Exception as error:  # whatever the cause, the caller's own request may still succeed
            log.warning("%s; the request goes as it was", str(error) or type(error).__name__)
            return await self._send(outgoing, outgoing.request)
        if outgoing.dialect is RESPONSES and outgoing.last is not None:
            self.chain.remember(
                outgoing.body, reply.response, rewritten=reply.response != outgoing.last.json()
            )
        return outgoing.answered(reply.response)

    async def _send(self, outgoing: Outgoing, request: httpx2.Request) -> httpx2.Response:
        """An answer that streams is the caller's to read, so it cannot be remembered."""
        response = await outgoing.send(request)
        if outgoing.dialect is RESPONSES and response.is_success and response.is_closed:
            with suppress(ValueError):
                self.chain.remember(outgoing.body, response.json())
        return response
