"""Whether runs met the criteria that were stored with them before they started."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from pydantic import ValidationError

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.confidence import Prediction, predict_failure
from evalkit.analysis.differences import Difference
from evalkit.analysis.metrics import METRICS
from evalkit.analysis.results import Results
from evalkit.analysis.sweep import routed_rows
from evalkit.records import BadInputError, Json
from evalkit.records.criteria import Criteria, Criterion
from evalkit.runs.folder import Run

INCOMPLETE = "a run is incomplete"


@dataclass(frozen=True)
class Judged:
    arm: str
    criterion: Criterion | None
    """None for the criterion that confidence predicts failure."""
    met: bool | None
    """None when these runs cannot say."""
    evidence: float | Difference | Prediction | str
    """What was measured, or why nothing was."""

    def data(self) -> Json:
        value = self.evidence
        if isinstance(value, Difference):
            value = value.delta
        elif isinstance(value, Prediction):
            value = value.gap
        stated = self.criterion.data() if self.criterion else {"metric": "confidence_gap"}
        return {
            **stated,
            "arm": self.arm,
            "met": self.met,
            "note" if isinstance(value, str) else "value": value,
        }


def stored_criteria(run: Run) -> Criteria:
    try:
        return Criteria.model_validate(run.info.criteria)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, ("criteria", *first["loc"])))
        raise BadInputError(f"{run.path / 'run.json'}: {place}: {first['msg']}") from None


def judge_criteria(runs: Sequence[Results]) -> list[Judged]:
    judged = []
    for run in runs:
        criteria = stored_criteria(run.run)
        for criterion in criteria.require:
            other = criterion.no_worse_than or criterion.better_than
            if criterion.arm in (None, run.name) and other != run.name:
                met, evidence = _against(criterion, run, other, runs) if other else _bound(criterion, run)
                judged.append(Judged(run.name, criterion, met, evidence))
        if criteria.confidence_gap and run.run.info.variant == "always-enforced":
            judged.append(_confidence(run, criteria.confidence_gap))
    return judged


def _bound(criterion: Criterion, run: Results) -> tuple[bool | None, float | str]:
    means = run.means(criterion.metric)
    if not means:
        return None, "no turn has this metric"
    if run.missing:
        return None, INCOMPLETE
    if criterion.total and run.errors:
        return None, "a total needs every turn, and some erred"
    total = sum(row.values.get(criterion.metric, 0) for row in run.rows)
    value = round(total if criterion.total else fmean(means.values()), 12)
    too_high = criterion.at_most is not None and value > criterion.at_most
    too_low = criterion.at_least is not None and value < criterion.at_least
    return not (too_high or too_low), value


def _against(
    criterion: Criterion, run: Results, arm: str, runs: Sequence[Results]
) -> tuple[bool | None, Difference | str]:
    others = [other for other in runs if other.name == arm]
    if len(others) > 1:  # several studies are being compared: each has its own arm of that name
        others = [other for other in others if other.run.path.parent == run.run.path.parent]
    if len(others) != 1:
        return None, f"needs the run {arm}"
    if run.missing or others[0].missing:
        return None, INCOMPLETE
    found = Comparison(others[0], run).metrics.get(criterion.metric)
    if found is None or found.low is None or found.high is None:
        return None, "too few cases have this metric in both runs"
    if criterion.better_than:
        return found.verdict == "better", found
    if criterion.margin is None:
        return found.verdict != "worse", found
    largest_loss = -found.low if METRICS[criterion.metric].direction > 0 else found.high
    return largest_loss <= criterion.margin, found


def _confidence(run: Results, gap: float) -> Judged:
    if run.missing:
        return Judged(run.name, None, None, INCOMPLETE)
    if not any(map(routed_rows, run.cases.values())):
        return Judged(run.name, None, None, "no turn has a confidence and a verdict")
    prediction = predict_failure(run, gap)
    return Judged(run.name, None, None if prediction.cases_needed else prediction.holds, prediction)
