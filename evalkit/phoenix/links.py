"""Links into Phoenix's pages."""

import contextlib
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

from evalkit._util.hashing import digest
from evalkit.phoenix import embedded
from evalkit.phoenix.marks import STAGE_NAMES
from evalkit.phoenix.server import Phoenix
from evalkit.phoenix.trace import root_id
from evalkit.records import Json, RunInfo, ScoredTurn, Turn, home
from evalkit.runs.folder import Run

BASELINE = "as-shipped"
_USUAL_THRESHOLD = 0.7


class Link(NamedTuple):
    label: str
    turns: int
    url: str


@dataclass
class Tally:
    """How many turns each filter shows."""

    info: RunInfo | None = None
    """The run that they belong to; None for a live project's own turns."""
    turns: int = 0
    earliest: float = field(default_factory=time.time)
    shown: Counter[str] = field(default_factory=Counter)

    @property
    def threshold(self) -> float:
        threshold = self.info.provenance.threshold if self.info else None
        return _USUAL_THRESHOLD if threshold is None else threshold

    def count(self, scored: ScoredTurn) -> ScoredTurn:
        turn, outcome = scored.turn, scored.scores.outcome
        self.turns += 1
        self.earliest = min(self.earliest, turn.started or (self.info.started if self.info else 0))
        self.shown.update(stage for stage, said in scored.scores.stages.items() if said.verdict == "fail")
        self.shown["failed"] += outcome == "fail"
        self.shown["errors"] += outcome == "error"
        self.shown["judged incorrect"] += bool(scored.judgement and scored.judgement.label == "incorrect")
        if self.info and turn.confidence is not None:
            self.shown["low confidence"] += turn.confidence < self.threshold
        return scored

    def links(self, phoenix: Phoenix, project_id: str) -> list[Link]:
        """The filters that show something."""
        stage = "annotations['failed_stage'].label"
        conditions: dict[str, str] = {
            "failed": f"{stage} not in ['none','error']",
            **{str(key): f"annotations['{name}'].label=='fail'" for key, name in STAGE_NAMES.items()},
            "errors": f"{stage}=='error'",
            "judged incorrect": "annotations['judge'].label=='incorrect'",
            "low confidence": f"span_kind=='AGENT' and metadata['confidence']<{self.threshold!r}",
        }
        scope = f"metadata['run']=={self.info.id!r} and " if self.info else ""
        # Without a start the page shows seven days, which would hide a recorded run.
        start = datetime.fromtimestamp(self.earliest - 60, UTC).strftime("%Y-%m-%dT%H:%MZ")
        page = f"{phoenix.url}/projects/{project_id}/spans?timeRangeStart={start}&spanFilterCondition="
        return [
            Link(label, self.shown[label], page + quote(scope + condition, safe=""))
            for label, condition in conditions.items()
            if self.shown[label]
        ]


@dataclass
class Published:
    """A run that Phoenix was seen to hold in full."""

    phoenix: Phoenix
    project_id: str
    experiment: Json
    others: list[Json]
    """The experiments on the same dataset."""
    tally: Tally

    @property
    def filters(self) -> list[Link]:
        return self.tally.links(self.phoenix, self.project_id)


def compare_links(published: Iterable[Published]) -> dict[str, list[str]]:
    """A link for each dataset, with the names that it shows.

    It has these runs, and the latest run of each other variant that shares their cases and model.
    """
    groups: dict[str, list[Published]] = {}
    for item in published:
        groups.setdefault(item.experiment["dataset_id"], []).append(item)
    links = {}
    for dataset_id, group in groups.items():
        own = {item.experiment["id"]: item.experiment for item in group}
        kinds = {row["metadata"]["comparable"] for row in own.values()}
        others = [row for row in group[-1].others if {row["metadata"]["comparable"]} == kinds]
        latest = {row["metadata"]["name"]: row for row in sorted(others, key=_standing) if _standing(row)[0]}
        for row in own.values():
            latest.pop(row["metadata"]["name"], None)
        chosen = sorted([*own.values(), *latest.values()], key=_column)
        query = urlencode([("experimentId", row["id"]) for row in chosen])
        links[f"{group[0].phoenix.url}/datasets/{dataset_id}/compare?{query}"] = [
            row["name"] for row in chosen
        ]
    return links


def turn_link(run: Run, turn: Turn) -> str | None:
    """The turn's trace, with no server asked; None when the run was not published from this home."""
    try:
        where = _receipt(run.info).read_text()
    except OSError:
        return None
    return f"{where or embedded.url()}/redirects/spans/{root_id(run.info, turn)}"


def remember(info: RunInfo, phoenix: Phoenix) -> None:
    """Notes where the run went, for `turn_link`. Blank is the embedded server, whose port may change."""
    with contextlib.suppress(OSError):
        _receipt(info).write_text("" if phoenix.embedded else phoenix.url)


def _receipt(info: RunInfo) -> Path:
    return home("phoenix/published") / digest(info.id)


def _standing(experiment: Json) -> tuple[bool, bool, float]:
    """Whether it has turns, whether it has them all, and when it began: a run cut short displaces none."""
    turns = experiment["successful_run_count"] + experiment["failed_run_count"]
    return turns > 0, turns >= experiment["metadata"]["turns"], experiment["metadata"]["started"]


def _column(experiment: Json) -> tuple[bool, str, float]:
    """The first column is the base that the others are measured against."""
    facts = experiment["metadata"]
    return facts["variant"] != BASELINE, facts["variant"], facts["started"]
