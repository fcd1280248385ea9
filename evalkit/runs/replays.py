"""Where the extra plays of a run's cases are kept.

They are chosen by how the run went, so among its turns they would bias every rate. They are a run of their
own, in a folder inside the run's, and their repetitions are numbered on from the run's.
"""

from collections.abc import Callable

from evalkit.records import RunInfo
from evalkit.runs.folder import Run
from evalkit.runs.resuming import Attempt

FOLDER = "replays"
MAX_REPLAYS = 20
"""By default, for each case."""

ReplayPlanner = Callable[[Run], list[Attempt]]
"""Given a run with its replays so far, what to play next; nothing once all is settled."""


def stored_replays(run: Run) -> Run | None:
    """None when no case of this run was played again."""
    if not (run.path / FOLDER / "run.json").exists():
        return None
    replays = Run(run.path / FOLDER, run.shown / FOLDER)
    # An earlier run in this folder may have been deleted file by file.
    return replays if replays.info.id == _id_of_replays(run) else None


def create_replays(run: Run) -> Run:
    """It sets out to do no case, so it never counts as incomplete."""
    path = run.path / FOLDER
    if (path / "run.json").exists():
        Run(path).discard()
    own = {"id": _id_of_replays(run), "name": f"{run.info.name}-replays", "case_ids": [], "criteria": {}}
    info = RunInfo.model_validate(run.info.model_dump() | own)
    return Run.create(path, info, run.cases, run.shown / FOLDER)


def _id_of_replays(run: Run) -> str:
    return f"{run.info.id}-replays"
