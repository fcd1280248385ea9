"""Writes a batch of turns to their place in Phoenix: runs, spans, evaluations, annotations."""

from evalkit.phoenix import annotations, marks, otlp, trace
from evalkit.phoenix.annotations import Marks
from evalkit.phoenix.api import Api, until_stored
from evalkit.phoenix.experiment import Experiment
from evalkit.phoenix.place import Place
from evalkit.phoenix.trace import Span
from evalkit.records import RunInfo, ScoredTurn

Traces = dict[str, list[Span]]
"""By trace id."""
BATCH = 100
"""Turns at a time. Their trace ids have to fit in one address."""


class Sender:
    def __init__(self, api: Api, info: RunInfo, place: Place) -> None:
        self.api, self.place, self.experiment = api, place, Experiment(api, info, place)
        self._info = info
        self._project = place.project["id"]
        self._last_queued: Marks = {}

    async def send(self, turns: list[ScoredTurn], *, look_first: bool) -> int:
        """Writes what Phoenix lacks of these turns, and returns how many things that was."""
        traces = {trace.trace_id(self._info, s.turn): trace.spans(self._info, s.turn) for s in turns}
        wanted: Marks = {}
        for scored, spans in zip(turns, traces.values(), strict=True):
            wanted |= _marks(scored, spans)
        if look_first:
            traces = await self._unstored(traces)
            absent = {span.id for spans in traces.values() for span in spans}
            present = {key: wanted.pop(key) for key in list(wanted) if key not in absent}
            wanted |= await annotations.missing(self.api, self._project, present)

        written = await self.experiment.write_runs(turns) + len(traces) + len(wanted)
        queued = await self._write_spans(traces)
        written += await self.experiment.write_evaluations(turns)
        if queued:  # an annotation that arrives before its span is put off for ten seconds
            await self._wait_for(traces)
        await annotations.write(self.api, wanted)
        if wanted:
            self._last_queued = dict([wanted.popitem()])
        return written

    async def settle(self) -> None:
        """Waits for Phoenix's queue of annotations, so that the next look does not take them for lost."""
        last, self._last_queued = self._last_queued, {}
        await annotations.confirm(self.api, self._project, last)

    async def _write_spans(self, traces: Traces) -> bool:
        """Returns whether some are only queued. The bulk route refuses a trace that is partly stored."""
        queued = False
        for body in otlp.requests(self.place.project["name"], traces):
            if not await self.api.bulk(f"/projects/{self._project}/traces", body):
                await self.api.call("POST", "/v1/traces", body)
                queued = True
        return queued

    async def _wait_for(self, traces: Traces) -> None:
        async def left() -> int:
            nonlocal traces
            traces = await self._unstored(traces)
            return sum(map(len, traces.values()))

        await until_stored(self.api, left, "spans")

    async def _unstored(self, traces: Traces) -> Traces:
        condition = f"trace_id in {list(traces)}".replace(", ", ",")
        rows = self.api.pages(f"/v1/projects/{self._project}/traces", filter=condition, include_spans=True)
        stored = {span["span_id"] async for row in rows for span in row["spans"]}
        return {
            key: left for key in traces if (left := [span for span in traces[key] if span.id not in stored])
        }


def _marks(scored: ScoredTurn, spans: list[Span]) -> Marks:
    found = {spans[-1].id: marks.root_marks(scored)}
    routed = [span for span in spans if span.kind == "DECISION"]
    for span, decision in zip(routed, scored.turn.decisions, strict=True):
        found[span.id] = marks.decision_marks(decision, scored.scores, first=span is routed[0])
    return found
