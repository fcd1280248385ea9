"""Verdicts under the names they have in Phoenix, as evaluations of a run and annotations of a span."""

from typing import NamedTuple

from evalkit.phoenix.text import clip, storable
from evalkit.records import STAGES, Decision, Json, Judgement, ScoredTurn, Scores

STAGE_NAMES = {stage: f"{place}_{stage}" for place, stage in enumerate(STAGES, 1)}
"""Numbered, because Phoenix sorts them by name."""
EVALUATIONS = {*STAGE_NAMES.values(), "passed", "first_tool", "judge"}
OURS = "evalkit"
"""The identifier of our annotations, which keeps them apart from anyone else's of the same name."""
_SCORES = {"pass": 1.0, "fail": 0.0, "correct": 1.0, "incorrect": 0.0}


class Mark(NamedTuple):
    name: str
    label: str
    score: float | None = None
    explanation: str = ""
    kind: str = "CODE"
    identifier: str = OURS

    @property
    def result(self) -> Json:
        return {"label": self.label, "score": self.score, "explanation": self.explanation or None}

    def withdrawn(self) -> "Mark":
        """What replaces a mark that scoring again no longer gives."""
        return Mark(self.name, "skip", kind=self.kind, identifier=self.identifier)


def evaluations(scored: ScoredTurn) -> list[Mark]:
    stage, reason, explanation = _failure(scored.scores)
    outcome = scored.scores.outcome
    label = stage if outcome == "fail" else outcome
    passed = _mark("passed", label, f"{reason}: {explanation}" if outcome == "fail" else explanation)
    return [*_shared(scored), passed._replace(score=_SCORES.get(outcome))]


def root_marks(scored: ScoredTurn) -> list[Mark]:
    stage, reason, explanation = _failure(scored.scores)
    marks = [*_shared(scored), _mark("failed_stage", stage), _mark("failure_reason", reason, explanation)]
    for number, vote in enumerate(scored.judgement.votes if scored.judgement else [], 1):
        failed = f"[{', '.join(vote.failed)}] " if vote.failed else ""
        mark = _mark("judge_vote", vote.label, failed + vote.explanation)
        marks.append(mark._replace(kind="LLM", identifier=str(number)))
    return marks


def decision_marks(decision: Decision, scores: Scores, first: bool) -> list[Mark]:
    confidence = _mark("confidence", decision.choice or "refused", decision.note)
    return [confidence._replace(score=storable(decision.confidence or 0.0)), *(_first_tool(scores) * first)]


def _shared(scored: ScoredTurn) -> list[Mark]:
    marks = []
    for stage, name in STAGE_NAMES.items():
        verdict = scored.scores.stages[stage]
        marks.append(
            _mark(name, verdict.verdict, ": ".join(filter(None, (verdict.reason, verdict.explanation))))
        )
    return marks + _first_tool(scored.scores) + ([_judge(scored.judgement)] if scored.judgement else [])


def _first_tool(scores: Scores) -> list[Mark]:
    return [] if scores.first_tool is None else [_mark("first_tool", "pass" if scores.first_tool else "fail")]


def _judge(judgement: Judgement) -> Mark:
    votes = ", ".join(vote.label for vote in judgement.votes)
    reason = next((vote.explanation for vote in judgement.votes if vote.label == judgement.label), "")
    explanation = " ".join(filter(None, (votes and f"Votes: {votes}.", reason, judgement.note)))
    return _mark("judge", judgement.label, explanation)._replace(kind="LLM")


def _failure(scores: Scores) -> tuple[str, str, str]:
    """The stage that failed first, its reason code and its evidence; or `error`; or `none`."""
    if scores.outcome == "error":
        return "error", "error", next(v.explanation for v in scores.stages.values() if v.verdict == "error")
    if stage := scores.failed_stage:
        return stage, scores.stages[stage].reason or "fail", scores.stages[stage].explanation
    return "none", "none", ""


def _mark(name: str, label: str, explanation: str = "") -> Mark:
    return Mark(name, storable(label), _SCORES.get(label), storable(clip(explanation, 2000)))
