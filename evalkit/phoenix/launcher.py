"""The embedded Phoenix's own process: `python -m evalkit.phoenix.launcher FOLDER [PORT...]`.

Phoenix has no setting for its listening socket, its gRPC address or extra routes, so this module replaces
two names that are not ours: `serve.Server` and `grpc.aio.server`. If either has moved, the server stops.
"""

import contextlib
import gc
import ipaddress
import json
import logging
import os
import socket
import sys
from pathlib import Path
from typing import Any, NoReturn

import filelock
import psutil
from starlette.datastructures import MutableHeaders
from starlette.middleware.trustedhost import TrustedHostMiddleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from evalkit.phoenix.server import ALREADY_SERVED, DEFAULT_PORT, GRPC_PORT, REVISION

_OWN_HOSTS = ["127.0.0.1", "localhost"]
_FIRST_VISIT_LAYOUT = b"""<script>(() => {
  const defaults = [
    [/^arize-phoenix-project-/, {showTableAside: false, metricChartKeys: {spans: []}}],
    [/^arize-phoenix-tracing-.*-spans$/, {
      columnSizing: {statusCode: 76, spanKind: 112, name: 280, input_value: 170, output_value: 340},
    }],
  ];
  const getItem = Storage.prototype.getItem;
  Storage.prototype.getItem = function (key) {
    const state = defaults.find(([pattern]) => pattern.test(key))?.[1];
    return getItem.call(this, key) ?? (state ? JSON.stringify({state, version: 0}) : null);
  };
})()</script>"""
"""Phoenix keeps a table's layout in the browser. Until that is changed, this makes room for verdicts."""


def main(folder: Path, ports: list[int]) -> None:
    lock = filelock.FileLock(folder / "server.lock")
    try:
        lock.acquire(timeout=2)
    except filelock.Timeout:
        sys.exit(ALREADY_SERVED)
    listener = _listen(ports)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else each answer waits 40 ms
    port = listener.getsockname()[1]
    draft = folder / "server.json.part"
    draft.write_text(json.dumps({"pid": os.getpid(), "port": port, "revision": REVISION}))
    draft.replace(folder / "server.json")
    os.environ["PHOENIX_PORT"] = str(port)
    os.environ.setdefault("PHOENIX_GRPC_PORT", str(GRPC_PORT if port == DEFAULT_PORT else 0))
    _serve(listener)


def _listen(ports: list[int]) -> socket.socket:
    """The first free port of these, else any. It is held from now on, so nothing takes it during start-up."""
    for port in ports:
        with contextlib.suppress(OSError):
            return socket.create_server(("127.0.0.1", port))
    return socket.create_server(("127.0.0.1", 0))


def _serve(listener: socket.socket) -> None:
    gc.disable()  # start-up makes millions of objects that all stay
    import uvicorn
    from phoenix.server.cli.commands import serve
    from phoenix.server.main import main as phoenix_main

    class Server(uvicorn.Server):
        def run(self, sockets: list[socket.socket] | None = None) -> None:
            logging.getLogger("uvicorn.access").handlers.clear()  # else a line for every request
            app: Any = self.config.app
            _drop_compression(app)
            _add_bulk_routes(app)
            # A web page can point its own host name at 127.0.0.1, and would then read all that is here.
            self.config.app = TrustedHostMiddleware(_with_layout(app), _OWN_HOSTS, www_redirect=False)
            gc.freeze()
            gc.enable()
            super().run([listener])

        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            _require_loopback()

    if getattr(serve, "Server", None) is not uvicorn.Server:
        _refuse("this release of arize-phoenix starts in a way that evalkit cannot confine")
    serve.Server = Server
    confine_grpc()
    sys.argv = ["phoenix", "serve"]
    phoenix_main()


def confine_grpc() -> None:
    """Phoenix binds gRPC to every interface, whatever its host, and fails when that port is taken."""
    import grpc

    make_server = grpc.aio.server

    def on_loopback(*args: Any, **options: Any) -> Any:
        server = make_server(*args, **options)
        add_port = server.add_insecure_port

        def add_loopback_port(address: str) -> Any:
            try:
                return add_port(f"127.0.0.1:{address.rpartition(':')[2]}")
            except RuntimeError:
                return add_port("127.0.0.1:0")

        server.add_insecure_port = add_loopback_port
        return server

    grpc.aio.server = on_loopback


def _require_loopback() -> None:
    """Stop unless the system itself says that every port of this process is on loopback."""
    try:
        connections = psutil.Process().net_connections("tcp")
    except (psutil.Error, OSError) as error:
        _refuse(f"its ports cannot be listed ({error})")
    listening = [item.laddr for item in connections if item.status == psutil.CONN_LISTEN]
    if not listening:  # the web port listens, so this list cannot be trusted
        _refuse("its ports cannot be listed")
    for host, port in listening:
        if not ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback:
            _refuse(f"its port {port} is on {host} and not on loopback, so other machines could reach it")


def _refuse(cause: str) -> NoReturn:
    print(f"{cause}. Run a Phoenix of your own, and set PHOENIX_ENDPOINT", file=sys.stderr, flush=True)
    os._exit(1)  # an orderly shutdown would leave the ports open for seconds


def _drop_compression(app: Any) -> None:
    """On loopback it saves nothing, and compressing the web pages' scripts anew delays each first visit."""
    app.user_middleware[:] = [item for item in app.user_middleware if item.cls.__name__ != "GZipMiddleware"]


def _with_layout(app: ASGIApp) -> ASGIApp:
    """The app, with `_FIRST_VISIT_LAYOUT` in each web page."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        is_page = False

        async def send_with_layout(message: Message) -> None:
            nonlocal is_page
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                is_page = headers.get("content-type", "").startswith("text/html")
                if is_page:
                    del headers["content-length"]
            elif is_page and "body" in message:
                message["body"] = message["body"].replace(b"<head>", b"<head>" + _FIRST_VISIT_LAYOUT, 1)
            await send(message)

        await app(scope, receive, send_with_layout)

    return serve


def _add_bulk_routes(app: Any) -> None:
    """They only save time, so with a Phoenix whose internals have moved the server starts without them."""
    try:
        from evalkit.phoenix.bulk_routes import router
    except (ImportError, AttributeError) as error:
        print(f"evalkit's bulk routes are off: {error}", flush=True)
    else:
        app.router.routes[:0] = router.routes  # ahead of the web pages, which answer every path


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(port) for port in sys.argv[2:]])
