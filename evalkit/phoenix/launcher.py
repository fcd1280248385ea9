"""The embedded Phoenix's own process: `python -m evalkit.phoenix.launcher FOLDER [PORT...]`."""

import contextlib
import gc
import json
import logging
import os
import socket
import sys
from pathlib import Path
from typing import Any

import filelock

from evalkit.phoenix.embedded import ALREADY_SERVED, DEFAULT_PORT

_GRPC_PORT = 4317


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
    draft.write_text(json.dumps({"pid": os.getpid(), "port": port}))
    draft.replace(folder / "server.json")
    os.environ["PHOENIX_PORT"] = str(port)
    os.environ.setdefault("PHOENIX_GRPC_PORT", str(_GRPC_PORT if port == DEFAULT_PORT else 0))
    _serve(listener)


def _listen(ports: list[int]) -> socket.socket:
    """The first free port of these, else any. Holding it from now on, nothing can take it during start-up."""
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
            _drop_compression(self.config.app)
            _add_bulk_routes(self.config.app)
            gc.freeze()
            gc.enable()
            super().run([listener])

    confine_grpc()
    serve.Server = Server
    sys.argv = ["phoenix", "serve"]
    phoenix_main()


def _drop_compression(app: Any) -> None:
    """On loopback it saves nothing, and compressing the web pages' scripts anew delays each first visit."""
    app.user_middleware[:] = [item for item in app.user_middleware if item.cls.__name__ != "GZipMiddleware"]


def _add_bulk_routes(app: Any) -> None:
    """They lean on Phoenix's internals. With a release that has moved those, it serves without them."""
    try:
        from evalkit.phoenix.bulk import router
    except ImportError as error:
        print(f"evalkit's bulk routes are off: {error}")
    else:
        app.router.routes[:0] = router.routes  # ahead of the web pages, which answer every path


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


if __name__ == "__main__":
    main(Path(sys.argv[1]), [int(port) for port in sys.argv[2:]])
