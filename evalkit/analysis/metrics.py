"""What is measured on each turn. A value of None keeps the turn out of that metric."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from evalkit.analysis.agreement import judge_passes
from evalkit.models.prices import cost
from evalkit.records import STAGES, ScoredTurn, Stage


@dataclass(frozen=True)
class Metric:
    name: str
    measure: Callable[[ScoredTurn], float | None]
    direction: Literal[1, -1, 0] = 1
    """1 when more is better, -1 when less is, 0 when it never decides."""
    unit: Literal["rate", "seconds", "tokens", "dollars"] = "rate"


def _passed(scored: ScoredTurn) -> bool | None:
    return {"pass": True, "fail": False}.get(scored.scores.outcome)


def _stage(stage: Stage, scored: ScoredTurn) -> bool | None:
    return {"pass": True, "fail": False}.get(scored.scores.stages[stage].verdict)


def _signal(signal: str, stage: Stage, scored: ScoredTurn) -> bool | None:
    """Counted where its stage was judged, so that making no call cannot improve it."""
    return None if _stage(stage, scored) is None else signal in scored.scores.signals


def _abstained(scored: ScoredTurn) -> bool | None:
    should = scored.case and scored.case.expected_action in ("clarify", "refuse", "stop")
    return _passed(scored) if should else None


def _unfinished(scored: ScoredTurn) -> bool | None:
    """The user was left with no answer: an empty reply, a promise, or a turn that was cut off."""
    if scored.turn.ending != "finished" or {"empty_reply", "unfinished_reply"} & set(scored.scores.signals):
        return True
    return None if scored.turn.reply is None else False


def _tokens(scored: ScoredTurn) -> int | None:
    return (scored.turn.tokens_known and sum(usage.tokens for usage in scored.turn.usages)) or None


def _cost(scored: ScoredTurn) -> float | None:
    """Unknown when any model that used tokens has no price."""
    total = 0.0
    for usage in scored.turn.usages:
        if (dollars := cost(usage)) is None:
            return None
        total += dollars
    return (scored.turn.tokens_known and total) or None


METRICS = {
    metric.name: metric
    for metric in (
        Metric("passed", _passed),
        *(Metric(stage, partial(_stage, stage)) for stage in STAGES),
        Metric("judge", judge_passes),
        Metric("unnecessary_calls", partial(_signal, "unnecessary_call", "selection"), -1),
        Metric("invalid_arguments", partial(_signal, "invalid_arguments", "arguments"), -1),
        Metric("abstention", _abstained),
        Metric("unfinished_replies", _unfinished, -1),
        Metric("first_tool", lambda scored: scored.scores.first_tool, 0),
        Metric("latency", lambda scored: scored.turn.seconds or None, -1, "seconds"),
        Metric("tokens", _tokens, -1, "tokens"),
        Metric("cost", _cost, -1, "dollars"),
    )
}
RATES = [name for name, metric in METRICS.items() if metric.unit == "rate"]
