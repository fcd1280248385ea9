"""A run's cases as a dataset. A log has no fixed cases, so each of its turns is an example."""

from dataclasses import dataclass

from evalkit._util.hashing import digest
from evalkit.phoenix.api import Api
from evalkit.phoenix.text import clip, storable
from evalkit.records import Case, Input, Json, Turn
from evalkit.runs.folder import Run

_DESCRIPTIVE = {"id", "description", "tags", "context", "tool_results", "needs"}


@dataclass
class Examples:
    cases: dict[str, Case]
    repetitions: dict[int, int]
    """Phoenix counts repetitions from 1, and a log may count them from anywhere."""
    turns: int
    """How many the complete run has."""
    fingerprint: str
    """The same for runs that set out to do the same cases."""

    @classmethod
    def of(cls, run: Run) -> "Examples":
        info = run.info
        if has_cases(run):
            cases = {storable(case.id): case for case in run.cases}
            chosen = [cases[key].data() for key in sorted(cases.keys() & info.case_ids)]
            numbers = {number: number for number in range(1, info.repetitions + 1)}
            return cls(cases, numbers, len(chosen) * info.repetitions, digest(chosen))
        cases, seen, turns = {}, set(), 0
        for scored in run:
            asked = Input(user_message=clip(scored.turn.user, 2000))
            cases[example_id(scored.turn)] = (scored.case or Case()).model_copy(update={"input": asked})
            seen.add(scored.turn.repetition)
            turns += 1
        numbers = {number: place for place, number in enumerate(sorted(seen), 1)}
        return cls(cases, numbers, turns, digest(sorted(cases)))


def has_cases(run: Run) -> bool:
    """Whether its examples are known before its turns are."""
    return bool(run.info.case_ids and run.cases)


def example_id(turn: Turn) -> str:
    return str(storable(turn.case_id or "turn")) + (f" (turn {turn.index + 1})" if turn.index else "")


async def upload(api: Api, name: str, examples: Examples) -> Json:
    """The ids of the dataset and of its version that holds these examples; a new one only if they changed."""
    rows = [case.data() for case in examples.cases.values()]
    body = {
        "action": "update",
        "name": name,
        "example_ids": list(examples.cases),
        "inputs": [dict(row.get("input", {})) for row in rows],
        "outputs": [
            {key: row[key] for key in row if key not in {"input", "tools", *_DESCRIPTIVE}} for row in rows
        ],
        "metadata": [{key: row[key] for key in row if key in _DESCRIPTIVE} for row in rows],
    }
    api.seconds = max(api.seconds, len(rows) / 10)  # a dataset is stored, and read, in one request
    made: Json = (await api.call("POST", "/v1/datasets/upload", body, sync=True))["data"]
    if not any(made.get(f"num_{change}_examples") for change in ("created", "updated", "deleted")):
        # Phoenix then names the latest version by its time, and on SQLite those of one second tie.
        latest = await api.call("GET", f"/v1/datasets/{made['dataset_id']}/versions", limit=1)
        made["version_id"] = latest["data"][0]["version_id"]
    return made


async def node_ids(api: Api, experiment: Json) -> dict[str, str]:
    """Phoenix's own id for each example, which an experiment run has to name."""
    path = f"/v1/datasets/{experiment['dataset_id']}/examples"
    answer = await api.call("GET", path, version_id=experiment["dataset_version_id"])
    return {example["id"]: example["node_id"] for example in answer["data"]["examples"]}
