"""An experiment's runs, one for each turn, and their evaluations."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from evalkit.phoenix import marks
from evalkit.phoenix.annotations import as_mark, changes
from evalkit.phoenix.api import Api, each
from evalkit.phoenix.marks import Mark
from evalkit.phoenix.place import Place
from evalkit.phoenix.text import clip
from evalkit.phoenix.trace import trace_id
from evalkit.records import Json, RunInfo, ScoredTurn, Turn

_CALLS_SHOWN = 6
_RUNS = """query ($id: ID!, $after: String) { node(id: $id) { ... on Experiment {
  runs(first: 200, after: $after) {
    pageInfo { hasNextPage endCursor }
    edges { node { id traceId repetitionNumber example { id }
      annotations(first: 100) { edges { node { name label score explanation annotatorKind } } } } }
} } } }"""


@dataclass
class _Stored:
    id: str
    trace_id: str
    evaluations: set[Mark] = field(default_factory=set)


async def read_runs(api: Api, experiment_id: str) -> AsyncIterator[tuple[Json, list[Json]]]:
    """Each run with its evaluations. REST has these only as one unpaged download."""
    after = None
    while True:
        page = (await api.graphql(_RUNS, id=experiment_id, after=after))["node"]["runs"]
        for edge in page["edges"]:
            yield edge["node"], [item["node"] for item in edge["node"]["annotations"]["edges"]]
        if not page["pageInfo"]["hasNextPage"]:
            return
        after = page["pageInfo"]["endCursor"]


class Experiment:
    """Knows what the experiment holds, so that it writes only what differs."""

    def __init__(self, api: Api, info: RunInfo, place: Place) -> None:
        self._api, self._info, self._place = api, info, place
        self._stored: dict[tuple[str, int], _Stored] = {}
        self._known = place.new

    async def read(self) -> None:
        self._stored, self._known = {}, False
        async for run, rows in read_runs(self._api, self._place.experiment["id"]):
            found = {as_mark(row, row["annotatorKind"]) for row in rows if row["name"] in marks.EVALUATIONS}
            slot = run["example"]["id"], run["repetitionNumber"]
            self._stored[slot] = _Stored(run["id"], run["traceId"], found)
        self._known = True

    async def write_runs(self, turns: list[ScoredTurn]) -> int:
        """Returns how many were missing."""
        if not self._known:
            await self.read()
        lacking = [scored.turn for scored in turns if not self._run_of(scored.turn)]
        path = f"/experiments/{self._place.experiment['id']}/runs"
        new = [turn for turn in lacking if self._place.slot(turn) not in self._stored]
        if new and (ids := await self._api.bulk(path, {"data": list(map(self._body, new))})):
            for turn, key in zip(new, ids, strict=True):
                self._stored[self._place.slot(turn)] = _Stored(key, trace_id(self._info, turn))
        await each(self._write_run, [turn for turn in lacking if not self._run_of(turn)])
        return len(lacking)

    async def write_evaluations(self, turns: list[ScoredTurn]) -> int:
        """Returns how many were missing or out of date."""
        now = datetime.now(UTC).isoformat()
        runs = [(run, scored) for scored in turns if (run := self._run_of(scored.turn))]
        lacking = [
            (run, mark)
            for run, scored in runs
            for mark in changes(run.evaluations, marks.evaluations(scored))
        ]
        rows = [
            {
                "experiment_run_id": run.id,
                "name": mark.name,
                "annotator_kind": mark.kind,
                "result": mark.result,
            }
            | {"start_time": now, "end_time": now}
            for run, mark in lacking
        ]
        if rows and not await self._api.bulk("/experiment_evaluations", {"data": rows}):
            await each(lambda row: self._api.call("POST", "/v1/experiment_evaluations", row), rows)
        for run, mark in lacking:
            run.evaluations = {other for other in run.evaluations if other.name != mark.name} | {mark}
        return len(lacking)

    def _run_of(self, turn: Turn) -> _Stored | None:
        stored = self._stored.get(self._place.slot(turn))
        return stored if stored and stored.trace_id == trace_id(self._info, turn) else None

    async def _write_run(self, turn: Turn) -> None:
        slot = self._place.slot(turn)
        if earlier := self._stored.get(slot):  # an attempt that erred; this run is the only way to its trace
            await self._api.call("DELETE", f"/v1/traces/{earlier.trace_id}", allow=404)
        path = f"/v1/experiments/{self._place.experiment['id']}/runs"
        if answer := await self._api.call("POST", path, self._body(turn), allow=409):
            self._stored[slot] = _Stored(answer["data"]["id"], trace_id(self._info, turn))
        # A conflict means that it is there already, and the next reading finds it.

    def _body(self, turn: Turn) -> Json:
        (example, repetition), start = self._place.slot(turn), turn.started or self._info.started
        return {
            "dataset_example_id": example,
            "repetition_number": repetition,
            "trace_id": trace_id(self._info, turn),
            "output": _output(turn),
            "start_time": datetime.fromtimestamp(start, UTC).isoformat(),
            "end_time": datetime.fromtimestamp(start + turn.seconds, UTC).isoformat(),
            "error": (turn.cause or "error") if turn.ending == "error" else None,  # lets it be replaced
        }


def _output(turn: Turn) -> Json:
    """Short, since the compare page shows one a variant; and JSON, since it renders text as Markdown."""
    calls = []
    for call in turn.calls[:_CALLS_SHOWN]:
        pairs = (f"{key}={value!r}" for key, value in (call.arguments or {}).items())
        arguments = call.raw_arguments if call.arguments is None else ", ".join(pairs)
        status = f" → {call.result.status}" if call.result and call.failed else ""
        calls.append(f"{call.name}({clip(arguments, 120)}){status}")
    if len(turn.calls) > len(calls):
        calls.append(f"and {len(turn.calls) - len(calls)} more")
    ending = {} if turn.ending == "finished" else {"ending": turn.ending}
    return {"calls": calls, "reply": turn.reply and clip(turn.reply, 300), **ending}
