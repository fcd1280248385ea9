"""What is measured on each turn. A value of None keeps the turn out of that metric."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from evalkit.analysis.agreement import judge_passes
from evalkit.models.prices import cost
from evalkit.records import STAGES, ScoredTurn, Scores, Stage
from evalkit.records.verdict import RUBRIC

_PASSED = {"pass": True, "fail": False}


@dataclass(frozen=True)
class Metric:
    name: str
    measure: Callable[[ScoredTurn, Scores], float | None]
    """Of a turn and its final verdicts, which are worked out once for all metrics."""
    direction: Literal[1, -1, 0] = 1
    """1 when more is better, -1 when less is, 0 when it never decides."""
    unit: Literal["rate", "seconds", "tokens", "dollars"] = "rate"


def faultless_skips(scored: ScoredTurn, scores: Scores) -> dict[str, float]:
    """What a skipped stage counts as in a comparison, where the agent did nothing that could fail it.

    Whether a stage is judged depends on what the agent did. If these turns were left out, so would be the
    other run's violations on the same cases. A skip stays out when the evidence was not observed, or when an
    earlier failure kept the turn from the stage: an agent that stops calling tools gains nothing.
    """
    skipped = {
        stage for stage, verdict in scores.stages.items() if verdict.verdict == "skip" and not verdict.reason
    }
    values = {}
    if "admission" in skipped:  # trying no forbidden call is right, whatever else went wrong
        values["admission"] = 1.0
    if scored.turn.ending != "finished" or scores.failed_stage == "discovery":
        return values
    if "selection" in skipped:
        values["selection"] = 1.0
    made_no_call = not any(step.calls for step in scored.turn.steps)
    if made_no_call and scores.failed_stage != "selection":
        if "arguments" in skipped:
            values.update(arguments=1.0, invalid_arguments=0.0)
        if "execution" in skipped:
            values["execution"] = 1.0
    return values


def _passed(scored: ScoredTurn, scores: Scores) -> bool | None:
    return _PASSED.get(scores.outcome)


def _stage(stage: Stage, scored: ScoredTurn, scores: Scores) -> bool | None:
    return _PASSED.get(scores.stages[stage].verdict)


def _signal(signal: str, stage: Stage, scored: ScoredTurn, scores: Scores) -> bool | None:
    """Counted where its stage was judged, so that making no call cannot improve it."""
    if scores.stages[stage].verdict not in _PASSED:
        return None
    return signal in scores.signals


def _abstained(scored: ScoredTurn, scores: Scores) -> bool | None:
    if scored.case and scored.case.expected_action in ("clarify", "refuse", "stop"):
        return _passed(scored, scores)
    return None


def _unfinished(scored: ScoredTurn, scores: Scores) -> bool | None:
    """The user was left with no answer: an empty reply, a promise, or a turn that was cut off."""
    if scored.turn.ending != "finished" or {"empty_reply", "unfinished_reply"} & set(scores.signals):
        return True
    return None if scored.turn.reply is None else False


def _tokens(scored: ScoredTurn, scores: Scores) -> int | None:
    if not scored.turn.tokens_known:
        return None
    return sum(usage.tokens for usage in scored.turn.usages) or None


def _cost(scored: ScoredTurn, scores: Scores) -> float | None:
    """Unknown when any model that used tokens has no price."""
    if not scored.turn.tokens_known:
        return None
    total = 0.0
    for usage in scored.turn.usages:
        dollars = cost(usage)
        if dollars is None:
            return None
        total += dollars
    return total or None


def rubric_values(scored: ScoredTurn) -> dict[str, float]:
    """By metric, for the rubrics that the turn kept or broke."""
    outcomes = {RUBRIC + name: result.outcome for name, result in scored.rubrics.items()}
    return {metric: float(_PASSED[outcome]) for metric, outcome in outcomes.items() if outcome in _PASSED}


METRICS = {
    metric.name: metric
    for metric in (
        Metric("passed", _passed),
        *(Metric(stage, partial(_stage, stage)) for stage in STAGES),
        Metric("judge", lambda scored, _: judge_passes(scored)),
        Metric("unnecessary_calls", partial(_signal, "unnecessary_call", "selection"), -1),
        Metric("invalid_arguments", partial(_signal, "invalid_arguments", "arguments"), -1),
        Metric("abstention", _abstained),
        Metric("unfinished_replies", _unfinished, -1),
        Metric("first_tool", lambda _, scores: scores.first_tool, 0),
        Metric("latency", lambda scored, _: scored.turn.seconds or None, -1, "seconds"),
        Metric("tokens", _tokens, -1, "tokens"),
        Metric("cost", _cost, -1, "dollars"),
    )
}
RATES = [name for name, metric in METRICS.items() if metric.unit == "rate"]


def metric_named(name: str) -> Metric:
    """A built-in metric, or a rubric's: `rubric:NAME`."""
    if name.startswith(RUBRIC):
        return Metric(name, lambda scored, _: rubric_values(scored).get(name))
    return METRICS[name]
