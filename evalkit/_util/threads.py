"""Concurrency: daemon threads for code that may hang, background event loops, and a bounded task pool."""

import asyncio
import contextlib
import contextvars
import os
import threading
from collections.abc import Awaitable, Callable, Iterable
from concurrent.futures import Future, InvalidStateError
from typing import TypeVar

T = TypeVar("T")

GRACE_SECONDS = 15
"""How long interrupted work gets to stop what it started."""


class UserExitError(Exception):
    """Stands for an exception that asyncio would take as its own signal, such as SystemExit."""


def as_ordinary(error: BaseException) -> Exception:
    """The error in a form that can cross a future without stopping the event loop."""
    if isinstance(error, Exception) and not isinstance(error, StopIteration):
        return error
    return UserExitError(repr(error))


def in_thread(work: Callable[[], T]) -> Future[T]:
    """Start the work in a daemon thread, with an empty context. If it hangs, the process can still exit."""
    future: Future[T] = Future()

    def run() -> None:
        with contextlib.suppress(InvalidStateError):  # the caller has stopped waiting
            try:
                future.set_result(work())
            except BaseException as error:
                future.set_exception(as_ordinary(error))

    threading.Thread(target=contextvars.Context().run, args=(run,), daemon=True, name="evalkit").start()
    return future


class BackgroundLoop:
    """An event loop in a daemon thread, started on first use."""

    def __init__(self) -> None:
        # By process: a forked worker inherits the loop, but not the thread that runs it.
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}
        self._starting = threading.Lock()

    @property
    def loop(self) -> asyncio.AbstractEventLoop:
        process = os.getpid()
        with self._starting:
            if process not in self._loops:
                self._loops[process] = asyncio.new_event_loop()
                in_thread(self._loops[process].run_forever)
            return self._loops[process]

    def wait_for(self, work: Awaitable[T]) -> T:
        """Run the work on the loop, in the caller's context, and block until it ends. Ctrl-C cancels it."""
        ended = threading.Event()

        async def watched() -> T:
            try:
                return await work
            except SystemExit as error:
                raise as_ordinary(error) from None
            finally:
                ended.set()

        future = asyncio.run_coroutine_threadsafe(watched(), self.loop)
        try:
            return future.result()
        except BaseException:
            if future.cancel():
                ended.wait(GRACE_SECONDS)
            raise


wait_for = BackgroundLoop().wait_for
"""Run evalkit's own async code from a caller that cannot await, even inside a notebook's event loop."""


async def work_through(items: Iterable[T], work: Callable[[T], Awaitable[object]], at_once: int) -> None:
    """Work on the items, so many at once. The first failure stops the rest, and is raised as it is."""
    queue = iter(items)

    async def worker() -> None:
        for item in queue:
            await work(item)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(at_once):
                workers.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
