"""Brings the annotations of stored spans in line with our marks."""

from collections.abc import AsyncIterator, Iterable

from evalkit.phoenix.api import Api, batches, until_stored
from evalkit.phoenix.marks import OURS, Mark
from evalkit.records import Json

Marks = dict[str, list[Mark]]
"""By span id."""


async def read(api: Api, project_id: str, ids: Iterable[str], kind: str = "span") -> AsyncIterator[Json]:
    """The annotations on these spans, or traces."""
    for batch in batches(ids, 150):  # ids travel in the address, which proxies limit
        query: Json = {f"{kind}_ids": batch, "limit": 5000, "allow": 404}
        async for row in api.pages(f"/v1/projects/{project_id}/{kind}_annotations", **query):
            yield row


async def missing(api: Api, project_id: str, wanted: Marks, withdraw: bool = True) -> Marks:
    """The marks that Phoenix lacks or holds with another value, and the withdrawal of those not wanted."""
    stored: dict[str, set[Mark]] = {span_id: set() for span_id in wanted}
    async for row in read(api, project_id, wanted):
        mark = as_mark({**row, **(row["result"] or {})}, row["annotator_kind"], row["identifier"])
        if mark.identifier == OURS or (mark.name, mark.kind) == ("judge_vote", "LLM"):
            stored[row["span_id"]].add(mark)
    if not withdraw:
        stored = {key: stored[key] & set(wanted[key]) for key in wanted}
    return {key: marks for key in wanted if (marks := changes(stored[key], wanted[key]))}


async def write(api: Api, marks: Marks) -> None:
    """Queues them, which costs the server a quarter of a direct write. Their spans must be stored."""
    rows = (
        {
            "span_id": key,
            "name": m.name,
            "annotator_kind": m.kind,
            "identifier": m.identifier,
            "result": m.result,
        }
        for key in marks
        for m in marks[key]
    )
    for batch in batches(rows, 600):
        if not await api.bulk("/span_annotations", {"data": batch}):
            await api.call("POST", "/v1/span_annotations", {"data": batch})


async def confirm(api: Api, project_id: str, marks: Marks) -> None:
    """Waits until marks that were written can be read."""

    async def left() -> int:
        nonlocal marks
        marks = await missing(api, project_id, marks, withdraw=False)
        return len(marks)

    await until_stored(api, left, "annotations")


def as_mark(row: Json, kind: str, identifier: str = OURS) -> Mark:
    return Mark(
        row["name"], row.get("label") or "", row.get("score"), row.get("explanation") or "", kind, identifier
    )


def changes(stored: set[Mark], wanted: list[Mark]) -> list[Mark]:
    """What to write so that the stored marks say what the wanted ones do."""
    keys = {(mark.name, mark.identifier) for mark in wanted}
    gone = [mark.withdrawn() for mark in stored if (mark.name, mark.identifier) not in keys]
    return [mark for mark in (*wanted, *gone) if mark not in stored]
