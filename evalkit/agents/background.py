"""Runs async code for a caller that cannot await, even one inside a running event loop, as in a notebook."""

import asyncio
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

T = TypeVar("T")

GRACE = 15
"""Seconds that interrupted work gets to stop what it started."""
_loops: dict[int, asyncio.AbstractEventLoop] = {}
_starting = threading.Lock()


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    """The work runs in the caller's context, on one loop for the process. Ctrl-C cancels it."""
    ended = threading.Event()

    async def watched() -> T:
        try:
            return await work
        finally:
            ended.set()

    future = asyncio.run_coroutine_threadsafe(watched(), _loop())
    try:
        return future.result()
    except BaseException:
        if future.cancel():
            ended.wait(GRACE)
        raise


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        if (process := os.getpid()) not in _loops:  # a forked worker inherits the loop but not its thread
            _loops[process] = asyncio.new_event_loop()
            threading.Thread(target=_loops[process].run_forever, daemon=True, name="evalkit").start()
        return _loops[process]
