"""Publishes turns while they are being run."""

import asyncio
from collections.abc import Sequence
from typing import Self

from evalkit.phoenix.links import Published
from evalkit.phoenix.publisher import Publisher
from evalkit.phoenix.server import connecting
from evalkit.records import ScoredTurn
from evalkit.runs.folder import Run


class LivePublisher:
    def __init__(self, runs: Sequence[Run]) -> None:
        self._phoenix = connecting()
        self._publishers = {run: Publisher(self._phoenix, run) for run in runs}
        self.published: list[Published] = []

    def add(self, run: Run, scored: ScoredTurn) -> None:
        self._publishers[run].add(scored)

    async def finish(self) -> None:
        runs = [run for run in self._publishers if run.has_turns]
        for done, run in enumerate(runs, 1):
            self.published.append(await self._publishers[run].finish(waiting=runs[done:]))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.gather(*(publisher.close() for publisher in self._publishers.values()))
        self._phoenix.cancel()
