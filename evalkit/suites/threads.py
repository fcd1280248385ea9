"""Runs users' code off the event loop, in daemon threads, so that code that hangs stops nothing else."""

import asyncio
import dis
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from evalkit._util.threads import as_ordinary, in_thread

T = TypeVar("T")

BLOCKED_AFTER = 0.5
"""Seconds without an answer after which the tools' event loop is given up as blocked."""


class ToolLoop:
    """The event loop that async tools share, as they would in production, with their clients and locks.

    When a tool blocks it, later calls move to a new one.
    """

    def __init__(self) -> None:
        self._loop: asyncio.AbstractEventLoop | None = None

    async def call(self, function: Callable[..., Any], args: list[Any], keywords: dict[str, Any]) -> Any:
        def start() -> Any:
            value = function(*args, **keywords)
            return asyncio.run(value) if inspect.iscoroutine(value) and _never_waits(value) else value

        value = await asyncio.wrap_future(in_thread(start))
        if inspect.isawaitable(value):
            loop = await self._responsive()
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_guarded(value), loop))
        return value

    def close(self) -> None:
        if self._loop:
            self._loop.call_soon_threadsafe(self._loop.stop)

    async def _responsive(self) -> asyncio.AbstractEventLoop:
        while loop := self._loop:
            ping = asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop)
            await asyncio.wait([asyncio.wrap_future(ping)], timeout=BLOCKED_AFTER)
            if ping.done():
                return loop
            if self._loop is loop:
                break
        loop = self._loop = asyncio.new_event_loop()
        in_thread(loop.run_forever).add_done_callback(lambda _: loop.close())
        return loop


def _never_waits(coroutine: Any) -> bool:
    """With no `await` in it, a coroutine is blocking code, and must not hold up the shared loop."""
    code = coroutine.cr_code
    return "asyncio" not in code.co_names and all(op.opname != "SEND" for op in dis.get_instructions(code))


async def _guarded(value: Awaitable[T]) -> T:
    try:
        return await value
    except (SystemExit, KeyboardInterrupt) as error:
        raise as_ordinary(error) from None
