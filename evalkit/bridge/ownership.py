"""Which turn the running code works for, across an agent's tasks, thread pools, threads and processes.

Turns share one process with each other, with evalkit and with the user's checks. A context variable names the
turn, and tasks inherit it. Threads do not, so the standard library is patched to pass it on.
"""

import os
import platform
import subprocess
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures import thread as thread_pools
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum
from functools import cache, wraps
from multiprocessing.process import BaseProcess
from typing import Any, Literal
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from evalkit.bridge.environment import child_environment
from evalkit.records import BadInputError

_PROCESS_EVENTS = frozenset({"os.system", "os.posix_spawn", "os.spawn", "os.fork"})


class RequestRefusedError(ConnectionError):
    """Raised in an agent's code, in place of a request or a process that must not start."""


@dataclass(eq=False)
class LiveTurn:
    """A turn as the agent's own threads see it."""

    base_url: str
    api_key: str
    user_message: str
    tool_names: Collection[str]
    guarded: bool
    """False when the suite lets every tool run."""
    stop: Callable[[Exception], None]
    """Ends the turn with this error. Any thread may call it."""
    on_outside: Callable[[], bool]
    """Asked before the agent starts a process, or contacts anything but the bridge. False forbids it."""
    to_raise: dict[str, str] = field(default_factory=dict)
    """By tool, the exception that the case injects."""
    raised: set[str] = field(default_factory=set)
    state: Literal["running", "finished", "stopped"] = "running"
    processes: list["subprocess.Popen[Any]"] = field(default_factory=list)
    started_process: bool = False
    guessed: bool = False
    """A request came from a thread that may also serve other turns."""


class NoTurn(Enum):
    EVALKIT = "evalkit's own work, and the checks and tools that it calls"
    AGENT = "the agent, outside any turn: its import, or a worker that was started then"


Owner = LiveTurn | NoTurn

_owner: ContextVar[Owner | None] = ContextVar("owner", default=None)
_starters: WeakKeyDictionary[threading.Thread, Owner] = WeakKeyDictionary()
_running: list[LiveTurn] = []
_bridges: list[tuple[threading.Thread, Collection[str]]] = []
"""For each open bridge, the thread of its event loop and the names of the suite's tools."""


@contextmanager
def owned_by(owner: Owner) -> Iterator[None]:
    """The code in this block, and the tasks and threads that it starts, work for this owner."""
    _install()
    token = _owner.set(owner)
    try:
        yield
    finally:
        _owner.reset(token)


@contextmanager
def running(turn: LiveTurn) -> Iterator[None]:
    """Unless the block marks the turn as finished, it counts as stopped."""
    _running.append(turn)
    try:
        yield
    finally:
        if turn.state == "running":
            turn.state = "stopped"
        _running.remove(turn)


@contextmanager
def bridge_thread(tool_names: Collection[str]) -> Iterator[None]:
    """Marks this thread as the one that forwards requests, which must not be intercepted again."""
    _install()
    entry = threading.current_thread(), tool_names
    _bridges.append(entry)
    try:
        yield
    finally:
        _bridges.remove(entry)


def before_contact(address: object) -> None:
    """The calling code is about to reach this host and port. Raises RequestRefusedError if it may not."""
    turn = current_owner()
    if not isinstance(turn, LiveTurn) or turn.state != "running":
        return
    if address != ("127.0.0.1", urlsplit(turn.base_url).port) and not turn.on_outside():
        raise RequestRefusedError("evalkit has stopped this turn")


def may_have_threads(turns: Collection[LiveTurn]) -> bool:
    """Whether code of these turns may still be running."""
    if any(turn.state == "stopped" for turn in turns):
        return True
    return any(_starters.get(thread) in turns for thread in threading.enumerate())


def is_bridge_thread() -> bool:
    return any(thread is threading.current_thread() for thread, _ in _bridges)


def current_owner() -> Owner | None:
    """None for a thread that was there before the run."""
    if owner := _owner.get():
        return owner
    if is_bridge_thread():
        return NoTurn.EVALKIT
    return _starters.get(threading.current_thread())


def turn_of_request(offered: Collection[str], mentions: Callable[[str], bool]) -> LiveTurn | None:
    """The turn that a model request belongs to; None when it is not an agent's.

    Args:
        offered: The names of the tools in the request.
        mentions: Whether the request holds a text.

    Raises:
        RequestRefusedError: The request is an agent's, and no turn in progress can take it.
    """
    owner = current_owner()
    if owner is None and any(name in names for _, names in _bridges for name in offered):
        owner = _starters[threading.current_thread()] = NoTurn.AGENT
    if owner is None or owner is NoTurn.EVALKIT:
        return None
    if isinstance(owner, LiveTurn) and owner.state == "running":
        owner.guessed |= _owner.get() is None
        return owner
    if isinstance(owner, LiveTurn) and owner.state == "stopped":
        raise RequestRefusedError("evalkit has stopped this turn")

    if isinstance(owner, LiveTurn) and not (offered or owner.guessed) and mentions(owner.user_message):
        raise RequestRefusedError("this turn has ended")  # work that it left behind, such as a summary

    # A worker that the agent keeps from turn to turn.
    candidates = [turn for turn in _running if mentions(turn.user_message)]
    if owner is NoTurn.AGENT and not candidates:
        if not offered and not _bridges:
            return None  # such as the embeddings of an index that is built at import
        candidates = list(_running)
    if not candidates:
        raise RequestRefusedError("evalkit lets an agent ask a model only during a turn")
    if len(candidates) > 1:
        problem = (
            "evalkit cannot tell which turn a thread of the agent works for; "
            "take a `client` or `base_url` parameter and pass it on, or use --concurrency 1"
        )
        candidates[0].stop(BadInputError(problem))
        raise RequestRefusedError(problem)
    candidates[0].guessed = True
    return candidates[0]


@cache
def _install() -> None:
    """For good, since a thread may outlive its turn. Code that no agent started is not affected."""
    platform.platform()  # the SDKs ask for this, and the first answer takes a subprocess
    _check_private_names()
    threading.Thread.start = _noting_starter(threading.Thread.start)  # type: ignore[method-assign]
    ThreadPoolExecutor.submit = _passing_owner(ThreadPoolExecutor.submit)  # type: ignore[method-assign]
    subprocess.Popen.__init__ = _pointing_at_bridge(subprocess.Popen.__init__)  # type: ignore[method-assign]
    BaseProcess.start = _asking_first(BaseProcess.start)  # type: ignore[method-assign]
    sys.addaudithook(_audit)


def _noting_starter(start: Callable[..., None]) -> Callable[..., None]:
    @wraps(start)
    def noting(thread: threading.Thread) -> None:
        if owner := current_owner():
            _starters[thread] = owner
        start(thread)

    return noting


def _passing_owner(submit: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(submit)
    def passing(pool: ThreadPoolExecutor, work: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        owner = current_owner()
        if owner is None:
            return submit(pool, work, *args, **keywords)

        def owned() -> Any:
            with owned_by(owner):
                return work(*args, **keywords)

        future = submit(pool, owned)
        if isinstance(owner, LiveTurn):
            _detach_workers(pool)
        return future

    return passing


def _check_private_names() -> None:
    if not (hasattr(thread_pools, "_threads_queues") and hasattr(ThreadPoolExecutor(), "_threads")):
        raise BadInputError(
            f"evalkit cannot run a function on Python {platform.python_version()}; run the agent as a command"
        )


def _detach_workers(pool: ThreadPoolExecutor) -> None:
    """Python waits at exit for a pool's workers, even daemons, and so for a tool that has hung.

    There is no public way to prevent that. These are the bridge's only private names.
    """
    for worker in list(pool._threads):
        if worker.daemon:
            thread_pools._threads_queues.pop(worker, None)  # type: ignore[attr-defined]


def _pointing_at_bridge(init: Callable[..., None]) -> Callable[..., None]:
    @wraps(init)
    def pointing(process: "subprocess.Popen[Any]", *args: Any, **keywords: Any) -> None:
        turn = _before_process()
        if turn is None:
            init(process, *args, **keywords)
            return
        given = keywords.get("env")
        keywords["env"] = child_environment(
            os.environ if given is None else given, turn.base_url, turn.api_key
        )
        init(process, *args, **keywords)
        turn.processes.append(process)

    return pointing


def _asking_first(start: Callable[..., None]) -> Callable[..., None]:
    @wraps(start)
    def asking(process: BaseProcess) -> None:
        _before_process()
        start(process)

    return asking


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _PROCESS_EVENTS:
        _before_process()
    elif event == "socket.connect":
        address = arguments[1]
        before_contact(address[:2] if isinstance(address, tuple) else address)


def _before_process() -> LiveTurn | None:
    """The running turn for which a process is about to start, if any."""
    turn = current_owner()
    if not isinstance(turn, LiveTurn) or turn.state == "finished":
        return None
    if turn.state == "stopped" or not turn.on_outside():
        raise RequestRefusedError("evalkit has stopped this turn")
    turn.started_process = True
    return turn
