"""A variant inside a user's own OpenAI client. When it cannot steer, the request goes as it was."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, cast

import httpx2

from evalkit.agents.threads import Threads
from evalkit.agents.variants import Plan, Variant
from evalkit.bridge.intercept import Outgoing, discard
from evalkit.bridge.offer import Offer
from evalkit.bridge.streams import unstreamed
from evalkit.models.errors import ProviderError, RejectedError
from evalkit.models.sharing import Answer
from evalkit.records import NO_TOOL, Decision, Json, Setup, Usage
from evalkit.wire.bodies import response_usage

if TYPE_CHECKING:
    from evalkit.models.provider import Provider

log = logging.getLogger("evalkit")
_REJECTED = (400, 422)
"""The provider would not take our rewriting of a request, and may take the plain one."""
_outgoing: ContextVar[Outgoing] = ContextVar("outgoing")


class _ClientProvider:
    """The user's client in the place of a Provider. It makes one attempt, since the SDK does the retrying."""

    local = False

    @property
    def model(self) -> str:
        return str(_outgoing.get().body.get("model"))

    async def post(self, path: str, body: Json) -> Answer:
        outgoing, started = _outgoing.get(), time.time()
        response = outgoing.last = await outgoing.send(outgoing.but(path, body), stream=False)
        if response.status_code in _REJECTED:
            raise RejectedError(f"{path} answered {response.status_code}", response.status_code)
        if not response.is_success:
            raise ProviderError(f"{path} answered {response.status_code}")
        answer = response.json()
        return Answer(answer, response_usage(answer).but(started=started, seconds=time.time() - started))


CLIENT_PROVIDER = cast("Provider", _ClientProvider())


@dataclass
class Gate:
    variant: Variant
    """Built on CLIENT_PROVIDER."""
    setup: Setup
    timeout: float
    report: Callable[[Decision, str], None]
    threads: Threads = field(default_factory=Threads)

    async def respond(self, outgoing: Outgoing) -> httpx2.Response:
        whole = self.threads.whole(outgoing.body)
        if whole is None:
            note = "the gate has not seen the earlier messages that previous_response_id stands for"
            self.report(self._no_decision(note, time.time()), "")
            return await outgoing.send(outgoing.request)
        if self.threads.follows_a_rewrite(outgoing.body):
            outgoing.body, outgoing.request = whole, outgoing.but(outgoing.wire.path, whole)
        token = _outgoing.set(outgoing)
        try:
            plan, user = await self._plan(outgoing, whole)
            try:
                # Words are streamed live; any other pinned step is checked first.
                if plan.pick is None or (plan.pick == NO_TOOL and outgoing.body.get("stream")):
                    return await self._unchecked(outgoing, plan, whole)
                return await self._checked(outgoing, plan, whole)
            finally:
                if plan.decision:
                    self.report(plan.decision, user)
        finally:
            _outgoing.reset(token)

    async def _plan(self, outgoing: Outgoing, whole: Json) -> tuple[Plan, str]:
        """The plan, and the user's message."""
        started, user = time.time(), ""
        try:
            offer = Offer.read(whole, self.setup)
            user = offer.said.user
            async with asyncio.timeout(self.timeout):
                conversation = offer.said.but(setup=offer.setup)
                return await self.variant.plan(outgoing.wire, outgoing.body, conversation), user
        except Exception as error:
            note = f"the router failed: {str(error) or type(error).__name__}"
            log.warning("%s; the request goes as it was", note)
            return Plan(outgoing.body, [], self._no_decision(note, started)), user

    def _no_decision(self, note: str, started: float) -> Decision:
        name = self.variant.router.name if self.variant.router else ""
        usage = Usage(started=started, seconds=time.time() - started)
        return Decision(router=name, note=note, threshold=self.variant.threshold, usage=usage)

    async def _unchecked(self, outgoing: Outgoing, plan: Plan, whole: Json) -> httpx2.Response:
        if (body := self.variant.unchecked(outgoing.wire, plan)) != outgoing.body:
            response = await self._send(outgoing, outgoing.but(outgoing.wire.path, body), whole)
            if response.status_code not in _REJECTED:
                return response
            await discard(response)
            if plan.decision:
                plan.decision.pin = None
        return await self._send(outgoing, outgoing.request, whole)

    async def _checked(self, outgoing: Outgoing, plan: Plan, whole: Json) -> httpx2.Response:
        try:
            reply = await self.variant.carry_out(
                outgoing.wire, plan._replace(request=unstreamed(plan.request))
            )
        except ProviderError as error:
            if outgoing.last is not None and outgoing.last.status_code not in (200, *_REJECTED):
                return outgoing.last  # a rate limit, say, which the SDK retries or raises
            log.warning("%s; the request goes as it was", error)
            return await self._send(outgoing, outgoing.request, whole)
        if "input" in whole and outgoing.last is not None:
            self.threads.remember(whole, reply.response, rewritten=reply.response != outgoing.last.json())
        return outgoing.answered(reply.response)

    async def _send(self, outgoing: Outgoing, request: httpx2.Request, whole: Json) -> httpx2.Response:
        """An answer that streams is the caller's to read, so it cannot be remembered."""
        response = await outgoing.send(request)
        if "input" in whole and response.is_success and response.is_closed:
            with suppress(ValueError):
                self.threads.remember(whole, response.json())
        return response
