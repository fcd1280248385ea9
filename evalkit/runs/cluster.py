"""Plays turns on a Ray cluster. The workers only play: the command stores, scores and judges."""

import asyncio
import math
import os
import platform
import re
import uuid
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from evalkit._util.secrets import Redactor, redact
from evalkit.models.choice import PROVIDER_VARIABLES
from evalkit.models.pool import Pool
from evalkit.records import BadInputError, EvalkitError, IncompleteError, Source, Turn, Usage
from evalkit.runs.arms import Arm, load_suites
from evalkit.runs.executor import Job, JobExecutor, PlayedTurn, next_turn, open_executor, opening_turn
from evalkit.runs.settings import Settings
from evalkit.suites.conversations import case_for_turn

_ANSWER_SECONDS = 5
_CLOSING_SECONDS = 10


class WorkerConfig(NamedTuple):
    """Sent as a call's argument: Ray logs a runtime environment, and stores a constructor's arguments."""

    settings: list[Settings]
    suite_hashes: list[dict[str, str]]
    evalkit_version: str
    folder: str
    provider_variables: dict[str, str]


class Worker:
    """The Ray actor: a `JobExecutor` in a process on the cluster."""

    def __init__(self) -> None:
        self._spent: list[Usage] = []
        self._stopping = asyncio.Event()

    async def start(self, config: WorkerConfig) -> Source:
        """Returns where it runs, once it can play."""
        import ray

        node = ray.get_runtime_context().get_node_id()[:12]
        self._source = Source(host=platform.node(), node=node, worker=str(os.getpid()))
        self._executor: asyncio.Future[JobExecutor] = asyncio.Future()
        self._serving = asyncio.create_task(self._serve(config))
        either: list[asyncio.Future[Any]] = [self._executor, self._serving]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if self._serving.done():
            self._serving.result()
        return self._source

    async def play(self, job: Job) -> AsyncIterator[tuple[PlayedTurn, list[Usage]]]:
        """Each turn comes with what this worker has spent since its last."""
        async for played in self._executor.result().play(job):
            # Through plain data, to drop cached properties, which need not be picklable.
            turn = Turn.model_validate(played.turn.model_dump())
            turn.source = self._source
            redactor = Redactor()  # a node has secrets that the command does not know
            turn = redactor.data(turn).but(setup=redactor.data(played.turn.setup.but()))
            spent, self._spent = self._spent, []
            yield played._replace(turn=turn), spent

    async def wind_down(self) -> None:
        self._executor.result().wind_down()

    async def stop(self) -> None:
        self._stopping.set()
        await self._serving

    async def _serve(self, config: WorkerConfig) -> None:
        """One task opens and closes the executor, as MCP connections require."""
        _adopt(config)
        suites = load_suites(config.settings)
        for suite, wanted in zip(suites, config.suite_hashes, strict=True):
            differing = [part for part in wanted if suite.hashes.get(part) != wanted[part]]
            if differing:
                raise BadInputError(f"its copy of the suite {suite.name} differs ({', '.join(differing)})")
        first = config.settings[0]
        arms = list(zip(config.settings, suites, strict=True))
        pool = Pool(first.concurrency or 1, first.request_timeout, lambda usage: self._spent.append(usage))
        async with pool, open_executor(arms, pool) as executor:
            self._executor.set_result(executor)
            await self._stopping.wait()


def _adopt(config: WorkerConfig) -> None:
    """The command's provider stands in for the node's own, so that the run's provenance is true."""
    own = version("evalkit")
    if own != config.evalkit_version:
        raise BadInputError(f"it has evalkit {own}, and this command has {config.evalkit_version}")
    for name in PROVIDER_VARIABLES:
        os.environ.pop(name, None)
    os.environ.update(config.provider_variables)
    with suppress(OSError):
        os.chdir(config.folder)


@dataclass
class _WorkerHandle:
    actor: Any
    source: Source
    jobs: int = 0
    lost: bool = False


@dataclass
class ClusterExecutor:
    """Hands each job to the least busy worker. None is tried twice: a lost turn's tools may have run."""

    arms: Sequence[Arm]
    workers: list[_WorkerHandle]
    on_usage: Callable[[Usage], None]

    async def play(self, job: Job) -> AsyncIterator[PlayedTurn]:
        from ray.exceptions import RayError, RayTaskError

        living = [worker for worker in self.workers if not worker.lost]
        if not living:
            while any(worker.jobs for worker in self.workers):  # their losses are still to be stored
                await asyncio.sleep(0.05)
            raise IncompleteError("every Ray worker was lost; the turns that they had are saved as errors")
        worker = min(living, key=lambda each: each.jobs)
        worker.jobs += 1
        owed: dict[int, PlayedTurn | None] = dict.fromkeys(job.arms)
        """By arm, the last turn so far of a case that has not ended."""
        try:
            async for reference in worker.actor.play.remote(job):
                played, spent = await reference
                for usage in spent:
                    self.on_usage(usage)
                owed[played.arm] = played
                if not played.turn.continues:
                    del owed[played.arm]
                yield played
        except RayTaskError as error:
            raise error.cause if isinstance(error.cause, EvalkitError) else error from None
        except RayError:
            worker.lost = True
            for position, last in owed.items():
                yield _lost_turn(position, self.arms[position], job, last, worker.source)
        finally:
            worker.jobs -= 1

    def wind_down(self) -> None:
        for worker in self.workers:
            if not worker.lost:
                worker.actor.wind_down.remote()


def _lost_turn(position: int, arm: Arm, job: Job, last: PlayedTurn | None, source: Source) -> PlayedTurn:
    """An error, which is what a resume looks for."""
    case = next(case for case in arm.suite.cases if case.id == job.case_id)
    cause = f"the Ray worker {source.worker} on {source.host} was lost; its tools may have run"
    if last:
        turn = next_turn(last.turn)
    else:
        turn = opening_turn(arm.settings, arm.suite, case, job.repetition, str(uuid.uuid4()))
    turn = turn.but(ending="error", cause=cause, source=source)
    return PlayedTurn(position, turn, case_for_turn(case, turn))


@asynccontextmanager
async def open_cluster(
    arms: Sequence[Arm], on_usage: Callable[[Usage], None]
) -> AsyncIterator[ClusterExecutor]:
    with _connected(str(arms[0].settings.ray)) as ray:
        count = _worker_count(ray, arms[0]) if all(arm.suite.parallel for arm in arms) else 1
        config = _worker_config(arms, count)
        remote = ray.remote(
            num_cpus=1,
            scheduling_strategy="SPREAD",
            max_concurrency=100_000,
            max_restarts=0,
            max_task_retries=0,
        )(Worker)
        actors = [remote.remote() for _ in range(count)]
        try:
            workers = await asyncio.gather(*(_started(actor, config) for actor in actors))
            yield ClusterExecutor(arms, workers, on_usage)
        finally:
            stopping = asyncio.gather(*(actor.stop.remote() for actor in actors), return_exceptions=True)
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping, _CLOSING_SECONDS)
            for actor in actors:
                ray.kill(actor)


def _worker_count(ray: Any, arm: Arm) -> int:
    """One for each free CPU. A local model takes a whole node."""
    count = int(ray.available_resources().get("CPU", 0))
    if not count:
        raise IncompleteError(f"the Ray cluster at {arm.settings.ray} has no free CPU")
    if arm.run.info.provenance.provider == "local":
        nodes = [node for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]
        count = min(count, len(nodes))
    return min(count, arm.settings.concurrency or 1)


def _worker_config(arms: Sequence[Arm], workers: int) -> WorkerConfig:
    share = math.ceil((arms[0].settings.concurrency or 1) / workers)
    models = [str(arm.settings.model) for arm in arms]
    models += [str(arm.settings.user_model or arm.settings.judge_model) for arm in arms]
    # A model's name may end in the variable that holds its key.
    names = {*PROVIDER_VARIABLES, *(model.rpartition("#")[2] for model in models if "#" in model)}
    return WorkerConfig(
        settings=[arm.settings.but(suite=arm.suite.path, concurrency=share) for arm in arms],
        suite_hashes=[arm.suite.hashes for arm in arms],
        evalkit_version=version("evalkit"),
        folder=str(Path.cwd()),
        provider_variables={name: os.environ[name] for name in names if name in os.environ},
    )


async def _started(actor: Any, config: WorkerConfig) -> _WorkerHandle:
    from ray.exceptions import RayError

    try:
        return _WorkerHandle(actor, await actor.start.remote(config))
    except (RayError, TypeError) as error:  # the second is Ray's word for an agent that cannot be pickled
        cause = getattr(error, "cause", None)
        kind = type(cause) if isinstance(cause, EvalkitError) else IncompleteError
        raise kind(f"a Ray worker could not start: {_one_line(cause or error)}") from None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    """The `ray` module, connected. A connection that the calling program made is used, and left open."""
    found = re.fullmatch(r"auto|(?:[\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", address)
    if not found or int(found[1] or 0) > 65535:  # for some other words, Ray would start a cluster
        raise BadInputError(
            "--ray takes the HOST:PORT of a cluster's head, as `ray start` prints it, or auto"
        )
    try:
        import ray
    except ImportError:
        raise BadInputError("--ray needs Ray; install it with `pip install ray`") from None
    if ray.is_initialized():
        yield ray
        return
    if address != "auto" and not _answers(address):
        raise BadInputError(f"no Ray cluster answers at {address}; check --ray, or give --ray '' to run here")
    try:
        ray.init(address, log_to_driver=False, logging_level="CRITICAL")
    except (OSError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        raise BadInputError(f"cannot join the Ray cluster at {address}: {_one_line(error)}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


def _answers(address: str) -> bool:
    """Ray itself tries a wrong address for many minutes. This check does not speak its TLS."""
    import grpc

    if os.environ.get("RAY_USE_TLS", "").lower() in ("1", "true"):
        return True
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        try:
            channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=_ANSWER_SECONDS)
        except grpc.RpcError as error:
            return bool(error.code() == grpc.StatusCode.UNAUTHENTICATED)
    return True


def _one_line(error: BaseException) -> str:
    """One line of an error of Ray's: the first, or a traceback's last."""
    text = redact(str(error))
    lines = [line.strip() for line in text.splitlines() if line.strip()] or [type(error).__name__]
    line = lines[-1] if "Traceback" in text else lines[0]
    return line[:300]
