"""What people said of a run's turns in Phoenix, for the audit of the judge."""

from typing import NamedTuple

from evalkit.phoenix import annotations, place, trace
from evalkit.phoenix.api import Api
from evalkit.phoenix.experiment import read_runs
from evalkit.phoenix.server import Phoenix
from evalkit.records import Json
from evalkit.runs.folder import Run


class Annotation(NamedTuple):
    name: str
    label: str | None
    score: float | None
    explanation: str | None


async def human_annotations(phoenix: Phoenix, run: Run) -> dict[tuple[str, int, int], list[Annotation]]:
    """What people said of each turn, by its key: on its root span, its trace or its experiment run.

    For a run that was read from a live project, also on the span that each turn came from.
    """
    by_trace, by_span, by_source = {}, {}, {}
    for scored in run:
        turn = scored.turn
        by_trace[trace.trace_id(run.info, turn)] = by_span[trace.root_id(run.info, turn)] = turn.key
        if span_id := turn.source.span_id:
            by_source[span_id] = turn.key
    rows: list[tuple[tuple[str, int, int], Json]] = []
    async with Api(phoenix) as api:
        if project := await place.find_project(api, place.title(run.info)):
            for kind, keys in (("span", by_span | by_source), ("trace", by_trace)):
                async for row in annotations.read(api, project["id"], keys, kind):
                    if row["annotator_kind"] == "HUMAN":
                        rows.append((keys[row[f"{kind}_id"]], {**row, **(row["result"] or {})}))
        if experiment := await place.find_experiment(api, run.info):
            async for stored, evaluations in read_runs(api, experiment["id"]):
                if key := by_trace.get(stored["traceId"]):
                    rows += [(key, row) for row in evaluations if row["annotatorKind"] == "HUMAN"]
    found: dict[tuple[str, int, int], list[Annotation]] = {}
    for key, row in rows:
        if row["name"] != "note":
            said = Annotation(row["name"], row.get("label"), row.get("score"), row.get("explanation"))
            found.setdefault(key, []).append(said)
    return found
