"""A live project: reading its spans, and putting verdicts on them. These calls block."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from difflib import get_close_matches

from evalkit.phoenix import annotations, marks, place
from evalkit.phoenix.api import Api, batches
from evalkit.phoenix.colours import add_colours
from evalkit.phoenix.links import Link, Tally
from evalkit.phoenix.server import Phoenix
from evalkit.records import BadInputError, Json, ScoredTurn

_TRACES = 50


def read_traces(phoenix: Phoenix, project: str, since: datetime | None = None) -> Iterator[list[Json]]:
    """All the spans of each trace that began since then, oldest first. One page is in memory at a time."""
    with _opened(phoenix, project) as (runner, api, project_id):
        query: Json = {
            "start_time": since and since.astimezone().isoformat(),
            "order": "asc",
            "limit": _TRACES,
        }
        while True:
            page = runner.run(api.call("GET", f"/v1/projects/{project_id}/traces", **query))
            yield from runner.run(_traces(api, project_id, [row["trace_id"] for row in page["data"]]))
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]


def read_trace(phoenix: Phoenix, project: str, span_id: str) -> list[Json]:
    """Every span of the trace that holds this span."""
    with _opened(phoenix, project) as (runner, api, project_id):
        found = runner.run(api.call("GET", f"/v1/projects/{project_id}/spans", span_id=span_id))["data"]
        if not found:
            raise BadInputError(f"the project {project!r} of {api} has no span {span_id!r}")
        return runner.run(_traces(api, project_id, [found[0]["context"]["trace_id"]]))[0]


def write_verdicts(phoenix: Phoenix, project: str, turns: Iterable[ScoredTurn]) -> list[Link]:
    """Annotates the span that each turn's `source` names, and reads that back. Returns ready filters.

    What is already there is not written again, and scoring without the judge leaves its earlier votes.
    """
    tally = Tally()
    with _opened(phoenix, project) as (runner, api, project_id):
        runner.run(add_colours(api, project_id))
        wanted = (
            (scored.turn.source.span_id, marks.root_marks(scored)) for scored in map(tally.count, turns)
        )
        for batch in batches(wanted, 150):
            lacking = runner.run(annotations.missing(api, project_id, dict(batch), withdraw=False))
            runner.run(annotations.write(api, lacking))
            runner.run(annotations.confirm(api, project_id, lacking))
    return tally.links(phoenix, project_id)


@contextmanager
def _opened(phoenix: Phoenix, name: str) -> Iterator[tuple[asyncio.Runner, Api, str]]:
    api = Api(phoenix)
    with asyncio.Runner() as runner:
        try:
            yield runner, api, runner.run(_project_id(api, name))
        finally:
            runner.run(api.close())


async def _project_id(api: Api, name: str) -> str:
    if found := await place.find_project(api, name):
        return str(found["id"])
    names = [row["name"] async for row in api.pages("/v1/projects")]
    nearest = ", ".join(map(repr, get_close_matches(name, names, cutoff=0)))
    raise BadInputError(f"{api} has no project {name!r}; the nearest are {nearest}")


async def _traces(api: Api, project_id: str, trace_ids: list[str]) -> list[list[Json]]:
    found: dict[str, list[Json]] = {key: [] for key in trace_ids}
    if found:
        async for span in api.pages(
            f"/v1/projects/{project_id}/spans", trace_id=trace_ids, order="asc", limit=500
        ):
            found[span["context"]["trace_id"]].append(span)
    return [spans for spans in found.values() if spans]
