"""Takes the chat requests of a user's client at the point where the SDK sends them over HTTP.

The gated client is a copy with an HTTP client of ours, so parsing, retries, streams and exceptions stay the
SDK's own. What it sends goes out through the original's public methods, and so over its connections.
"""

import asyncio
import inspect
import json
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any, Protocol, TypeVar

import httpx2
import openai

from evalkit._util.threads import in_thread, wait_for
from evalkit.records import BadInputError, Json
from evalkit.wire.apis import dialect_at
from evalkit.wire.dialect import Dialect

Client = TypeVar("Client")

_FORM = "evalkit_form"
_PER_SENDING = ("content-length", "transfer-encoding", "x-stainless-raw-response")
"""Headers that the original client works out again, or that would change what it returns."""


class Send(Protocol):
    def __call__(self, request: httpx2.Request, stream: bool) -> Awaitable[httpx2.Response]: ...


@dataclass
class Outgoing:
    """The request that the SDK wants sent. Ours go out with its address, headers and time-outs."""

    request: httpx2.Request
    dialect: Dialect
    body: Json
    stream: bool
    """The SDK will read the answer as it arrives."""
    sender: Send
    last: httpx2.Response | None = None
    """The provider's latest answer to a chat request of ours."""

    def but(self, path: str, body: Json) -> httpx2.Request:
        """The request, for another path of the same provider or with another body."""
        old = self.request
        url = old.url.copy_with(path=old.url.path.removesuffix(self.dialect.path) + path)
        root, is_azure, _ = old.url.path.partition("/openai/")
        if is_azure and "api-version" in old.url.params and path != self.dialect.path:
            # Azure serves every API under `v1`, and a deployment only its own.
            url = old.url.copy_with(path=f"{root}/openai/v1{path}").copy_set_param("api-version", "v1")
        return httpx2.Request(
            "POST", url, headers=old.headers, content=json.dumps(body), extensions=old.extensions
        )

    async def send(self, request: httpx2.Request) -> httpx2.Response:
        """Send a request whose answer goes to the SDK unread."""
        return await self.sender(request, self.stream)

    def answered(self, answer: Json) -> httpx2.Response:
        """This answer in the form that the SDK asked for, streamed or not."""
        assert self.last is not None
        headers = {
            name: value
            for name, value in self.last.headers.items()
            if not name.startswith(("content-", "transfer-"))
        }
        content, headers["content-type"] = self.dialect.reply(self.body, answer)
        response = httpx2.Response(200, headers=headers, content=content, request=self.request)
        response.elapsed = self.last.elapsed
        return response


Respond = Callable[[Outgoing], Coroutine[Any, Any, httpx2.Response]]


def sdk_of(client: object) -> ModuleType:
    """`openai` or `anthropic`. Raises BadInputError for a client whose requests the gate would not see."""
    if isinstance(client, openai.OpenAI | openai.AsyncOpenAI):
        return openai
    anthropic = sys.modules.get("anthropic")  # whoever has its client has imported it
    if anthropic and isinstance(client, anthropic.Anthropic | anthropic.AsyncAnthropic):
        return anthropic
    raise BadInputError(
        f"the gate takes an OpenAI, AzureOpenAI or Anthropic client; got {type(client).__name__}"
    )


def intercepted(client: Client, respond: Respond) -> Client:
    """A copy whose chat requests with tools go to `respond`. The client itself is not changed."""
    original: Any = client
    # The copy does the retrying and calls the user's callbacks; the original must not do so again.
    if sdk_of(client) is openai:
        once = original.with_options(max_retries=0, on_retry=None, on_call_finished=None)
    else:
        once = original.with_options(max_retries=0, middleware=None, open_telemetry=False)
    http = _AsyncHttp if inspect.iscoroutinefunction(original.close) else _SyncHttp
    copy: Client = original.with_options(http_client=http(respond, once))
    return copy


async def discard(response: httpx2.Response) -> None:
    if response.is_closed:
        return
    if hasattr(response.stream, "__iter__"):
        response.close()
    else:
        await response.aclose()


class _KeepingForms:
    """The SDK takes no ready-made multipart body, so a request keeps the parts that it was made from."""

    def build_request(self, *args: Any, **options: Any) -> httpx2.Request:
        request: httpx2.Request = super().build_request(*args, **options)  # type: ignore[misc]
        if request.headers.get("content-type", "").startswith("multipart/form-data"):
            parts = []
            for name, value in (options.get("data") or {}).items():
                values = value if isinstance(value, list) else [value]
                parts += [(name, (None, each)) for each in values]
            files = options.get("files") or []
            request.extensions[_FORM] = [*parts, *(files.items() if isinstance(files, dict) else files)]
        return request


class _AsyncHttp(_KeepingForms, httpx2.AsyncClient):
    def __init__(self, respond: Respond, client: Any) -> None:
        super().__init__(transport=httpx2.AsyncBaseTransport(), trust_env=False)
        self._respond = respond
        self._original = client
        self._sdk = sdk_of(client)

    async def send(self, request: httpx2.Request, *, stream: bool = False, **_: Any) -> httpx2.Response:
        if outgoing := _gated(request, stream, self._forward):
            return await self._respond(outgoing)
        return await self._forward(request, stream)

    async def aclose(self) -> None:
        await self._original.close()

    async def _forward(self, request: httpx2.Request, stream: bool) -> httpx2.Response:
        try:
            response: httpx2.Response = await _call(self._original, request, stream)()
        except self._sdk.APIError as error:
            response = _response_of(error)
        response.request = request  # the SDK reads from it what kind of result was asked for
        return response


class _SyncHttp(_KeepingForms, httpx2.Client):
    def __init__(self, respond: Respond, client: Any) -> None:
        super().__init__(transport=httpx2.BaseTransport(), trust_env=False)
        self._respond = respond
        self._original = client
        self._sdk = sdk_of(client)

    def send(self, request: httpx2.Request, *, stream: bool = False, **_: Any) -> httpx2.Response:
        if outgoing := _gated(request, stream, self._forward_in_thread):
            return wait_for(self._respond(outgoing))
        return self._forward(request, stream)

    def close(self) -> None:
        self._original.close()

    def _forward(self, request: httpx2.Request, stream: bool) -> httpx2.Response:
        try:
            response: httpx2.Response = _call(self._original, request, stream)()
        except self._sdk.APIError as error:
            response = _response_of(error)
        response.request = request  # the SDK reads from it what kind of result was asked for
        return response

    async def _forward_in_thread(self, request: httpx2.Request, stream: bool) -> httpx2.Response:
        work = partial(copy_context().run, self._forward, request, stream)
        return await asyncio.wrap_future(in_thread(work))


def _gated(request: httpx2.Request, stream: bool, sender: Send) -> Outgoing | None:
    """None for a request that is no chat, has no tools, or whose history or answer only the provider sees."""
    dialect = dialect_at(request.url.path)
    if dialect is None or request.method != "POST":
        return None
    body = json.loads(request.content)
    if not body.get("tools") or body.get("conversation") or body.get("background"):
        return None
    return Outgoing(request, dialect, body, stream, sender)


def _call(client: Any, request: httpx2.Request, stream: bool) -> Callable[[], Any]:
    """The call of the SDK's `get`, `post` or the like that sends this request as it is."""
    headers = {name: value for name, value in request.headers.items() if name not in _PER_SENDING}
    options = {"headers": headers, "timeout": httpx2.Timeout(**request.extensions["timeout"])}
    if "api-version" in request.url.params:  # or the client's own would replace it
        options["params"] = {"api-version": request.url.params["api-version"]}
    arguments: Json = {"cast_to": httpx2.Response, "options": options}
    if _FORM in request.extensions:
        arguments["files"] = request.extensions[_FORM]
    elif not isinstance(request.stream, httpx2.ByteStream):
        arguments["content"] = request.stream
    elif request.content:
        arguments["content"] = request.content
    if request.method in ("GET", "POST"):
        arguments["stream"] = stream
    return partial(getattr(client, request.method.lower()), str(request.url), **arguments)


def _response_of(error: Exception) -> httpx2.Response:
    """Undo the original client's reading of a failure, since the copy will read it again."""
    response = getattr(error, "response", None)
    if isinstance(response, httpx2.Response):
        return response
    raise error.__cause__ or error
