"""A variant inside a user's own OpenAI client.

It sits where the SDK sends its HTTP request, so parsing, retries, streams and exceptions stay the SDK's own.
"""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

import httpx2
import openai

from evalkit.agents.background import wait_for
from evalkit.agents.bridge.offer import Offer
from evalkit.agents.bridge.streams import EVENT_STREAM, replayed, unstreamed
from evalkit.agents.variants import Plan, Variant
from evalkit.agents.wire import WIRES, Wire
from evalkit.formats.bodies import response_usage
from evalkit.models.errors import ProviderError, RejectedError
from evalkit.models.sharing import Answer
from evalkit.records import NO_TOOL, Decision, Json, Setup, Usage
from evalkit.suites.threads import in_thread

if TYPE_CHECKING:
    from evalkit.models.provider import Provider

Client = TypeVar("Client", openai.OpenAI, openai.AsyncOpenAI)
log = logging.getLogger("evalkit")
_REJECTED = (400, 422)
"""The provider would not take our rewriting of a request, and may take the plain one."""


@dataclass
class _Outgoing:
    """The request that the SDK wants sent. Ours go out with its address, headers and time-outs."""

    request: httpx2.Request
    wire: Wire
    body: Json
    send: Callable[..., Awaitable[httpx2.Response]]
    last: httpx2.Response | None = None

    def but(self, path: str, body: Json) -> httpx2.Request:
        old = self.request
        url = old.url.copy_with(path=old.url.path.removesuffix(self.wire.path) + path)
        headers = [pair for pair in old.headers.raw if pair[0].lower() != b"content-length"]
        return type(old)("POST", url, headers=headers, content=json.dumps(body), extensions=old.extensions)


_outgoing: ContextVar[_Outgoing] = ContextVar("outgoing")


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

    def wrap(self, client: Client) -> Client:
        """A copy that shares the client's connections. The client itself is not changed."""
        if isinstance(client, openai.AsyncOpenAI):
            return client.with_options(http_client=_AsyncHttp(self, client._client))
        return client.with_options(http_client=_SyncHttp(self, client._client))

    async def respond(self, outgoing: _Outgoing) -> httpx2.Response:
        token = _outgoing.set(outgoing)
        try:
            plan, user = await self._plan(outgoing)
            try:
                response = await self._carry_out(outgoing, plan)
            finally:
                if plan.decision:
                    self.report(plan.decision, user)
            return response or await outgoing.send(outgoing.request)
        finally:
            _outgoing.reset(token)

    async def _plan(self, outgoing: _Outgoing) -> tuple[Plan, str]:
        started, user = time.time(), ""
        try:
            offer = Offer.read(outgoing.body, self.setup)
            user = offer.said.user
            async with asyncio.timeout(self.timeout):
                conversation = offer.said.but(setup=offer.setup)
                return await self.variant.plan(outgoing.wire, outgoing.body, conversation), user
        except Exception as error:
            note = f"the router failed: {str(error) or type(error).__name__}"
            log.warning("%s; the request goes as it was", note)
            name = self.variant.router.name if self.variant.router else ""
            usage = Usage(started=started, seconds=time.time() - started)
            failed = Decision(router=name, note=note, threshold=self.variant.threshold, usage=usage)
            return Plan(outgoing.body, [], failed), user

    async def _carry_out(self, outgoing: _Outgoing, plan: Plan) -> httpx2.Response | None:
        """None when the plain request is to be sent. Words are streamed live; a pinned call is checked."""
        wire, streamed = outgoing.wire, outgoing.body.get("stream")
        if plan.pick is None or (plan.pick == NO_TOOL and streamed):
            if (body := self.variant.unchecked(wire, plan)) == outgoing.body:
                return None
            response = await outgoing.send(outgoing.but(wire.path, body))
            if response.status_code not in _REJECTED:
                return response
            await _discard(response)
            if plan.decision:
                plan.decision.pin = None
            return None
        try:
            reply = await self.variant.carry_out(wire, plan._replace(request=unstreamed(plan.request)))
        except ProviderError as error:
            if outgoing.last is not None and outgoing.last.status_code not in (200, *_REJECTED):
                return outgoing.last  # a rate limit, say, which the SDK retries or raises
            log.warning("%s; the request goes as it was", error)
            return None
        return _response(outgoing, reply.response)


async def _discard(response: httpx2.Response) -> None:
    if not response.is_closed:
        response.close() if isinstance(response.stream, httpx2.SyncByteStream) else await response.aclose()


def _response(outgoing: _Outgoing, answer: Json) -> httpx2.Response:
    assert outgoing.last is not None
    headers = {
        name: value for name, value in outgoing.last.headers.items() if name.startswith(("x-", "openai"))
    }
    if outgoing.body.get("stream"):
        kind, content = EVENT_STREAM, replayed(outgoing.body, answer)
    else:
        kind, content = "application/json", json.dumps(answer).encode()
    response = type(outgoing.last)(
        200, headers={**headers, "content-type": kind}, content=content, request=outgoing.request
    )
    response.elapsed = outgoing.last.elapsed
    return response


def _gated(request: httpx2.Request, send: Callable[..., Awaitable[httpx2.Response]]) -> _Outgoing | None:
    """None for a request with no tools, or whose earlier messages only the provider holds."""
    wire = next((wire for wire in WIRES.values() if request.url.path.endswith(wire.path)), None)
    if wire is None or request.method != "POST":
        return None
    body = json.loads(request.content)
    unseen = any(body.get(name) for name in ("previous_response_id", "conversation", "background"))
    return _Outgoing(request, wire, body, send) if body.get("tools") and not unseen else None


class _AsyncHttp(httpx2.AsyncClient):
    def __init__(self, gate: Gate, inner: httpx2.AsyncClient) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._gate, self._inner = gate, inner
        self.build_request, self.aclose = inner.build_request, inner.aclose  # type: ignore[method-assign]

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        send: Callable[..., Awaitable[httpx2.Response]] = partial(self._inner.send, **options)
        outgoing = _gated(request, send)
        return await (self._gate.respond(outgoing) if outgoing else send(request))


class _SyncHttp(httpx2.Client):
    def __init__(self, gate: Gate, inner: httpx2.Client) -> None:
        super().__init__(transport=httpx2.BaseTransport(), trust_env=False)
        self._gate, self._inner = gate, inner
        self.build_request, self.close = inner.build_request, inner.close  # type: ignore[method-assign]

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        async def send(request: httpx2.Request, **changes: Any) -> httpx2.Response:
            work = partial(copy_context().run, self._inner.send, request, **options | changes)
            return await asyncio.wrap_future(in_thread(work))

        outgoing = _gated(request, send)
        return wait_for(self._gate.respond(outgoing)) if outgoing else self._inner.send(request, **options)
