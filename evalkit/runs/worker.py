"""Plays the turns of arms that have an `env`, in a child process for each environment.

A process has one environment, and an agent or tool may read it when it is imported. As on a cluster, the
children only play: the command stores, scores and judges. Messages are pickles, each after its length.
"""

import asyncio
import os
import pickle
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from functools import partial
from itertools import count, groupby
from typing import IO, Any

from evalkit._util.threads import in_thread
from evalkit.models.pool import Pool
from evalkit.records import EvalkitError, IncompleteError, Turn, Usage
from evalkit.runs.arms import Arm, load_suites
from evalkit.runs.environment import environment_of
from evalkit.runs.executor import Job, JobExecutor, PlayedTurn, open_executor
from evalkit.runs.settings import Settings
from evalkit.suites import Suite

_START = "import sys; sys.path[:] = sys.argv[1:]; from evalkit.runs.worker import main; main()"
_LENGTH_BYTES = 8
_CLOSING_SECONDS = 10


class _Worker:
    """The command's side of one child.

    A request has a number. The child answers it with any turns, and then None or an error.
    """

    def __init__(
        self, process: asyncio.subprocess.Process, positions: list[int], on_usage: Callable[[Usage], None]
    ) -> None:
        self.positions = positions
        """Those of its arms, in the experiment's list."""
        self._process = process
        self._on_usage = on_usage
        self._numbers = count()
        self._answers: dict[int, asyncio.Queue[PlayedTurn | Exception | None]] = {}
        self._reading = asyncio.create_task(self._read())

    async def ask(self, request: Job | list[Settings]) -> AsyncIterator[PlayedTurn]:
        if self._reading.done():
            raise self._lost()
        number = next(self._numbers)
        self._answers[number] = asyncio.Queue()
        self.send(number, request)
        while (answer := await self._answers[number].get()) is not None:
            if isinstance(answer, Exception):
                raise answer
            yield answer._replace(arm=self.positions[answer.arm])
        del self._answers[number]

    def send(self, number: int | None, request: object) -> None:
        assert self._process.stdin
        self._process.stdin.write(_framed((number, request)))

    async def close(self) -> None:
        """The end of its input tells the child to drop what it is doing, as it would if we were killed."""
        assert self._process.stdin
        self._process.stdin.close()
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._process.wait(), _CLOSING_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                self._process.kill()
            self._reading.cancel()

    async def _read(self) -> None:
        stream = self._process.stdout
        assert stream
        try:
            while True:
                length = int.from_bytes(await stream.readexactly(_LENGTH_BYTES))
                number, answer = pickle.loads(await stream.readexactly(length))
                if isinstance(answer, Usage):
                    self._on_usage(answer)
                else:
                    self._answers[number].put_nowait(answer)
        except asyncio.IncompleteReadError:
            pass
        finally:
            for answers in self._answers.values():
                answers.put_nowait(self._lost())

    def _lost(self) -> IncompleteError:
        return IncompleteError("the process of an arm with `env` ended early; its tools may have run")


class WorkerExecutor:
    """Plays a job on one arm after another. Only arms with the same environment share requests."""

    def __init__(self, workers: list[_Worker], parallel: bool) -> None:
        self._workers = workers
        # The children's fixtures may use one database, and no child knows what another is playing.
        self._turn_to_play = nullcontext() if parallel else asyncio.Lock()
        self._by_arm = {position: worker for worker in workers for position in worker.positions}

    async def play(self, job: Job) -> AsyncIterator[PlayedTurn]:
        async with self._turn_to_play:
            for worker, positions in groupby(job.arms, self._by_arm.__getitem__):
                own_positions = list(map(worker.positions.index, positions))
                async for played in worker.ask(job._replace(arms=own_positions)):
                    yield played

    def wind_down(self) -> None:
        for worker in self._workers:
            worker.send(None, None)


@asynccontextmanager
async def open_workers(
    arms: Sequence[Arm], on_usage: Callable[[Usage], None]
) -> AsyncIterator[WorkerExecutor]:
    """An arm with no `env` gets a child too, since this process imported its code under another's."""
    groups: dict[frozenset[tuple[str, str | None]], list[int]] = {}
    for position, arm in enumerate(arms):
        groups.setdefault(frozenset(arm.settings.env.items()), []).append(position)
    async with AsyncExitStack() as stack:
        workers = []
        for positions in groups.values():
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-c", _START, *sys.path),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=environment_of(arms[positions[0]].settings.env),
                start_new_session=True,  # Ctrl-C is the command's to handle
            )
            workers.append(_Worker(process, positions, on_usage))
            stack.push_async_callback(workers[-1].close)
        for worker in workers:
            own = [arms[position] for position in worker.positions]
            async for _ in worker.ask([arm.settings.but(suite=arm.suite.path, env={}) for arm in own]):
                pass
        yield WorkerExecutor(workers, all(arm.suite.parallel for arm in arms))


def main() -> None:
    """The child. Its standard streams are set aside first, since the user's code may use them."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(number: int | None, answer: object) -> None:
        with suppress(OSError):  # the command has gone, which the end of the requests will show
            answers.write(_framed((number, answer)))
            answers.flush()

    first = _receive(requests)
    if first:
        try:
            asyncio.run(_serve(*first, load_suites(first[1]), requests, send))
        except EvalkitError as error:
            send(first[0], error)
    sys.stdout.flush()
    os._exit(0)  # a thread that the user's code left behind must not keep it alive


async def _serve(
    number: int,
    settings: list[Settings],
    suites: list[Suite],
    requests: IO[bytes],
    send: Callable[[int | None, object], None],
) -> None:
    pool = Pool(settings[0].concurrency or 1, settings[0].request_timeout, lambda usage: send(None, usage))
    arms = list(zip(settings, suites, strict=True))
    async with pool, open_executor(arms, pool) as executor, asyncio.TaskGroup() as tasks:
        send(number, None)
        playing: set[asyncio.Task[None]] = set()
        while request := await asyncio.wrap_future(in_thread(lambda: _receive(requests))):
            number, job = request
            if job is None:
                executor.wind_down()
                continue
            task = tasks.create_task(_play(executor, job, partial(send, number)))
            playing.add(task)
            task.add_done_callback(playing.discard)
        for task in playing:
            task.cancel()


async def _play(executor: JobExecutor, job: Job, send: Callable[[object], None]) -> None:
    try:
        async for played in executor.play(job):
            # Through plain data, to drop cached properties, which need not be picklable.
            turn = Turn.model_validate(played.turn.model_dump())
            send(played._replace(turn=turn.but(setup=played.turn.setup.but())))
    except EvalkitError as error:
        send(error)
    else:
        send(None)


def _framed(message: object) -> bytes:
    data = pickle.dumps(message)
    return len(data).to_bytes(_LENGTH_BYTES) + data


def _receive(stream: IO[bytes]) -> tuple[int, Any] | None:
    """None at the end of the stream."""
    length = stream.read(_LENGTH_BYTES)
    return pickle.loads(stream.read(int.from_bytes(length))) if length else None
