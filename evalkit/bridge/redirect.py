"""Lets a Python agent that builds `OpenAI()` from the environment run with its code unchanged.

Turns share one process, so the environment cannot name a turn's own URL, and a client made at import would
keep the first URL anyway. While an agent's code runs, the environment therefore names an address at which
nothing can listen, and the HTTP library sends what is bound for it to the turn that the caller belongs to.
A request that escapes this fails; it does not reach the provider unguarded.
"""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.thread import _threads_queues
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, wraps
from typing import Any

from evalkit.models.choice import OPENAI_URL

NOWHERE = "http://127.0.0.1:0/evalkit/v1"
current: ContextVar[str | None] = ContextVar("bridge_url", default=None)
"""The base URL of the turn that this code is running for."""


@dataclass
class _State:
    lock: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0
    real: dict[str, str | None] = field(default_factory=dict)
    """The variables as they were before the stand-ins."""
    turns: list[str] = field(default_factory=list)


_state = _State()


def variables(base_url: str, key: str) -> dict[str, str]:
    """What points the usual SDKs at the bridge."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    direct = "*" if exempt == "*" else ",".join(filter(None, [exempt, "127.0.0.1"]))
    return {
        "OPENAI_BASE_URL": base_url,
        "OPENAI_API_BASE": base_url,
        "OPENAI_API_KEY": key,
        "OPENAI_AGENTS_DISABLE_TRACING": "1",  # it would upload each turn to OpenAI with that key
        "NO_PROXY": direct,
        "no_proxy": direct,
    }


def real_key() -> str:
    """The provider's key; empty when it is too short to be a secret."""
    key = ((_state.real if _state.users else os.environ).get("OPENAI_API_KEY") or "").strip()
    return key if len(key) > 8 else ""


@contextmanager
def stand_in_environment() -> Iterator[None]:
    """The real values return when the last of any overlapping blocks ends."""
    with _state.lock:
        if not _state.users:
            stand_ins = variables(NOWHERE, "evalkit")
            _state.real = {name: os.environ.get(name) for name in stand_ins}
            os.environ.update(stand_ins)
        _state.users += 1
    try:
        yield
    finally:
        with _state.lock:
            _state.users -= 1
            for name, value in {} if _state.users else _state.real.items():
                os.environ.pop(name, None)
                os.environ.update({} if value is None else {name: value})


@contextmanager
def redirected(base_url: str) -> Iterator[None]:
    _install()
    token = current.set(base_url)
    _state.turns.append(base_url)
    try:
        with stand_in_environment():
            yield
    finally:
        _state.turns.remove(base_url)
        current.reset(token)


@cache
def _install() -> None:
    """For good, since a thread that ran out of time may still ask. Outside a turn, nothing changes."""
    import httpx
    import httpx2

    for client in (httpx.Client, httpx.AsyncClient, httpx2.Client, httpx2.AsyncClient):
        client.send = _redirecting(client.send)  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = _carrying(ThreadPoolExecutor.submit)  # type: ignore[method-assign]


def _redirecting(send: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(send)
    def sending(client: Any, request: Any, **options: Any) -> Any:
        if target := _target(str(request.url)):
            request.url = type(request.url)(target)
            request.headers["host"] = request.url.netloc.decode()
        return send(client, request, **options)

    return sending


def _target(url: str) -> str | None:
    """A client that was made before the run, as in a notebook, still names the real provider."""
    turn, turns = current.get(), list(_state.turns)
    provider = (_state.real.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
    if turn and url.startswith(f"{provider}/"):
        return turn + url.removeprefix(provider)
    if not url.startswith(NOWHERE):
        return None
    if not turn and len(turns) != 1:
        raise RuntimeError(
            "evalkit cannot tell which turn this thread works for; "
            "take a `base_url` parameter and give it to the client, or use --concurrency 1"
        )
    return (turn or turns[0]) + url.removeprefix(NOWHERE)


def _carrying(submit: Callable[..., Any]) -> Callable[..., Any]:
    """A thread pool does not pass context variables on by itself.

    Python also waits at exit for a pool's workers, even daemons, and so for a tool that has hung.
    """

    @wraps(submit)
    def submitting(pool: Any, work: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        turn = current.get()

        def in_turn() -> Any:
            token = current.set(turn)
            try:
                return work(*args, **keywords)
            finally:
                current.reset(token)

        if not turn:
            return submit(pool, work, *args, **keywords)
        future = submit(pool, in_turn)
        for worker in [each for each in list(pool._threads) if each.daemon]:
            _threads_queues.pop(worker, None)  # type: ignore[attr-defined]
        return future

    return submitting
