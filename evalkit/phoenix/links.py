"""Links into Phoenix's pages. Nothing here asks a server."""

import contextlib
import json
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlencode

from evalkit._util.files import home
from evalkit._util.hashing import digest
from evalkit.phoenix.server import Phoenix, embedded_url
from evalkit.phoenix.spans import storable
from evalkit.phoenix.traces import root_id
from evalkit.phoenix.verdicts import STAGE_NAMES
from evalkit.records import STAGES, Json, RunInfo, ScoredTurn, Turn
from evalkit.records.verdict import RUBRIC
from evalkit.runs.folder import Run

BASELINE = "as-shipped"
_USUAL_THRESHOLD = 0.7
_CASE_LIST_CHARACTERS = 1500
"""Terminals drop a hyperlink of much over 2,000 characters."""
_TOLERATED_ERRORS = 0.1
"""The share of a run's turns that may err before its name says so."""
_CURRENT = "annotations['outdated'].label is None"

_BY_VERDICT_SPAN: dict[str, str] = {
    "failed": f"metadata['outcome']=='failed' and {_CURRENT}",
    **{str(stage): f"metadata['failed_at']=='{stage}' and {_CURRENT}" for stage in STAGES},
    "doubted": f"metadata['outcome']=='doubted' and {_CURRENT}",
}
"""The filters for a published run, whose traces have a span for each stage that failed or is doubted."""
_BY_ANNOTATION: dict[str, str] = {
    "failed": "annotations['failed_stage'].label not in ['none','error']",
    **{str(stage): f"annotations['{name}'].label=='fail'" for stage, name in STAGE_NAMES.items()},
    "doubted": "annotations['doubted'].label is not None",
    "errors": "annotations['failed_stage'].label=='error'",
    "judged incorrect": "annotations['judge'].label=='incorrect'",
}


class Link(NamedTuple):
    label: str
    url: str


class Filter(NamedTuple):
    """A link to some of a project's turns."""

    name: str
    """Such as `failed`, a stage, `doubted`, `errors`, `rubric:NAME` or `all turns`."""
    turns: int
    url: str


@dataclass
class PassRates:
    """How often each case passed, among its turns that passed or failed."""

    passed: Counter[str] = field(default_factory=Counter)
    scored: Counter[str] = field(default_factory=Counter)

    def add(self, case_id: str, passed: bool) -> None:
        self.passed[case_id] += passed
        self.scored[case_id] += 1

    def worse_than(self, base: "PassRates") -> list[str]:
        """The cases that pass less often here, the largest drop first."""
        drops = {}
        for case_id in self.scored.keys() & base.scored.keys():
            drop = base.passed[case_id] / base.scored[case_id] - self.passed[case_id] / self.scored[case_id]
            if drop > 0:
                drops[case_id] = drop
        return sorted(drops, key=lambda case_id: (-drops[case_id], case_id))


@dataclass
class Tally:
    """Counts turns as they go by, and then makes the links that show them."""

    info: RunInfo | None = None
    """The run that they belong to; None for a live project's own turns."""
    earliest: float = field(default_factory=time.time)
    counts: Counter[str] = field(default_factory=Counter)
    rates: PassRates = field(default_factory=PassRates)

    @property
    def turns(self) -> int:
        return self.counts["all turns"]

    @property
    def threshold(self) -> float:
        threshold = self.info.provenance.threshold if self.info else None
        return _USUAL_THRESHOLD if threshold is None else threshold

    def count(self, scored: ScoredTurn, deciding: ScoredTurn | None = None) -> ScoredTurn:
        """`deciding` is the turn whose outcome is that of this one's conversation."""
        turn, scores = scored.turn, scored.scores
        outcome = scores.outcome
        self.counts["all turns"] += 1
        # A turn with no time of its own is published at its run's; in a live project it may be of any age.
        default_start = self.info.started if self.info else 0
        self.earliest = min(self.earliest, turn.started or default_start)
        self.counts.update(stage for stage, verdict in scores.stages.items() if verdict.verdict == "fail")
        self.counts["failed"] += outcome == "fail"
        self.counts["doubted"] += bool(scores.doubted)
        self.counts["errors"] += outcome == "error"
        judgement = scored.stage_judgement
        self.counts["judged incorrect"] += bool(judgement and judgement.label == "incorrect")
        self.counts.update(
            RUBRIC + name for name, result in scored.rubrics.items() if result.outcome == "fail"
        )
        if turn.confidence is not None:
            self.counts["low confidence"] += turn.confidence < self.threshold
        of_case = deciding.scores.outcome if deciding and turn.session_id else outcome
        if of_case in ("pass", "fail") and not turn.continues:
            self.rates.add(storable(turn.case_id), of_case == "pass")
        return scored

    def filters(self, url: str, project_id: str) -> list[Filter]:
        """The filters that show something."""
        conditions = dict(_BY_ANNOTATION)
        for name in sorted(name for name in self.counts if name.startswith(RUBRIC)):
            conditions[name] = f"annotations[{storable(name)!r}].label=='fail'"
        if self.info:
            conditions |= _BY_VERDICT_SPAN
            unsure = f"metadata['confidence']<{self.threshold!r}"
            conditions["low confidence"] = f"span_kind=='AGENT' and {unsure} and {_CURRENT}"
            conditions["all turns"] = f"span_kind=='AGENT' and {_CURRENT}"
        return [
            Filter(name, self.counts[name], self._address(url, project_id, condition))
            for name, condition in conditions.items()
            if self.counts[name]
        ]

    def worse_link(self, url: str, project_id: str, base_name: str, base: PassRates) -> Link | None:
        """The failed turns of the cases that pass less often than in the base run, if there are any."""
        cases = self.rates.worse_than(base)
        if not cases:
            return None
        listed: list[str] = []
        length = 0
        for case_id in cases:
            length += len(quote(f"{case_id!r},", safe=""))
            if listed and length > _CASE_LIST_CHARACTERS:
                break
            listed.append(repr(case_id))
        count = f"{len(cases):,} cases" if len(cases) > 1 else "1 case"
        if len(listed) < len(cases):
            count = f"the first {len(listed)} of {count}"
        condition = f"{_BY_VERDICT_SPAN['failed']} and metadata['case'] in [{','.join(listed)}]"
        return Link(f"Worse than {base_name} ({count})", self._address(url, project_id, condition))

    def _address(self, url: str, project_id: str, condition: str) -> str:
        if self.info:
            condition = f"metadata['run']=={self.info.id!r} and {condition}"
        # Without a start the page shows seven days, which would hide a recorded run.
        start = datetime.fromtimestamp(max(self.earliest - 60, 0), UTC).strftime("%Y-%m-%dT%H:%MZ")
        query = f"timeRangeStart={start}&spanFilterCondition={quote(condition, safe='')}"
        return f"{url}/projects/{project_id}/spans?{query}"


@dataclass
class Published:
    """A run that Phoenix was seen to hold in full."""

    phoenix: Phoenix
    project_id: str
    experiment: Json
    others: list[Json]
    """The experiments on the same dataset."""
    tally: Tally
    worse: Link | None = None
    """The cases that got worse than in the first run of the compare page."""

    @property
    def filters(self) -> list[Filter]:
        return self.tally.filters(self.phoenix.url, self.project_id)


def shortfall(experiment: Json) -> str:
    """Why its rates are not those of its cases, in a few words; empty when they are.

    Phoenix's means leave out what erred or never ran, so such a run can look like the best.
    """
    planned, errors = experiment["metadata"]["turns"], experiment["failed_run_count"]
    if _turns(experiment) < planned:
        return f"incomplete: {experiment['successful_run_count']} of {planned} scored"
    if errors > _TOLERATED_ERRORS * planned:
        return f"{errors} of {planned} erred"
    return ""


def compared(published: Iterable[Published]) -> dict[str, list[Json]]:
    """For each dataset, the experiments to put side by side. The first is the base.

    They are these runs as they were given, and the latest run of each other variant that shares their cases
    and model. A single run is set against `as-shipped`. Runs with a shortfall come last.
    """
    groups: dict[str, list[Published]] = {}
    for item in published:
        groups.setdefault(item.experiment["dataset_id"], []).append(item)
    columns = {}
    for dataset_id, group in groups.items():
        own = {item.experiment["id"]: item.experiment for item in group}
        kinds = {row["metadata"]["comparable"] for row in own.values()}
        latest = {}
        for row in sorted(group[-1].others, key=_completeness_and_start):
            if _turns(row) and {row["metadata"]["comparable"]} == kinds:
                latest[row["metadata"]["name"]] = row
        for row in own.values():
            latest.pop(row["metadata"]["name"], None)
        if len(own) > 1:
            rows = [*own.values(), *sorted(latest.values(), key=_column_order)]
        else:
            rows = sorted([*own.values(), *latest.values()], key=_column_order)
        columns[dataset_id] = sorted(rows, key=lambda row: bool(shortfall(row)))
    return columns


def compare_links(published: Sequence[Published]) -> list[Link]:
    """The compare page of each dataset."""
    links = []
    for dataset_id, experiments in compared(published).items():
        names = ", ".join(row["name"] for row in experiments)
        address = _compare_address(published[0].phoenix.url, dataset_id, [row["id"] for row in experiments])
        links.append(Link(f"Compare {names}", address))
    return links


def _compare_address(url: str, dataset_id: str, experiment_ids: list[str]) -> str:
    query = [("experimentId", experiment_id) for experiment_id in experiment_ids]
    # The grid, which is the default view, has room for one run on a laptop's screen.
    return f"{url}/datasets/{dataset_id}/compare?{urlencode(query)}&view=metrics"


def _turns(experiment: Json) -> int:
    return int(experiment["successful_run_count"] + experiment["failed_run_count"])


def _completeness_and_start(experiment: Json) -> tuple[bool, float]:
    """A run that was cut short, or that often erred, displaces no complete one."""
    return not shortfall(experiment), experiment["metadata"]["started"]


def _column_order(experiment: Json) -> tuple[bool, str, float]:
    facts = experiment["metadata"]
    return facts["variant"] != BASELINE, facts["variant"], facts["started"]


def remember(info: RunInfo, published: Published) -> None:
    """Note where a run went, for `turn_link` and `stored_links`."""
    receipt = {
        # The embedded server's port may change.
        "url": "" if published.phoenix.embedded else published.phoenix.url,
        "project": published.project_id,
        "dataset": published.experiment["dataset_id"],
        "experiment": published.experiment["id"],
        "name": published.experiment["name"],
    }
    with contextlib.suppress(OSError):
        _receipt_file(info).write_text(json.dumps(receipt))


def turn_link(run: Run, turn: Turn) -> str | None:
    """The turn's trace; None when the run was not published from this home."""
    receipt = _receipt(run.info)
    return f"{receipt['url']}/redirects/spans/{root_id(run.info, turn)}" if receipt else None


def stored_links(base: Run, other: Run) -> list[Link]:
    """The page that compares two runs, and the cases that got worse in the second.

    Empty unless both were published from this home, to one dataset.
    """
    first, second = _receipt(base.info), _receipt(other.info)
    if "dataset" not in first or any(first[key] != second.get(key) for key in ("url", "dataset")):
        return []
    if first["experiment"] == second["experiment"]:
        return []
    url = first["url"]
    address = _compare_address(url, first["dataset"], [first["experiment"], second["experiment"]])
    links = [Link(f"Compare {first['name']}, {second['name']}", address)]
    worse = _tally(other).worse_link(url, second["project"], first["name"], _tally(base).rates)
    return [*links, worse] if worse else links


def _tally(run: Run) -> Tally:
    tally = Tally(run.info)
    for scored in run:
        tally.count(scored)
    return tally


def _receipt(info: RunInfo) -> dict[str, str]:
    try:
        text = _receipt_file(info).read_text()
        # An earlier evalkit noted the address alone.
        receipt = json.loads(text) if text.startswith("{") else {"url": text}
    except (OSError, ValueError):
        return {}
    return {**receipt, "url": receipt["url"] or embedded_url()}


def _receipt_file(info: RunInfo) -> Path:
    return home("phoenix/published") / digest(info.id)
