"""Publishes runs: in the background while their turns run, then from their folders until nothing differs."""

import asyncio
import contextlib
import logging
import shlex
from collections.abc import Iterable, Sequence
from typing import Self

from evalkit.phoenix import verdicts
from evalkit.phoenix.annotations import AnnotationStore, BySpan
from evalkit.phoenix.client import Client, LostError, PhoenixError, batches, for_each
from evalkit.phoenix.experiments import (
    Conversations,
    ExperimentRuns,
    ExperimentTarget,
    example_id,
    has_cases,
    read_runs,
)
from evalkit.phoenix.links import PassRates, Published, Tally, compared, remember
from evalkit.phoenix.server import Phoenix, connect_in_background
from evalkit.phoenix.traces import Span, TraceBuilder, is_verdict_span, otlp_requests, text_size, trace_id
from evalkit.records import BadInputError, IncompleteError, ScoredTurn
from evalkit.runs.folder import Run

logger = logging.getLogger(__name__)

Traces = dict[str, list[Span]]
"""By trace id."""

_BATCH = 100
"""Turns at a time. Their trace ids have to fit in one address."""
_QUEUE_BYTES = 32_000_000
_GATHER_SECONDS = 0.5
_PASSES = 4


async def publish(runs: Iterable[Run], phoenix: Phoenix | None = None) -> list[Published]:
    """Publish stored runs, or bring them up to date. By default they go where `server.connect` says."""
    runs = list(runs)
    for run in runs:
        if not run.has_turns:
            raise BadInputError(f"{run.shown}: this run has no turns to publish")
    async with LivePublisher(runs, phoenix) as publisher:
        await publisher.finish()
    return publisher.published


class LivePublisher:
    """Publishes runs while they are being made. Use it with `async with`, which starts Phoenix if need be.

    A Phoenix that is slow or away never holds up a turn: `finish` sends from the folders what is missing.
    """

    def __init__(self, runs: Sequence[Run], phoenix: Phoenix | None = None) -> None:
        self.published: list[Published] = []
        """The runs that `finish` has completed."""
        self._runs = runs
        self._phoenix = phoenix
        self._connecting: asyncio.Future[Phoenix] | None = None
        self._client: Client | None = None
        self._writers: dict[Run, _RunWriter] = {}
        self._preparing = asyncio.Lock()
        self._queues: dict[Run, dict[tuple[str, int, int], ScoredTurn]] = {run: {} for run in runs}
        self._queued_bytes = 0
        self._workers: dict[Run, asyncio.Task[None]] = {}
        self._finishing = asyncio.Event()

    async def __aenter__(self) -> Self:
        if not self._phoenix:
            self._connecting = connect_in_background()
        return self

    async def __aexit__(self, *_: object) -> None:
        pending: list[asyncio.Future[Phoenix] | asyncio.Task[None]] = list(self._workers.values())
        if self._connecting:
            pending.append(self._connecting)
        for work in pending:
            work.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        if self._client:
            await self._client.close()

    def add(self, run: Run, scored: ScoredTurn) -> None:
        """Send, in the background, a turn that is already in its run's folder. Call it in the event loop."""
        # A conversation waits for `finish`: until it has ended, a resume may replace any of its turns.
        if self._queued_bytes > _QUEUE_BYTES or not has_cases(run) or scored.turn.session_id:
            return
        self._take(run, [scored.turn.key])
        self._queues[run][scored.turn.key] = scored
        self._queued_bytes += _size(scored)
        if run not in self._workers or self._workers[run].done():
            self._workers[run] = asyncio.create_task(self._send_queue(run))

    async def finish(self) -> None:
        """Send what is missing, and return once all of it has been read back.

        Raises:
            IncompleteError: Phoenix failed. The text names the command that completes the runs.
        """
        self._finishing.set()
        await asyncio.gather(*self._workers.values())
        runs = [run for run in self._runs if run.has_turns]
        for done, run in enumerate(runs):
            try:
                writer = await self._writer(run)
                self.published.append(await writer.complete(run))
                if run is runs[-1]:
                    await self._join_logs(runs)
                    await self._tag_baselines(runs)
                    await self._link_worse_cases(runs)
            except IncompleteError as error:
                command = shlex.join(["evalkit", "publish", *(str(left.shown) for left in runs[done:])])
                raise IncompleteError(
                    f"{error}. The run is saved; `{command}` sends what is missing"
                ) from None

    async def _writer(self, run: Run) -> "_RunWriter":
        # Variants share a project and a dataset, so one makes them while the others wait.
        async with self._preparing:
            if self._connecting:
                self._phoenix = await asyncio.shield(self._connecting)
            assert self._phoenix, "use `async with`"
            self._client = self._client or Client(self._phoenix)
            if run not in self._writers:
                target = await ExperimentTarget.prepare(self._client, run, self._runs)
                self._writers[run] = _RunWriter(self._client, run, target)
            return self._writers[run]

    async def _send_queue(self, run: Run) -> None:
        queue = self._queues[run]
        while queue:
            try:
                writer = await self._writer(run)
                if len(queue) < _BATCH:  # a batch costs the server less than its turns one by one
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._finishing.wait(), _GATHER_SECONDS)
                await writer.write(self._take(run, list(queue)[:_BATCH]))
            except Exception as error:  # the run goes on; `finish` meets the same failure and reports it
                logger.debug("publishing is put off until the run ends: %s", error)
                self._take(run, list(queue))

    def _take(self, run: Run, keys: list[tuple[str, int, int]]) -> list[ScoredTurn]:
        queue = self._queues[run]
        turns = [queue.pop(key) for key in keys if key in queue]
        self._queued_bytes -= sum(map(_size, turns))
        return turns

    async def _join_logs(self, runs: list[Run]) -> None:
        """Each log has a dataset of its own. Those of the same conversations also join the first one's."""
        logs = [(run, item) for run, item in zip(runs, self.published, strict=True) if not has_cases(run)]
        for run, item in logs[1:]:
            await self._writers[run].copy_beside(self._writers[logs[0][0]], run, item)

    async def _tag_baselines(self, runs: list[Run]) -> None:
        """A dataset has one baseline: the first of these runs that can be it."""
        tagged = set()
        for run in runs:
            target = self._writers[run].target
            dataset_id = target.experiment["dataset_id"]
            assert self._client
            if dataset_id not in tagged and await target.tag_as_baseline(self._client):
                tagged.add(dataset_id)

    async def _link_worse_cases(self, runs: list[Run]) -> None:
        rates = {item.experiment["id"]: item.tally.rates for item in self.published}
        columns = compared(self.published)
        for run, item in zip(runs, self.published, strict=True):
            base = columns[item.experiment["dataset_id"]][0]
            if base["id"] not in rates:
                rates[base["id"]] = await self._writers[run].pass_rates_of(base["id"])
            item.worse = item.tally.worse_link(
                item.phoenix.url, item.project_id, base["name"], rates[base["id"]]
            )


class _RunWriter:
    """Brings one run's experiment runs, spans, evaluations and annotations in line with its turns."""

    def __init__(self, client: Client, run: Run, target: ExperimentTarget) -> None:
        self._client = client
        self._info = run.info
        self.target = target
        self._project = target.project["id"]
        self._experiment = ExperimentRuns(client, run.info, target)
        self._annotations = AnnotationStore(client, self._project)
        self._conversations = Conversations()

    async def complete(self, run: Run) -> Published:
        """Go through the folder until a whole pass finds nothing to write."""
        failure = PhoenixError(f"{self._client} does not keep all that it accepts")
        if any(case.is_conversation for case in run.cases):
            self._conversations = Conversations(run)
        for _ in range(_PASSES):
            tally = Tally(self._info)
            written = 0
            try:
                await self._annotations.wait()  # or this pass would take those in the queue for lost
                await self._experiment.refresh()
                shown = filter(self._conversations.is_shown, run)
                counted = (tally.count(each, self._conversations.deciding(each)) for each in shown)
                for batch in batches(counted, _BATCH, _size, _QUEUE_BYTES):
                    written += await self.write(batch)
            except LostError as error:
                if isinstance(failure, LostError):
                    raise
                logger.debug("%s; sending them again", error)
                failure = error
                continue
            if not written:
                others = await self.target.settle(self._client)
                experiment = self.target.experiment
                published = Published(self._client.phoenix, self._project, experiment, others, tally)
                remember(self._info, published)
                return published
        raise failure

    async def copy_beside(self, base: "_RunWriter", run: Run, published: Published) -> None:
        """Repeat a log's experiment on the base's dataset, with the same traces, and link to that one."""
        copy = await self.target.copy_beside(self._client, base.target)
        if copy is None:
            return
        experiment = ExperimentRuns(self._client, self._info, copy)
        await experiment.refresh()
        shared = (scored for scored in run if example_id(scored.turn) in copy.node_ids)
        for batch in batches(shared, _BATCH, _size, _QUEUE_BYTES):
            await experiment.write_runs([scored.turn for scored in batch])
            await experiment.write_evaluations(batch, self._conversations)
        published.others = await copy.settle(self._client)
        published.experiment = copy.experiment
        remember(self._info, published)

    async def write(self, turns: list[ScoredTurn]) -> int:
        """Write what differs between Phoenix and these turns, and return how many things that was."""
        traces: Traces = {}
        wanted: BySpan = {}
        for scored in turns:
            earlier = self.target.examples.earlier_exchanges.get(scored.turn.key)
            if scored.turn.session_id:
                earlier = self._conversations.earlier_exchanges(scored.turn)
            spans = TraceBuilder(self._info, scored, self.target.run_name, earlier).spans()
            traces[trace_id(self._info, scored.turn)] = spans
            wanted |= _annotations_of(scored, spans)

        # An experiment run is the only way to its trace, so an earlier attempt goes before its run does.
        last = [scored for scored in turns if not scored.turn.continues]
        plain = [scored.turn for scored in last]
        await for_each(self._remove_trace, await self._experiment.replaced_traces(plain))
        written = await self._experiment.write_runs(plain)

        stored = await self._stored_spans(traces)
        removed, outdated = await self._remove_old_verdicts(traces, stored)
        missing = _without(traces, stored)
        queued = await self._write_spans(missing, stored)
        written += removed + len(missing)
        written += await self._experiment.write_evaluations(last, self._conversations)
        # An annotation that arrives before its span is put off for ten seconds.
        await self._wait_for(queued)

        # The stored annotations are read last, so that no person's edit has time to slip in unseen.
        new = {span.id for spans in missing.values() for span in spans}
        wanted |= {span_id: [verdicts.OUTDATED] for span_id in outdated}
        changes = await self._annotations.compare({key: wanted[key] for key in wanted if key not in new})
        changes.write |= {key: wanted[key] for key in wanted if key in new and wanted[key]}
        await self._annotations.apply(changes)
        return written + len(changes)

    async def pass_rates_of(self, experiment_id: str) -> PassRates:
        """Those of another experiment on this run's cases, from its evaluations."""
        node_ids = self.target.node_ids
        case_ids = {node_ids.get(key): case_id for key, case_id in self.target.examples.chosen.items()}
        rates = PassRates()
        async for (example, _), run in read_runs(self._client, experiment_id):
            case_id, passed = case_ids.get(example), run.evaluations.get("passed")
            if case_id is not None and passed and passed.score is not None:
                rates.add(case_id, passed.score == 1)
        return rates

    async def _stored_spans(self, trace_ids: Iterable[str]) -> dict[str, set[str]]:
        """The ids of the spans that Phoenix holds, for each of these traces that it has."""
        outlines = await self._client.span_outlines(self._project, trace_ids)
        return {key: {span["span_id"] for span in spans} for key, spans in outlines.items()}

    async def _write_spans(self, traces: Traces, stored: dict[str, set[str]]) -> Traces:
        """Returns those that Phoenix may only have queued."""
        name = self.target.project["name"]
        # The bulk route takes whole traces alone.
        whole = {key: spans for key, spans in traces.items() if key not in stored}
        queued = {key: spans for key, spans in traces.items() if key in stored}
        for body in otlp_requests(name, queued):
            await self._client.call("POST", "/v1/traces", body)
        for body in otlp_requests(name, whole):
            if not await self._client.bulk(f"/projects/{self._project}/traces", body):
                await self._client.call("POST", "/v1/traces", body)
                queued = traces
        return queued

    async def _wait_for(self, traces: Traces) -> None:
        async def count_missing() -> int:
            nonlocal traces
            traces = _without(traces, await self._stored_spans(traces))
            return sum(map(len, traces.values()))

        if traces:
            await self._client.until_stored(count_missing, "spans")

    async def _remove_old_verdicts(self, traces: Traces, stored: dict[str, set[str]]) -> tuple[int, set[str]]:
        """Delete the spans of verdicts that have changed, but for those that someone has annotated.

        Returns how many were deleted, and the ids of those that were kept.
        """
        old = set()
        for key, spans in traces.items():
            unwanted = stored.get(key, set()) - {span.id for span in spans}
            old |= {span_id for span_id in unwanted if is_verdict_span(key, span_id)}
        kept = await self._annotations.annotated_by_others(old)
        await for_each(
            lambda span_id: self._client.call("DELETE", f"/v1/spans/{span_id}", allow=404), old - kept
        )
        return len(old - kept), kept

    async def _remove_trace(self, key: str) -> None:
        """Delete the trace of an attempt that erred. If someone has annotated it, mark it as outdated."""
        span_ids = (await self._stored_spans([key])).get(key, set())
        annotated = await self._annotations.annotated_by_others(span_ids)
        annotated |= await self._annotations.annotated_by_others([key], "trace")
        if not annotated:
            await self._client.call("DELETE", f"/v1/traces/{key}", allow=404)
            return
        outdated = {span_id: [verdicts.OUTDATED] for span_id in span_ids}
        await self._annotations.apply(await self._annotations.compare(outdated))


def _without(traces: Traces, stored: dict[str, set[str]]) -> Traces:
    """The spans that are not stored, in the traces that have any."""
    missing = {}
    for key, spans in traces.items():
        left = [span for span in spans if span.id not in stored.get(key, ())]
        if left:
            missing[key] = left
    return missing


def _annotations_of(scored: ScoredTurn, spans: list[Span]) -> BySpan:
    annotations = {spans[-1].id: verdicts.root_annotations(scored)}
    scores = scored.scores
    routed = [span for span in spans if span.kind == "DECISION"]
    for span, decision in zip(routed, scored.turn.decisions, strict=True):
        annotations[span.id] = verdicts.decision_annotations(decision, scores, is_first=span is routed[0])
    for span in spans:
        if span.kind == "EVALUATOR":
            annotations[span.id] = []  # a verdict that has come back is no longer outdated
    return annotations


def _size(scored: ScoredTurn) -> int:
    """Roughly the memory that it holds. The turns of a conversation share their history."""
    turn = scored.turn
    size = 20_000 + text_size(turn) + 2000 * len(turn.calls)
    if not turn.index:
        size += sum(map(text_size, turn.history))
    options = sum(len(decision.probabilities) for decision in turn.decisions)
    for step in turn.steps:
        options += sum(len(narrowing.kept) + len(narrowing.scores) for narrowing in step.narrowings)
    return size + 100 * options
