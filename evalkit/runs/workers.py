"""Work through a queue with a fixed number of tasks."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from typing import TypeVar

T = TypeVar("T")


async def work_through(queue: Iterator[T], work: Callable[[T], Awaitable[object]], at_once: int) -> None:
    """The first failure stops the other tasks, and is raised as it is."""

    async def worker() -> None:
        for item in queue:
            await work(item)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(at_once):
                workers.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
