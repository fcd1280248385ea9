"""A crew in a process on a Ray cluster, and what passes between it and the command. It writes no result."""

import asyncio
import contextlib
import os
import platform
from collections.abc import AsyncIterator, Callable
from importlib.metadata import version
from typing import Any, NamedTuple

from evalkit.records import BadInputError, ScoredTurn, Usage
from evalkit.runs.arms import suites_of
from evalkit.runs.crew import Crew, Report, open_crew
from evalkit.runs.jobs import Job
from evalkit.runs.settings import Settings

PROVIDER_VARIABLES = ("OPENAI_API_KEY", "OPENAI_BASE_URL")


class Orders(NamedTuple):
    """Sent as a call's argument: Ray logs a runtime environment, and stores a constructor's arguments."""

    settings: list[Settings]
    suite_hashes: list[dict[str, str]]
    evalkit: str
    folder: str
    provider: dict[str, str]
    agent: Callable[..., Any] | None
    """The function that the Python API was handed, if any."""


class Worker:
    def __init__(self) -> None:
        self._spent: list[Usage] = []
        self._stopping = asyncio.Event()

    async def start(self, orders: Orders) -> dict[str, str]:
        """Returns its provenance once it can play."""
        import ray

        node = ray.get_runtime_context().get_node_id()[:12]
        self._source = {"host": platform.node(), "node": node, "worker": str(os.getpid())}
        self._crew: asyncio.Future[Crew] = asyncio.Future()
        self._serving = asyncio.create_task(self._serve(orders))
        either: list[asyncio.Future[Any]] = [self._crew, self._serving]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._serving.done():
            self._serving.result()
        return self._source

    async def work(self, job: Job) -> AsyncIterator[tuple[Report, list[Usage]]]:
        """Each report comes with what this worker has spent since its last."""
        async for report in self._crew.result().work(job):
            if not report.judgement:
                report.scored.turn.source = report.scored.turn.source.but(**self._source)
            spent, self._spent = self._spent, []
            yield report._replace(scored=portable(report.scored)), spent

    async def stop(self) -> None:
        self._stopping.set()
        await self._serving

    async def _serve(self, orders: Orders) -> None:
        """One task opens and closes the crew, as MCP connections require."""
        _adopt(orders)
        suites = suites_of(orders.settings)
        for suite, wanted in zip(suites, orders.suite_hashes, strict=True):
            if differing := [part for part in wanted if suite.hashes.get(part) != wanted[part]]:
                raise BadInputError(f"its copy of the suite {suite.name} differs ({', '.join(differing)})")
        arms = list(zip(orders.settings, suites, strict=True))
        async with open_crew(arms, lambda usage: self._spent.append(usage)) as crew:
            self._crew.set_result(crew)
            await self._stopping.wait()


def portable(scored: ScoredTurn) -> ScoredTurn:
    """A copy without cached properties, which need not be picklable."""
    copy = ScoredTurn.model_validate(scored.model_dump())
    copy.turn.setup = scored.turn.setup.but()
    return copy


def _adopt(orders: Orders) -> None:
    """The command's provider stands in for the node's own, so that the run's provenance is true."""
    if (own := version("evalkit")) != orders.evalkit:
        raise BadInputError(f"it has evalkit {own}, and this command has {orders.evalkit}")
    for name in PROVIDER_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(orders.provider)
    with contextlib.suppress(OSError):
        os.chdir(orders.folder)
    if orders.agent:
        from evalkit.bridge import spec

        spec.given.set(orders.agent)
