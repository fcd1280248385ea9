"""Hands jobs to crews on a Ray cluster, and brings their reports back."""

import asyncio
import math
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evalkit.records import EvalkitError, IncompleteError, Judgement, ScoredTurn, Source, Turn, Usage
from evalkit.runs.arms import Arm
from evalkit.runs.cluster.head import connected, gist
from evalkit.runs.cluster.worker import PROVIDER_VARIABLES, Orders, Worker, portable
from evalkit.runs.crew import Report
from evalkit.runs.jobs import Job
from evalkit.stages import score

_CLOSING_SECONDS = 10


@dataclass
class _Member:
    actor: Any
    source: dict[str, str]
    jobs: int = 0
    lost: bool = False


@dataclass
class Cluster:
    """Works as a crew does. Nothing is tried twice, since a lost turn's tools may have run."""

    arms: Sequence[Arm]
    members: list[_Member]
    on_usage: Callable[[Usage], None]

    async def work(self, job: Job) -> AsyncIterator[Report]:
        from ray.exceptions import RayError, RayTaskError

        if not (living := [member for member in self.members if not member.lost]):
            while any(member.jobs for member in self.members):  # their losses are still to be written
                await asyncio.sleep(0.05)
            raise IncompleteError("every Ray worker was lost; the turns that they had are saved as errors")
        member = min(living, key=lambda each: each.jobs)
        member.jobs += 1
        reached = dict(job.parts)
        parts = [(arm, scored and portable(scored)) for arm, scored in job.parts]
        try:
            async for ref in member.actor.work.remote(job._replace(parts=parts)):
                report, spent = await ref
                for usage in spent:
                    self.on_usage(usage)
                reached[report.arm] = report.scored.but(judgement=report.judgement)
                yield report
        except RayTaskError as error:
            raise error.cause if isinstance(error.cause, EvalkitError) else error from None
        except RayError:
            member.lost = True
            for report in self._losses(job, reached, member.source):
                yield report
        finally:
            member.jobs -= 1

    def _losses(
        self, job: Job, reached: dict[int, ScoredTurn | None], source: dict[str, str]
    ) -> Iterator[Report]:
        """An error for all that the worker still owed, which is what a resume looks for."""
        cause = f"the Ray worker {source['worker']} on {source['host']} was lost; its tools may have run"
        for place, scored in reached.items():
            arm = self.arms[place]
            if scored is None:
                case = next(case for case in arm.suite.cases if case.id == job.case_id)
                turn = Turn(
                    case_id=case.id,
                    variant=arm.settings.variant,
                    repetition=job.repetition,
                    setup=arm.suite.setup_for(case),
                    user=case.input.user_message,
                    ending="error",
                    cause=cause,
                    started=time.time(),
                    source=Source(**source),
                )
                yield Report(place, ScoredTurn(turn=turn, case=case, checked=score(turn, case)))
            elif arm.settings.judge and scored.awaits_judge:
                yield Report(place, scored, Judgement(note=cause, error=True))


@asynccontextmanager
async def open_cluster(arms: Sequence[Arm], on_usage: Callable[[Usage], None]) -> AsyncIterator[Cluster]:
    with connected(str(arms[0].settings.ray)) as ray:
        count = _worker_count(ray, arms[0])
        orders = _orders(arms, count)
        once = {"max_restarts": 0, "max_task_retries": 0}
        kind = ray.remote(num_cpus=1, scheduling_strategy="SPREAD", max_concurrency=100_000, **once)(Worker)
        actors = [kind.remote() for _ in range(count)]
        try:
            yield Cluster(arms, await asyncio.gather(*(_started(each, orders) for each in actors)), on_usage)
        finally:
            stopping = asyncio.gather(*(actor.stop.remote() for actor in actors), return_exceptions=True)
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping, _CLOSING_SECONDS)
            for actor in actors:
                ray.kill(actor)


def _worker_count(ray: Any, arm: Arm) -> int:
    """One for each free CPU. A local model takes a whole node."""
    if not (count := int(ray.available_resources().get("CPU", 0))):
        raise IncompleteError(f"the Ray cluster at {arm.settings.ray} has no free CPU")
    if arm.run.info.provenance.provider == "local":
        count = min(count, sum(node["Alive"] and "CPU" in node["Resources"] for node in ray.nodes()))
    return min(count, arm.settings.concurrency or 1)


def _orders(arms: Sequence[Arm], workers: int) -> Orders:
    agent = None
    if any(arm.settings.agent for arm in arms):
        from evalkit.bridge import spec

        agent = spec.given.get()
    share = math.ceil((arms[0].settings.concurrency or 1) / workers)
    return Orders(
        settings=[
            arm.settings.but(
                suite=arm.suite.path, catalogue=arm.run.info.settings["catalogue"], concurrency=share
            )
            for arm in arms
        ],
        suite_hashes=[arm.suite.hashes for arm in arms],
        evalkit=version("evalkit"),
        folder=str(Path.cwd()),
        provider={name: os.environ[name] for name in PROVIDER_VARIABLES if name in os.environ},
        agent=agent,
    )


async def _started(actor: Any, orders: Orders) -> _Member:
    from ray.exceptions import RayError

    try:
        return _Member(actor, await actor.start.remote(orders))
    except (RayError, TypeError) as error:  # the second is Ray's word for an agent that cannot be pickled
        cause = getattr(error, "cause", None)
        kind = type(cause) if isinstance(cause, EvalkitError) else IncompleteError
        raise kind(f"a Ray worker could not start: {gist(cause or error)}") from None
