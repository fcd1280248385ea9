"""A limit on requests in flight that backs off under rate limits and then recovers."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from evalkit.models.errors import TransientError


class Throttle:
    def __init__(self) -> None:
        self.limit = float("inf")
        self._in_flight = 0
        self._cuts = 0
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        while self._in_flight + 1 > self.limit:
            self._changed.clear()
            await self._changed.wait()
        self._in_flight += 1
        cuts_before = self._cuts
        try:
            yield
            self.limit += 0.25
        except TransientError as error:
            if error.code == 429 and cuts_before == self._cuts:  # one burst of refusals is one signal
                self.limit = max(1, min(self.limit, self._in_flight) * 0.6)
                self._cuts += 1
            raise
        finally:
            self._in_flight -= 1
            self._changed.set()
