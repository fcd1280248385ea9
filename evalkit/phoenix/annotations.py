"""A project's span annotations: keeping ours up to date, and leaving everyone else's alone."""

from base64 import b64decode
from collections.abc import AsyncIterator, Collection, Iterable
from dataclasses import dataclass, field

from evalkit.phoenix.client import Client, PhoenixError, batches, optional
from evalkit.phoenix.verdicts import IDENTIFIER, STAGE_NAMES, Annotation, is_among
from evalkit.records import Json

BySpan = dict[str, list[Annotation]]

_DELETE = """mutation ($ids: [ID!]!) {
  deleteSpanAnnotations(input: {annotationIds: $ids}) { __typename }
}"""


def by_a_person(row: Json) -> bool:
    """Phoenix's form edits one of our rows in place: it turns HUMAN, and keeps our identifier."""
    return bool(row["annotator_kind"] == "HUMAN" or row.get("source") == "APP")


def is_ours(row: Json) -> bool:
    if by_a_person(row):
        return False
    is_vote = row["name"] == "judge_vote" and row["identifier"] in ("1", "2", "3")
    return bool(is_vote or row["identifier"] == IDENTIFIER)


@dataclass
class Changes:
    """What would bring the stored annotations in line with the wanted ones."""

    write: BySpan = field(default_factory=dict)
    delete: list[Json] = field(default_factory=list)
    """Stored rows."""

    def __len__(self) -> int:
        return sum(map(len, self.write.values())) + len(self.delete)


class AnnotationStore:
    """The annotations of one project."""

    def __init__(self, client: Client, project_id: str) -> None:
        self._client = client
        self._project = f"/v1/projects/{project_id}"
        self._last_queued: BySpan = {}

    async def read(self, ids: Iterable[str], kind: str = "span") -> AsyncIterator[Json]:
        """The annotations and notes on these spans; with the kind `trace`, on these traces."""
        for batch in batches(ids, 150):  # ids travel in the address, which proxies limit
            query: Json = {f"{kind}_ids": batch, "limit": 5000, "allow": 404}
            async for row in self._client.pages(f"{self._project}/{kind}_annotations", **query):
                yield row

    async def annotated_by_others(self, ids: Iterable[str], kind: str = "span") -> set[str]:
        """Those of these spans, or traces, on which there is something that we did not write."""
        return {row[f"{kind}_id"] async for row in self.read(ids, kind) if not is_ours(row)}

    async def compare(self, wanted: BySpan, keep: Collection[str] = ()) -> Changes:
        """What differs on these stored spans.

        Ours that are not wanted are to be deleted, unless `keep` has their name. A row that a person has
        edited is theirs from then on, so nothing is to be written in its place.
        """
        missing = {
            (span_id, annotation.name, annotation.identifier): annotation
            for span_id, annotations in wanted.items()
            for annotation in annotations
        }
        changes = Changes()
        async for row in self.read(wanted):
            key = row["span_id"], row["name"], row["identifier"]
            if key in missing:
                if by_a_person(row) or missing[key] == _annotation(row):
                    del missing[key]
            elif is_ours(row) and not is_among(row["name"], keep):
                changes.delete.append(row)
        for (span_id, _, _), annotation in missing.items():
            changes.write.setdefault(span_id, []).append(annotation)
        return changes

    async def apply(self, changes: Changes) -> None:
        """Make the changes. Their spans must be stored. Phoenix may only queue them: see `wait`."""
        for batch in batches(_rows(changes.write), 600):
            if not await self._client.bulk("/span_annotations", {"data": batch}):
                # A queued write costs the server a quarter of a direct one.
                await self._client.call("POST", "/v1/span_annotations", {"data": batch})
                last = batch[-1]["span_id"]
                self._last_queued = {last: changes.write[last]}
        for batch in batches(changes.delete, 600):
            await self._delete(batch)

    async def wait(self, written: BySpan | None = None) -> None:
        """Wait until these annotations can be read; by default, the last that went into Phoenix's queue."""
        pending = self._last_queued if written is None else written
        self._last_queued = {}

        async def count_missing() -> int:
            nonlocal pending
            pending = (await self.compare(pending)).write
            return len(pending)

        await self._client.until_stored(count_missing, "annotations")

    async def _delete(self, rows: list[Json]) -> None:
        ids = [row["id"] for row in rows]
        try:
            await self._client.graphql(_DELETE, ids=ids)
        except PhoenixError:
            # Only a row's last writer may delete it, and a colleague's key may have published this run.
            withdrawn: BySpan = {}
            for row in rows:
                withdrawn.setdefault(row["span_id"], []).append(_annotation(row).withdrawn())
            body = {"data": list(_rows(withdrawn))}
            written = await self._client.call("POST", "/v1/span_annotations", body, sync=True)
            await self._client.graphql(_DELETE, ids=[row["id"] for row in written["data"]])

    async def configure(self) -> None:
        """Attach the annotation configs, which give the form its fields and the scores their colours.

        One that exists under the same name is kept as it is.
        """
        path = f"{self._project}/annotation_configs"
        with optional("annotation configs"):
            attached = {row["name"]: row async for row in self._client.pages(path)}
            for name in _CONFIGS:
                if name not in attached:
                    attached[name] = await self._attach(name)
                if _stands_above_review(attached[name], attached["review"]):
                    config_id = attached[name]["id"]
                    await self._client.call("DELETE", f"/v1/annotation_configs/{config_id}", allow=404)
                    await self._attach(name)

    async def _attach(self, name: str) -> Json:
        path = f"{self._project}/annotation_configs/{name}"
        answer = await self._client.call("PUT", path, allow=404)
        if not answer:
            await self._client.call("POST", "/v1/annotation_configs", _config(name), allow=409)
            answer = await self._client.call("PUT", path)
        return dict(answer["data"])


def _annotation(row: Json) -> Annotation:
    return Annotation.stored(row["name"], row["result"] or {}, row["annotator_kind"], row["identifier"])


def _rows(annotations: BySpan) -> Iterable[Json]:
    for span_id, own in annotations.items():
        for annotation in own:
            yield {"span_id": span_id, "identifier": annotation.identifier, **annotation.fields()}


def _stands_above_review(config: Json, review: Json) -> bool:
    """Whether one of our configs, unedited, is older than `review`. Made anew, it moves below it."""
    unedited = _config(config["name"]).items() <= config.items()
    return unedited and _row_number(config) < _row_number(review)


def _config(name: str) -> Json:
    return {"name": name, "optimization_direction": "MAXIMIZE", **_CONFIGS[name]}


def _row_number(config: Json) -> int:
    return int(b64decode(config["id"]).rpartition(b":")[2])


def _choice(description: str, good: str, bad: str, *neither: str) -> Json:
    values: list[Json] = [{"label": good, "score": 1}, {"label": bad, "score": 0}]
    values += [{"label": label, "score": None} for label in neither]
    return {"type": "CATEGORICAL", "description": description, "values": values}


def _share(description: str) -> Json:
    return {"type": "CONTINUOUS", "description": description, "lower_bound": 0, "upper_bound": 1}


_CONFIGS = {
    # Phoenix's form lists its fields in the order in which they were made.
    "review": _choice("Your own verdict on the turn, for `evalkit audit`", "correct", "incorrect"),
    **{
        name: _choice(f"The {stage} stage", "pass", "fail", "skip", "error")
        for stage, name in STAGE_NAMES.items()
    },
    "passed": _share("No stage failed"),
    "first_tool": _choice("The first tool called was the expected one", "pass", "fail"),
    "judge": _choice("The majority of the judge's three votes", "correct", "incorrect", "undecided"),
    "judge_vote": _choice("One of the judge's votes", "correct", "incorrect", "invalid"),
    "confidence": _share("The router's confidence in its pick"),
}
