"""Publishes a run: in the background while its turns run, then from its folder until nothing is missing."""

import asyncio
import contextlib
import inspect
import shlex
from collections.abc import Awaitable, Iterable

from evalkit.phoenix import place
from evalkit.phoenix.api import Api, LostError, PhoenixError, batches
from evalkit.phoenix.dataset import has_cases
from evalkit.phoenix.links import Published, Tally, remember
from evalkit.phoenix.sender import BATCH, Sender
from evalkit.phoenix.server import Phoenix, connecting
from evalkit.records import BadInputError, IncompleteError, ScoredTurn
from evalkit.runs.folder import Run

_QUEUE_BYTES = 32_000_000
_GATHER_SECONDS = 0.5
_PASSES = 4


class Publisher:
    """Several may share one Phoenix, or one task or future that is still finding it."""

    def __init__(self, phoenix: Phoenix | Awaitable[Phoenix], run: Run) -> None:
        self._phoenix, self._run = phoenix, run
        self._api: Api | None = None
        self._sender: Sender | None = None
        self._queue: dict[tuple[str, int, int], ScoredTurn] = {}
        self._queued_bytes = 0
        self._worker: asyncio.Task[None] | None = None
        self._finishing = asyncio.Event()

    def add(self, scored: ScoredTurn) -> None:
        """Sends a turn that is already in the run folder, in the background. Call it in the event loop.

        When Phoenix is far behind or away, the turn is left for `finish`, which reads the folder.
        """
        if self._queued_bytes > _QUEUE_BYTES or not has_cases(self._run):
            return
        self._queue[scored.turn.key] = scored
        self._queued_bytes += _size(scored)
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._send_queue())

    async def finish(self, waiting: Iterable[Run] = ()) -> Published:
        """Sends what is missing and returns once all of it has been read back.

        A failure names the command that completes this run and the runs `waiting` behind it.
        """
        try:
            self._finishing.set()
            if self._worker:
                await self._worker
            return await self._complete(await self._open())
        except IncompleteError as error:
            command = shlex.join(["evalkit", "publish", *(str(run.path) for run in (self._run, *waiting))])
            raise IncompleteError(f"{error}. The run is saved; `{command}` sends what is missing") from None
        finally:
            await self.close()

    async def close(self) -> None:
        """Stops sending, as when a run is interrupted. `finish` does this itself."""
        if self._worker:
            self._worker.cancel()
            await asyncio.gather(self._worker, return_exceptions=True)
        if self._api:
            await self._api.close()
        self._worker = self._api = self._sender = None

    async def _open(self) -> Sender:
        if inspect.isawaitable(self._phoenix):
            self._phoenix = asyncio.ensure_future(self._phoenix)  # a coroutine can be awaited only once
            self._phoenix = await asyncio.shield(self._phoenix)
        self._api = self._api or Api(self._phoenix)
        self._sender = self._sender or Sender(
            self._api, self._run.info, await place.prepare(self._api, self._run)
        )
        return self._sender

    async def _send_queue(self) -> None:
        while self._queue:
            try:
                sender = await self._open()
                if len(self._queue) < BATCH:  # a batch costs the server less than its turns one by one
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._finishing.wait(), _GATHER_SECONDS)
                batch = [self._queue.pop(key) for key in list(self._queue)[:BATCH]]
                self._queued_bytes -= sum(map(_size, batch))
                await sender.send(batch, look_first=not sender.place.new)
            except Exception:  # the run goes on; `finish` meets the same failure and reports it
                self._queue.clear()
                self._queued_bytes = 0

    async def _complete(self, sender: Sender) -> Published:
        failure = PhoenixError(f"{sender.api} does not keep all that it accepts")
        for _ in range(_PASSES):
            tally, written = Tally(self._run.info), 0
            try:
                await sender.settle()
                await sender.experiment.read()
                for batch in batches(map(tally.count, self._run), BATCH, _size, _QUEUE_BYTES):
                    written += await sender.send(batch, look_first=True)
            except LostError as error:
                if isinstance(failure, LostError):
                    raise
                failure = error
                continue
            if not written:
                known = await place.experiments(sender.api, sender.place.experiment["dataset_id"])
                where = sender.place
                remember(self._run.info, sender.api.phoenix)
                return Published(sender.api.phoenix, where.project["id"], where.experiment, known, tally)
        raise failure


async def publish(runs: Iterable[Run], phoenix: Phoenix | None = None) -> list[Published]:
    """Publishes stored runs, or completes them."""
    runs = list(runs)
    for run in runs:
        if not run.has_turns:
            raise BadInputError(f"{run.path}: this run has no turns to publish")
    phoenix = phoenix or await connecting()
    return [await Publisher(phoenix, run).finish(runs[done:]) for done, run in enumerate(runs, 1)]


def _size(scored: ScoredTurn) -> int:
    """Roughly the memory that it holds."""
    steps = [step for exchange in (*scored.turn.history, scored.turn) for step in exchange.steps]
    results = sum(len(call.result.text) for step in steps for call in step.calls if call.result)
    options = sum(len(decision.probabilities) for decision in scored.turn.decisions)
    options += sum(len(part.kept) + len(part.scores) for step in steps for part in step.narrowings)
    return 20_000 + len(scored.turn.user) + results + 100 * options
