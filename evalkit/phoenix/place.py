"""Where a run lives in Phoenix: a project and a dataset named after its suite, and an experiment."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from weakref import WeakKeyDictionary

from evalkit._util.hashing import digest
from evalkit.phoenix import dataset
from evalkit.phoenix.api import Api, PhoenixError
from evalkit.phoenix.colours import add_colours
from evalkit.phoenix.dataset import Examples
from evalkit.phoenix.links import BASELINE
from evalkit.phoenix.text import storable
from evalkit.records import Json, RunInfo, Turn
from evalkit.runs.folder import Run

_LOCKS: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Lock] = WeakKeyDictionary()


@dataclass
class Place:
    project: Json
    experiment: Json
    examples: dict[str, str]
    repetitions: dict[int, int]
    new: bool
    """The experiment was made just now."""

    def slot(self, turn: Turn) -> tuple[str, int]:
        """The example and repetition of the turn's experiment run."""
        if not (example := self.examples.get(dataset.example_id(turn))):
            name = self.experiment["name"]
            raise PhoenixError(f"the experiment {name} has no case {turn.case_id!r}; delete it in Phoenix")
        return example, self.repetitions.get(turn.repetition, turn.repetition)


async def prepare(api: Api, run: Run) -> Place:
    """Finds the run's place, or makes it."""
    info, examples = run.info, Examples.of(run)
    lock = _LOCKS.setdefault(asyncio.get_running_loop(), asyncio.Lock())
    async with lock:  # variants share the project and the dataset, so one makes them while the others wait
        project = await find_project(api, title(info)) or await _make_project(api, title(info))
        await add_colours(api, project["id"])
        found = await find_experiment(api, info)
        experiment = found or await _make_experiment(api, info, examples)
    return Place(
        project, experiment, await dataset.node_ids(api, experiment), examples.repetitions, not found
    )


def title(info: RunInfo) -> str:
    return str(storable(info.suite)).strip() or "evalkit"


async def find_project(api: Api, name: str) -> Json | None:
    """Looked up in the list, because an address cannot hold every name."""
    found = [row async for row in api.pages("/v1/projects", name_contains=name) if row["name"] == name]
    return found[0] if found else None


async def find_experiment(api: Api, info: RunInfo) -> Json | None:
    datasets = (await api.call("GET", "/v1/datasets", name=title(info)))["data"]
    found = await _experiments_of(api, datasets[0]["id"], info) if datasets else []
    return found[-1] if found else None


async def experiments(api: Api, dataset_id: str) -> list[Json]:
    """Those that evalkit made on the dataset, newest first."""
    rows = api.pages(f"/v1/datasets/{dataset_id}/experiments", limit=200)
    return [row async for row in rows if "comparable" in row["metadata"]]


async def _experiments_of(api: Api, dataset_id: str, info: RunInfo) -> list[Json]:
    return [row for row in await experiments(api, dataset_id) if row["metadata"]["run"] == info.id]


async def _make_project(api: Api, name: str) -> Json:
    # Phoenix answers 500 when another command has just made it.
    body = {"name": name, "description": "Turns scored by evalkit"}
    await api.call("POST", "/v1/projects", body, allow=500)
    return await find_project(api, name) or dict((await api.call("POST", "/v1/projects", body))["data"])


async def _make_experiment(api: Api, info: RunInfo, examples: Examples) -> Json:
    made = await dataset.upload(api, title(info), examples)
    when = datetime.fromtimestamp(info.started, UTC).strftime("%Y-%m-%d %H:%M UTC")
    origin = info.provenance
    gate = f"threshold {origin.threshold}" if origin.threshold is not None else ""
    facts = [
        f"{'Recorded' if info.recorded else 'Run'} {when}",
        origin.model,
        origin.router,
        gate,
        origin.profile,
    ]
    body = {
        "name": f"{info.name} (recorded)" if info.recorded else info.name,
        "description": ", ".join(filter(None, facts)),
        "version_id": made["version_id"],
        "repetitions": max(examples.repetitions.values(), default=1),
        "metadata": {
            **origin.data(),
            **info.model_dump(include={"variant", "name", "started", "recorded"}),
            "run": info.id,
            "turns": examples.turns,
            "comparable": digest([examples.fingerprint, origin.model]),
        },
    }
    await api.call("POST", f"/v1/datasets/{made['dataset_id']}/experiments", body)
    # A repeated request, or a second command, may have made it twice. Everyone keeps the oldest.
    *doubles, experiment = await _experiments_of(api, made["dataset_id"], info)
    for double in doubles:
        await api.call("DELETE", f"/v1/experiments/{double['id']}", allow=404)
    if info.name == BASELINE:
        await api.call("POST", f"/v1/experiments/{experiment['id']}/tags", {"name": "baseline"}, allow=404)
    return experiment
