"""An agent that goes round the bridge runs its tools unguarded, so its first turns go one at a time."""

import asyncio

from evalkit.records import IncompleteError

TRIALS = 3
"""More than one, since an agent may answer a greeting without a model."""
NEVER_CALLED = (
    "the agent never called the bridge, so nothing was recorded or guarded; "
    "its client must take its address from OPENAI_BASE_URL, or from a `base_url` parameter"
)


class Probation:
    def __init__(self) -> None:
        self._heard = False
        self._started = self._ended = self._bypassed = 0
        self._changed = asyncio.Event()

    async def start(self) -> None:
        while self._in_doubt and self._ended < self._started:
            self._changed.clear()
            await self._changed.wait()
        if self._bypassed >= TRIALS and not self._heard:
            raise IncompleteError(NEVER_CALLED)
        self._started += 1

    @property
    def _in_doubt(self) -> bool:
        """An agent that only crashes or hangs is let go on: one at a time, its time-outs would take days."""
        return not self._heard and (self._ended < TRIALS or self._bypassed > 0)

    def heard(self) -> None:
        self._heard = True
        self._changed.set()

    def end(self, bypassed: bool) -> None:
        self._ended += 1
        self._bypassed += bypassed
        self._changed.set()
