"""Work that is done once for each catalogue, however many turns ask at the same moment."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")
_KEPT = 16


class AsyncCache(Generic[T]):
    """Keeps the latest values. Unlike `functools.cache` it awaits them, and does not keep a failure."""

    def __init__(self) -> None:
        self._values: dict[Hashable, T] = {}
        self._lock = asyncio.Lock()

    async def get(self, key: Hashable, build: Callable[[], Awaitable[T]]) -> T:
        if key not in self._values:
            async with self._lock:
                if key not in self._values:
                    self._values[key] = await build()
                    if len(self._values) > _KEPT:
                        del self._values[next(iter(self._values))]
        return self._values[key]
