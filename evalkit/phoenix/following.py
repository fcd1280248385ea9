"""Finish an experiment while its turns are being published."""

import asyncio
from collections.abc import Sequence

from evalkit.phoenix.links import Published
from evalkit.phoenix.publisher import Publisher
from evalkit.phoenix.server import connecting
from evalkit.records import EvalkitError, ScoredTurn
from evalkit.runs.arms import Arm
from evalkit.runs.runner import Ending, Watcher, finish


class Follower(Watcher):
    def __init__(self, arms: Sequence[Arm]) -> None:
        self._phoenix = connecting()
        self._publishers = {arm.run: Publisher(self._phoenix, arm.run) for arm in arms}
        self.published: list[Published] = []

    def done(self, arm: Arm, scored: ScoredTurn) -> None:
        self._publishers[arm.run].add(scored)

    async def complete(self) -> None:
        runs = [run for run in self._publishers if run.has_turns]
        for done, run in enumerate(runs, 1):
            self.published.append(await self._publishers[run].finish(waiting=runs[done:]))

    async def close(self) -> None:
        await asyncio.gather(*(publisher.close() for publisher in self._publishers.values()))
        self._phoenix.cancel()


async def finish_and_publish(arms: Sequence[Arm], *watchers: Watcher) -> tuple[Ending, list[Published]]:
    """A Phoenix that fails costs no turn: the ending says what is left to do."""
    follower = Follower(arms)
    try:
        ending = await finish(arms, follower, *watchers)
        try:
            await follower.complete()
        except EvalkitError as error:
            ending = ending._replace(shortfall=str(error))
        return ending, follower.published
    finally:
        await follower.close()
