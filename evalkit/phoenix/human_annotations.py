"""What people said of a run's turns in Phoenix, for the audit of the judge."""

from collections.abc import AsyncIterator
from typing import NamedTuple

from evalkit.phoenix.annotations import AnnotationStore, by_a_person
from evalkit.phoenix.client import Client, batches
from evalkit.phoenix.experiments import find_experiment, read_runs, suite_name
from evalkit.phoenix.server import Phoenix
from evalkit.phoenix.traces import root_id, trace_id
from evalkit.phoenix.verdicts import OUR_NAMES, is_among
from evalkit.records import Json
from evalkit.runs.folder import Run

TurnKey = tuple[str, int, int]


class HumanAnnotation(NamedTuple):
    name: str
    label: str | None
    score: float | None
    explanation: str | None
    on_ours: bool = False
    """It has one of our names. A comment on such a row keeps our label, which is not their verdict."""
    child: str = ""
    """The name of the child span that it is on; empty when it is on the turn as a whole."""


async def human_annotations(phoenix: Phoenix, run: Run) -> dict[TurnKey, list[HumanAnnotation]]:
    """What people said of each turn: on any of its spans, on its trace or on its experiment run.

    For a run that was read from a live project, that takes in the trace that each turn came from.
    """
    traces: dict[str, TurnKey] = {}
    roots: dict[str, TurnKey] = {}
    for scored in run:
        turn = scored.turn
        traces[trace_id(run.info, turn)] = turn.key
        roots[root_id(run.info, turn)] = turn.key
        if turn.source.span_id:
            traces.setdefault(turn.source.trace_id, turn.key)  # later turns of a trace are its sub-agents'
            roots[turn.source.span_id] = turn.key
    traces.pop("", None)

    found: dict[TurnKey, list[HumanAnnotation]] = {}
    async with Client(phoenix) as client:
        if project := await client.find_project(suite_name(run.info)):
            async for key, annotation in _in_project(client, project["id"], traces, roots):
                found.setdefault(key, []).append(annotation)
        if experiment := await find_experiment(client, run.info):
            async for _, stored in read_runs(client, experiment["id"]):
                for evaluation in stored.evaluations.values():
                    if evaluation.kind == "HUMAN" and stored.trace_id in traces:
                        annotation = _human_annotation(evaluation.fields())
                        found.setdefault(traces[stored.trace_id], []).append(annotation)
    return found


async def _in_project(
    client: Client, project_id: str, traces: dict[str, TurnKey], roots: dict[str, TurnKey]
) -> AsyncIterator[tuple[TurnKey, HumanAnnotation]]:
    store = AnnotationStore(client, project_id)
    owners = {span_id: (key, "") for span_id, key in roots.items()}
    for batch in batches(traces, 100):
        for key, spans in (await client.span_outlines(project_id, batch)).items():
            parents = {span["span_id"]: span["parent_id"] for span in spans}
            for span in spans:
                owner = _owner(span["span_id"], parents, roots) or traces[key]
                owners.setdefault(span["span_id"], (owner, span["name"]))
    async for row in store.read(owners):
        if by_a_person(row) and row["name"] != "note":
            owner, child = owners[row["span_id"]]
            yield owner, _human_annotation(row, child)
    async for row in store.read(traces, "trace"):
        if by_a_person(row) and row["name"] != "note":
            yield traces[row["trace_id"]], _human_annotation(row)


def _owner(span_id: str, parents: dict[str, str], roots: dict[str, TurnKey]) -> TurnKey | None:
    """The turn whose own span is the nearest above this one."""
    seen = set()
    while span_id in parents and span_id not in roots and span_id not in seen:
        seen.add(span_id)
        span_id = parents[span_id]
    return roots.get(span_id)


def _human_annotation(row: Json, child: str = "") -> HumanAnnotation:
    result = row["result"] or {}
    label = result.get("label") or None
    on_ours = is_among(row["name"], OUR_NAMES)
    return HumanAnnotation(row["name"], label, result.get("score"), result.get("explanation"), on_ours, child)
