"""A live project: reading its spans, and putting verdicts on them. These calls block."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime

from evalkit._util.text import hint
from evalkit.phoenix.annotations import AnnotationStore
from evalkit.phoenix.client import Client, batches
from evalkit.phoenix.links import Filter, Tally
from evalkit.phoenix.server import Phoenix
from evalkit.phoenix.verdicts import JUDGE_NAMES, root_annotations
from evalkit.records import BadInputError, Json, ScoredTurn
from evalkit.records.verdict import RUBRIC

_TRACES_A_PAGE = 50
_TRACE_OF_SPAN = """query ($id: ID!, $filter: String!) { node(id: $id) { ... on Project {
  spans(first: 1, filterCondition: $filter) { edges { node { context { traceId } } } }
} } }"""
_INPUT = "llm.input_messages."


def read_traces(phoenix: Phoenix, project: str, since: datetime | None = None) -> Iterator[list[Json]]:
    """All the spans of each trace that began since then, oldest first. One page is in memory at a time."""
    query: Json = {"order": "asc", "limit": _TRACES_A_PAGE}
    if since:
        query["start_time"] = since.astimezone().isoformat()
    with _opened(phoenix, project) as (runner, client, project_id):
        while True:
            page = runner.run(client.call("GET", f"/v1/projects/{project_id}/traces", **query))
            yield from runner.run(_spans_of(client, project_id, [row["trace_id"] for row in page["data"]]))
            if not page["next_cursor"]:
                return
            query["cursor"] = page["next_cursor"]


def read_trace(phoenix: Phoenix, project: str, span_id: str) -> list[Json]:
    """Every span of the trace that holds this span.

    Where evalkit published the trace as one turn of a long conversation, it gets its history back.
    """
    with _opened(phoenix, project) as (runner, client, project_id):
        # Before version 19.6 the REST list ignores a `span_id`, and answers with any span.
        answer = runner.run(client.graphql(_TRACE_OF_SPAN, id=project_id, filter=f"span_id == {span_id!r}"))
        edges = answer["node"]["spans"]["edges"]
        if not edges:
            raise BadInputError(f"the project {project!r} of {client} has no span {span_id!r}")
        (spans,) = runner.run(_spans_of(client, project_id, [edges[0]["node"]["context"]["traceId"]]))
        runner.run(_restore_history(client, project_id, spans))
        return spans


def write_verdicts(phoenix: Phoenix, project: str, turns: Iterable[ScoredTurn]) -> list[Filter]:
    """Annotate the span that each turn's `source` names, and read that back. Returns ready filters.

    What is already there is not written again, and scoring without the judge leaves its earlier votes.
    """
    tally = Tally()
    with _opened(phoenix, project) as (runner, client, project_id):
        store = AnnotationStore(client, project_id)
        runner.run(store.configure())
        for batch in batches(map(tally.count, turns), 150):
            judged = [scored for scored in batch if scored.stage_judgement]
            unjudged = [scored for scored in batch if not scored.stage_judgement]
            # Each scoring may ask about other rubrics, so those of an earlier one stay.
            runner.run(_annotate(store, judged, keep={RUBRIC}))
            runner.run(_annotate(store, unjudged, keep={RUBRIC, *JUDGE_NAMES}))
    return tally.filters(phoenix.url, project_id)


async def _annotate(store: AnnotationStore, turns: list[ScoredTurn], keep: set[str]) -> None:
    wanted = {
        scored.turn.source.span_id: [each for each in root_annotations(scored) if each.label != "unjudged"]
        for scored in turns
    }
    changes = await store.compare(wanted, keep)
    await store.apply(changes)
    await store.wait(changes.write)


@contextmanager
def _opened(phoenix: Phoenix, name: str) -> Iterator[tuple[asyncio.Runner, Client, str]]:
    client = Client(phoenix)
    with asyncio.Runner() as runner:
        try:
            yield runner, client, runner.run(_project_id(client, name))
        finally:
            runner.run(client.close())


async def _project_id(client: Client, name: str) -> str:
    if found := await client.find_project(name):
        return str(found["id"])
    names = [row["name"] async for row in client.pages("/v1/projects")]
    raise BadInputError(f"{client} has no project {name!r}{hint(name, names)}")


async def _spans_of(client: Client, project_id: str, trace_ids: list[str]) -> list[list[Json]]:
    if not trace_ids:
        return []
    found: dict[str, list[Json]] = {key: [] for key in trace_ids}
    path = f"/v1/projects/{project_id}/spans"
    async for span in client.pages(path, trace_id=trace_ids, order="asc", limit=500):
        found[span["context"]["trace_id"]].append(span)
    return [spans for spans in found.values() if spans]


async def _restore_history(client: Client, project_id: str, spans: list[Json]) -> None:
    """Put on the trace's first LLM span the messages that `TraceBuilder` left on earlier turns' spans."""
    for span in spans:
        attributes = span["attributes"]
        is_first = attributes.get("metadata.step") == 0 and "metadata.new_messages" in attributes
        if is_first and "metadata.earlier_messages" in attributes:
            break
    else:
        return
    earlier = []
    session = f"session.id:{attributes['session.id']}"
    async for span in client.pages(
        f"/v1/projects/{project_id}/spans", attribute=session, span_kind="LLM", limit=500
    ):
        if span["attributes"]["metadata.turn"] < attributes["metadata.turn"]:
            earlier.append(span["attributes"])
    earlier.sort(key=lambda other: (other["metadata.turn"], other["metadata.step"]))

    messages, own = _old_and_new_messages(attributes)
    for other in earlier:
        messages += _old_and_new_messages(other)[1]
        messages += _messages(other, "llm.output_messages.")
    for key in [key for key in attributes if key.startswith(_INPUT)]:
        del attributes[key]
    for position, message in enumerate(messages + own):
        for key, value in message.items():
            attributes[f"{_INPUT}{position}.{key}"] = value


def _old_and_new_messages(attributes: Json) -> tuple[list[Json], list[Json]]:
    messages = _messages(attributes, _INPUT)
    first_new = len(messages) - attributes["metadata.new_messages"]
    return messages[:first_new], messages[first_new:]


def _messages(attributes: Json, prefix: str) -> list[Json]:
    """The flat attributes of each message under this prefix, in order."""
    by_position: dict[int, Json] = {}
    for key, value in attributes.items():
        if key.startswith(prefix):
            position, _, rest = key.removeprefix(prefix).partition(".")
            by_position.setdefault(int(position), {})[rest] = value
    return [by_position[position] for position in sorted(by_position)]
