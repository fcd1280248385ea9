"""Sends every model request that an agent makes in this process to the bridge, whichever host it names.

Each HTTP library is patched just before it connects, so clients made at import or before the run are covered,
and only the address changes. The address that the agent meant travels along as a query parameter.
"""

import http.client
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any
from urllib.parse import urlencode, urlsplit

from evalkit.bridge import ownership
from evalkit.models.choice import NOWHERE
from evalkit.records import BadInputError, Json
from evalkit.wire.apis import CHAT, dialect_at

UPSTREAM = "evalkit_upstream"
"""The query parameter that holds the agent's own URL."""

# What marks a JSON body as a model request in any vendor's dialect: one key of each kind.
_CONVERSATION_KEYS = frozenset(
    {"messages", "contents", "input", "prompt", "chat_history", "instructions", "previous_response_id"}
)
_MODEL_KEYS = frozenset(
    {"model", "tools", "toolConfig", "generationConfig", "inferenceConfig", "anthropic_version"}
)
_MODEL_PATHS = ("generatecontent", "/converse", "/converse-stream")
"""Gemini's and Bedrock's, whose requests need nothing but the conversation."""
_COUNTING_PATHS = ("/messages/count_tokens", ":countTokens", "/responses/input_tokens")
"""These take a whole request, tools and all, and ask no model."""
_SOCKET_PATHS = ("/responses", "/realtime", "bidigeneratecontent")


def bridged_url(method: str, url: str, body: object) -> str | None:
    """Where to send a request in place of `url`; None to leave it alone.

    Raises:
        RequestRefusedError: It is a model request that must not go out.
    """
    if ownership.is_bridge_thread() or ownership.current_owner() is ownership.NoTurn.EVALKIT:
        return None
    target = _model_url(url, body) if method.upper() == "POST" else None
    if target is None:  # it may go over a connection that is already open
        parts = urlsplit(url)
        ownership.before_contact((parts.hostname, parts.port))
    return target


def _model_url(url: str, body: object) -> str | None:
    parts, request = urlsplit(url), _parsed(body)
    path = parts.path.rstrip("/")
    if parts.hostname == "127.0.0.1" and path.startswith("/evalkit-"):
        return None  # it is on its way to the bridge
    served = _served_path(path, request)
    if served is None and url.startswith(NOWHERE):
        served = path.removeprefix(urlsplit(NOWHERE).path)
    if served is None and (path.endswith(_COUNTING_PATHS) or not _is_model_request(path, request)):
        return None

    offered = set(_tool_names([request.get("tools"), request.get("toolConfig"), request.get("functions")]))
    turn = ownership.turn_of_request(offered, lambda text: json.dumps(text)[1:-1] in json.dumps(request))
    if turn is None or parts.netloc == urlsplit(turn.base_url).netloc:
        return None
    if served:
        return f"{turn.base_url}{served}?{urlencode({UPSTREAM: url})}"
    if offered and (turn.guarded or not offered.isdisjoint(turn.tool_names)):
        _refuse(turn, f"the agent offered tools to {parts.hostname} at {path}")
    return None


def check_websocket(url: str) -> None:
    """Raises RequestRefusedError for a socket to a model, whose messages the bridge cannot see."""
    parts = urlsplit(url)
    if parts.path.rstrip("/").lower().endswith(_SOCKET_PATHS):
        turn = ownership.turn_of_request((), lambda text: False)
        if turn and turn.guarded:
            _refuse(turn, f"the agent opened a WebSocket to {parts.hostname} at {parts.path}")


def _refuse(turn: ownership.LiveTurn, what: str) -> None:
    problem = (
        f"{what}, an API that evalkit cannot read or guard, so nothing was sent; "
        "it reads OpenAI's Chat Completions and Responses, Anthropic's Messages and Gemini's "
        "generateContent, over HTTP and at any host"
    )
    turn.stop(BadInputError(problem))
    raise ownership.RequestRefusedError(problem)


def _parsed(body: object) -> Json:
    if isinstance(body, bytes | bytearray | str):
        with suppress(ValueError, RecursionError):
            parsed = json.loads(body)
            if isinstance(parsed, dict):
                return parsed
    return {}


def _served_path(path: str, request: Json) -> str | None:
    """The bridge's path for a request in a dialect that it speaks."""
    dialect = dialect_at(path)
    if dialect is None or not dialect.serves(path):
        return None
    # Services that are no models have paths such as `/messages` and `/responses` too.
    return dialect.path if dialect is CHAT or _is_model_request(path, request) else None


def _is_model_request(path: str, request: Json) -> bool:
    if _CONVERSATION_KEYS.isdisjoint(request):
        return False
    return path.lower().endswith(_MODEL_PATHS) or not _MODEL_KEYS.isdisjoint(request)


def _tool_names(definitions: object) -> Iterator[str]:
    """Every dialect calls it `name`, at one depth or another."""
    if isinstance(definitions, dict):
        if isinstance(definitions.get("name"), str):
            yield definitions["name"]
        else:
            yield from _tool_names(list(definitions.values()))
    elif isinstance(definitions, list):
        for each in definitions:
            yield from _tool_names(each)


@cache
def install() -> None:
    """Patch each library that is installed, for good: a thread may outlive its turn and the run."""
    _patch_http_client()
    patches: dict[str, Callable[[ModuleType], None]] = {
        "httpx": _patch_httpx,
        "httpx2": _patch_httpx,
        "urllib3": _patch_urllib3,
        "aiohttp": _patch_aiohttp,
        "websockets": _patch_websockets,
    }
    for name, patch in patches.items():
        if find_spec(name):
            try:
                patch(import_module(name))
            except AttributeError as error:
                raise BadInputError(
                    f"evalkit cannot guard requests made with this version of {name} ({error}); "
                    "run the agent as a command"
                ) from None


def _patch_httpx(httpx: ModuleType) -> None:
    """Under the OpenAI, Anthropic and Google SDKs. A transport of our own keeps clear of any proxy."""
    send, send_async = httpx.HTTPTransport.handle_request, httpx.AsyncHTTPTransport.handle_async_request
    plain = {"verify": False, "limits": httpx.Limits(max_keepalive_connections=0)}  # loopback has no TLS

    def bridged(request: Any) -> Any:
        try:
            body = request.content
        except httpx.RequestNotRead:
            body = None
        url = bridged_url(request.method, str(request.url), body)
        if url is None:
            return None
        return httpx.Request(
            "POST", url, headers=request.headers, stream=request.stream, extensions=request.extensions
        )

    @wraps(send)
    def sending(transport: Any, request: Any) -> Any:
        if changed := bridged(request):
            return send(httpx.HTTPTransport(**plain), changed)
        return send(transport, request)

    @wraps(send_async)
    async def sending_async(transport: Any, request: Any) -> Any:
        if changed := bridged(request):
            return await send_async(httpx.AsyncHTTPTransport(**plain), changed)
        return await send_async(transport, request)

    httpx.HTTPTransport.handle_request = sending
    httpx.AsyncHTTPTransport.handle_async_request = sending_async


def _patch_urllib3(urllib3: ModuleType) -> None:
    """Under `requests` and boto3."""
    urlopen = urllib3.HTTPConnectionPool.urlopen

    @wraps(urlopen)
    def opening(
        pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *args: Any, **options: Any
    ) -> Any:
        host = f"[{pool.host}]" if ":" in pool.host else pool.host
        if pool.port:
            host += f":{pool.port}"
        if target := bridged_url(method, _absolute(url, pool.scheme, host), body):
            headers = headers or pool.headers
            pool, url = urllib3.connection_from_url(target), urllib3.util.parse_url(target).request_uri
        return urlopen(pool, method, url, body, headers, *args, **options)

    urllib3.HTTPConnectionPool.urlopen = opening


def _patch_http_client() -> None:
    """Under `urllib`."""
    request = http.client.HTTPConnection.request

    @wraps(request)
    def requesting(
        connection: Any, method: str, url: str, body: Any = None, headers: Any = None, **options: Any
    ) -> None:
        headers = headers or {}
        scheme = "https" if isinstance(connection, http.client.HTTPSConnection) else "http"
        host = headers.get("Host") or f"{connection.host}:{connection.port}"  # the latter may be a proxy
        target = bridged_url(method, _absolute(url, scheme, host), body)
        if target is None:
            request(connection, method, url, body, headers, **options)
            return
        parts = urlsplit(target)
        to_bridge = http.client.HTTPConnection(parts.netloc, timeout=connection.timeout)
        request(to_bridge, method, f"{parts.path}?{parts.query}", body, headers, **options)

        def response_of_bridge() -> http.client.HTTPResponse:
            del connection.getresponse
            return to_bridge.getresponse()

        connection.getresponse = response_of_bridge

    http.client.HTTPConnection.request = requesting  # type: ignore[method-assign, assignment]


def _patch_aiohttp(aiohttp: ModuleType) -> None:
    init = aiohttp.ClientRequest.__init__

    @wraps(init)
    def making(request: Any, method: str, url: Any, **options: Any) -> None:
        if "Sec-WebSocket-Key" in (options.get("headers") or ()):
            check_websocket(str(url))
        body = options.get("data")
        if isinstance(body, aiohttp.BytesPayload):
            body = body.decode(errors="replace")
        meant = url.update_query(options["params"]) if options.get("params") else url
        if target := bridged_url(method, str(meant), body):
            url = type(url)(target, encoded=True)
            options |= {"params": None, "proxy": None}
        init(request, method, url, **options)

    aiohttp.ClientRequest.__init__ = making


def _patch_websockets(websockets: ModuleType) -> None:
    """Both of its clients, sync and async, write their handshake here."""
    connect = websockets.ClientProtocol.connect

    @wraps(connect)
    def connecting(protocol: Any) -> Any:
        request = connect(protocol)
        check_websocket(f"ws://{request.headers['Host']}{request.path}")
        return request

    websockets.ClientProtocol.connect = connecting


def _absolute(url: str, scheme: str, host: str) -> str:
    """A request through a proxy already has its whole URL."""
    return f"{scheme}://{host}{url}" if url.startswith("/") else url
