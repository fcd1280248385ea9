"""The bridge's loopback endpoint. A turn's token is both part of its base URL and its key."""

import asyncio
import json
import secrets
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import uvicorn
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from evalkit.bridge.desk import Desk, RefusedError
from evalkit.bridge.streams import EVENT_STREAM, replayed
from evalkit.records import Json

_HEADERS = {
    "x-should-retry": "false",  # evalkit has done the retrying
    "connection": "close",  # an async client that turns share must not keep one from another event loop
}


class Server:
    def __init__(self, port: int) -> None:
        self._root = f"http://127.0.0.1:{port}"
        self._desks: dict[str, Desk] = {}

    @contextmanager
    def admitting(self, desk: Desk) -> Iterator[tuple[str, str]]:
        """A base URL and a key that hold until the block ends."""
        token = f"evalkit-{secrets.token_hex(16)}"
        self._desks[token] = desk
        try:
            yield f"{self._root}/{token}/v1", token
        finally:
            del self._desks[token]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with suppress(ClientDisconnect):
            try:
                response = await self._respond(Request(scope, receive))
            except RefusedError as error:
                response = _json({"error": {"message": f"evalkit: {error}", "type": "bridge"}}, error.status)
            await response(scope, receive, send)

    async def _respond(self, request: Request) -> Response:
        token, _, rest = request.url.path[1:].partition("/")
        if (desk := self._desks.get(token)) is None:
            raise RefusedError(401, "this URL does not carry the token of a turn in progress")
        path = "/" + "/".join(part for part in rest.split("/") if part not in ("", "v1"))
        if path == "/models":
            return _json({"object": "list", "data": [{"id": desk.model, "object": "model"}]})
        try:
            body = json.loads(await request.body())
        except (ValueError, RecursionError):
            body = None
        if request.method != "POST" or not isinstance(body, dict):
            raise RefusedError(400, f"the bridge takes only a POST of a JSON object, and {path} got none")
        answer = await desk.answer(path, body, request.headers.get("x-stainless-retry-count", "0") != "0")
        if body.get("stream"):
            return Response(replayed(body, answer), headers=_HEADERS, media_type=EVENT_STREAM)
        return _json(answer)


class _Guest(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Ctrl-C belongs to the run."""
        yield


@asynccontextmanager
async def serving() -> AsyncIterator[Server]:
    with socket.create_server(("127.0.0.1", 0), backlog=1024) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server = Server(listener.getsockname()[1])
        config = uvicorn.Config(
            server, interface="asgi3", lifespan="off", ws="none", log_config=None, access_log=False
        )
        guest = _Guest(config)
        task = asyncio.create_task(guest.serve([listener]))
        try:
            yield server
        finally:
            guest.should_exit = guest.force_exit = True
            await task


def _json(body: Json, status: int = 200) -> Response:
    return Response(json.dumps(body), status, _HEADERS, "application/json")
