"""Takes the chat requests of a user's OpenAI client at the point where the SDK sends them over HTTP.

Parsing, retries, streams and exceptions therefore stay the SDK's own.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import httpx2
import openai

from evalkit._util.threads import in_thread, wait_for
from evalkit.agents.wire import WIRES, Wire
from evalkit.bridge.streams import EVENT_STREAM, replayed
from evalkit.records import Json

Client = TypeVar("Client", openai.OpenAI, openai.AsyncOpenAI)
Send = Callable[..., Awaitable[httpx2.Response]]


@dataclass
class Outgoing:
    """The request that the SDK wants sent. Ours go out with its address, headers and time-outs."""

    request: httpx2.Request
    wire: Wire
    body: Json
    send: Send
    last: httpx2.Response | None = None
    """The provider's latest answer to a request of ours."""

    def but(self, path: str, body: Json) -> httpx2.Request:
        old = self.request
        url = old.url.copy_with(path=old.url.path.removesuffix(self.wire.path) + path)
        headers = [pair for pair in old.headers.raw if pair[0].lower() != b"content-length"]
        return type(old)("POST", url, headers=headers, content=json.dumps(body), extensions=old.extensions)

    def answered(self, answer: Json) -> httpx2.Response:
        """This answer in the form that the SDK asked for, streamed or not."""
        assert self.last is not None
        headers = {
            name: value for name, value in self.last.headers.items() if name.startswith(("x-", "openai"))
        }
        if self.body.get("stream"):
            kind, content = EVENT_STREAM, replayed(self.body, answer)
        else:
            kind, content = "application/json", json.dumps(answer).encode()
        response = type(self.last)(
            200, headers={**headers, "content-type": kind}, content=content, request=self.request
        )
        response.elapsed = self.last.elapsed
        return response


Respond = Callable[[Outgoing], Coroutine[Any, Any, httpx2.Response]]


def intercepted(client: Client, respond: Respond) -> Client:
    """A copy that shares the client's connections. The client itself is not changed."""
    if isinstance(client, openai.AsyncOpenAI):
        return client.with_options(http_client=_AsyncHttp(respond, client._client))
    return client.with_options(http_client=_SyncHttp(respond, client._client))


async def discard(response: httpx2.Response) -> None:
    if response.is_closed:
        return
    if isinstance(response.stream, httpx2.SyncByteStream):
        response.close()
    else:
        await response.aclose()


def _taken(request: httpx2.Request, send: Send) -> Outgoing | None:
    """None for a request that is no chat, has no tools, or whose history or answer only the provider sees."""
    wire = next((wire for wire in WIRES.values() if request.url.path.endswith(wire.path)), None)
    if wire is None or request.method != "POST":
        return None
    body = json.loads(request.content)
    unseen = body.get("conversation") or body.get("background")
    return Outgoing(request, wire, body, send) if body.get("tools") and not unseen else None


class _AsyncHttp(httpx2.AsyncClient):
    def __init__(self, respond: Respond, inner: httpx2.AsyncClient) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._respond, self._inner = respond, inner
        self.build_request, self.aclose = inner.build_request, inner.aclose  # type: ignore[method-assign]

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        send: Send = partial(self._inner.send, **options)
        outgoing = _taken(request, send)
        return await (self._respond(outgoing) if outgoing else send(request))


class _SyncHttp(httpx2.Client):
    def __init__(self, respond: Respond, inner: httpx2.Client) -> None:
        super().__init__(transport=httpx2.BaseTransport(), trust_env=False)
        self._respond, self._inner = respond, inner
        self.build_request, self.close = inner.build_request, inner.close  # type: ignore[method-assign]

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        async def send(request: httpx2.Request, **changes: Any) -> httpx2.Response:
            work = partial(copy_context().run, self._inner.send, request, **options | changes)
            return await asyncio.wrap_future(in_thread(work))

        outgoing = _taken(request, send)
        return wait_for(self._respond(outgoing)) if outgoing else self._inner.send(request, **options)
