"""The bridge's loopback endpoint. A turn's token is both part of its base URL and its key."""

import asyncio
import json
import re
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from urllib.parse import quote

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from evalkit.bridge.environment import BRIDGE_HEADER, VIA
from evalkit.bridge.interception import UPSTREAM
from evalkit.bridge.requests import READ_ONLY, AgentRequest, RefusedError, TurnRequests
from evalkit.bridge.upstream import Destination, destination_behind
from evalkit.records import BadInputError, Json
from evalkit.wire.apis import ANTHROPIC, GEMINI, dialect_at

_VIA = re.compile(rf"/{VIA}/(\w+)(/.*)")
_HEADERS = {
    BRIDGE_HEADER: "1",
    "x-should-retry": "false",  # evalkit has done the retrying
    "connection": "close",  # an async client that turns share must not keep one from another event loop
}


class Server:
    """The ASGI application, which hands each request to its turn."""

    def __init__(self, port: int) -> None:
        self._root = f"http://127.0.0.1:{port}"
        self._turns: dict[str, tuple[TurnRequests, bool]] = {}

    def new_address(self) -> tuple[str, str]:
        """A base URL and its token, for one turn."""
        token = f"evalkit-{secrets.token_hex(16)}"
        return f"{self._root}/{token}/v1", token

    @contextmanager
    def admitting(self, token: str, requests: TurnRequests, intercepted: bool) -> Iterator[None]:
        """The token holds until the block ends. Only an `intercepted` agent may name its own host."""
        self._turns[token] = requests, intercepted
        try:
            yield
        finally:
            del self._turns[token]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            try:
                response = await self._respond(Request(scope, receive))
            except RefusedError as error:
                response = _json({"error": {"message": f"evalkit: {error}", "type": "bridge"}}, error.status)
            await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        token, _, rest = request.scope["path"][1:].partition("/")
        if token not in self._turns:
            raise RefusedError(401, "this URL does not carry the token of a turn in progress")
        requests, intercepted = self._turns[token]
        path = "/" + "/".join(part for part in rest.split("/") if part not in ("", "v1"))
        if path == "/models":
            return _json({"object": "list", "data": [{"id": requests.model, "object": "model"}]})
        try:
            body = json.loads(await request.body())
        except (ValueError, RecursionError):
            body = None
        if request.method != "POST" or not isinstance(body, dict):
            raise RefusedError(400, f"the bridge takes only a POST of a JSON object, and {path} got none")
        if intercepted and UPSTREAM in request.query_params:
            destination: Destination | None = Destination(
                request.query_params[UPSTREAM], dict(request.headers)
            )
        else:
            try:
                destination = _named_by_path(request, rest.removeprefix("v1"), token)
            except BadInputError as error:
                await requests.refuse(error)
        dialect = dialect_at(path)
        if dialect:
            path = dialect.path
            body = dialect.decode(destination.url, body) if destination else body
        elif found := READ_ONLY.search(path):
            path = found[0]
        is_retry = request.headers.get("x-stainless-retry-count", "0") != "0"
        asked = AgentRequest(path, body, is_retry, destination)
        answer = await requests.answer(asked)
        if not await request.is_disconnected():
            requests.undelivered.discard(asked.key)
        if dialect:
            content, media_type = dialect.reply(body, answer)
            return Response(content, headers=_HEADERS, media_type=media_type)
        return _json(answer)


def _named_by_path(request: Request, path: str, token: str) -> Destination | None:
    """The provider behind a variable that points at the bridge; None for the run's own provider.

    An agent that hands the turn's `base_url` to another vendor's SDK means that vendor's usual variable.
    """
    if found := _VIA.fullmatch(path):
        variable, path = found.groups()
    elif ANTHROPIC.serves(path) or GEMINI.serves(path):
        variable = "ANTHROPIC_BASE_URL" if ANTHROPIC.serves(path) else "GOOGLE_GEMINI_BASE_URL"
    elif path.startswith("/openai/"):
        variable = "AZURE_OPENAI_ENDPOINT"
    else:
        return None
    query = request.scope["query_string"].decode()
    rest = quote(path, safe="/:@") + (f"?{query}" if query else "")
    return destination_behind(variable, rest, dict(request.headers), token)


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Ctrl-C belongs to the run."""
        yield


@asynccontextmanager
async def serving() -> AsyncIterator[Server]:
    """Listen on a free loopback port until the block ends."""
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = Server(listener.getsockname()[1])
        config = uvicorn.Config(
            server, interface="asgi3", lifespan="off", ws="none", log_config=None, access_log=False
        )
        web = _Uvicorn(config)
        task = asyncio.create_task(web.serve([listener]))
        try:
            yield server
        finally:
            web.should_exit = web.force_exit = True
            await task


def _json(body: Json, status: int = 200) -> Response:
    return Response(json.dumps(body), status, _HEADERS, "application/json")
