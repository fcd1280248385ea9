"""Verdicts as Phoenix shows them: evaluations of an experiment run, and annotations of a span."""

from collections.abc import Collection
from typing import NamedTuple

from evalkit._util.text import clip
from evalkit.phoenix.spans import storable
from evalkit.records import STAGES, Decision, Finding, Json, Judgement, ScoredTurn, Scores, Verdict, Vote
from evalkit.records.verdict import RUBRIC

STAGE_NAMES = {stage: f"{number}_{stage}" for number, stage in enumerate(STAGES, 1)}
"""Numbered, because Phoenix sorts them by name."""
PASSED_FIRST = "0_passed"
"""`passed` again, under a name that sorts first: the compare page has room for three names."""
EVALUATION_NAMES = {*STAGE_NAMES.values(), PASSED_FIRST, "passed", "first_tool", "judge", RUBRIC}
JUDGE_NAMES = {"judge", "judge_vote"}
OUR_NAMES = {
    *EVALUATION_NAMES,
    *JUDGE_NAMES,
    *("failed_stage", "failure_reason", "doubted", "confidence", "outdated"),
}
IDENTIFIER = "evalkit"
"""Keeps our annotations apart from anyone else's of the same name. A vote has its number in its place."""

_SCORES = {"pass": 1.0, "fail": 0.0, "correct": 1.0, "incorrect": 0.0}
_LEVEL_PREFIXES = {"fail": "", "doubt": "Doubt, ", "cleared": "Cleared by the judge, "}
_FINDINGS_SHOWN = 10


class Annotation(NamedTuple):
    """An annotation of a span, or an evaluation of an experiment run."""

    name: str
    label: str
    score: float | None = None
    explanation: str = ""
    kind: str = "CODE"
    identifier: str = IDENTIFIER

    @classmethod
    def stored(cls, name: str, result: Json, kind: str, identifier: str = IDENTIFIER) -> "Annotation":
        """One that was read from Phoenix, in a form that equals the one that was written."""
        label, explanation = result.get("label") or "", result.get("explanation") or ""
        return cls(name, label, result.get("score"), explanation, kind, identifier)

    def fields(self) -> Json:
        """What the requests for an annotation and for an evaluation have in common."""
        result = {"label": self.label, "score": self.score, "explanation": self.explanation or None}
        return {"name": self.name, "annotator_kind": self.kind, "result": result}

    def withdrawn(self) -> "Annotation":
        """What replaces one that no longer applies and cannot be deleted. It stays out of the means."""
        return Annotation(self.name, "skip", kind=self.kind, identifier=self.identifier)


OUTDATED = Annotation(
    "outdated", "outdated", explanation="A later result replaced this span. It is kept for its annotations."
)


def is_among(name: str, names: Collection[str]) -> bool:
    """Whether an annotation has one of these names. RUBRIC among them stands for every rubric's."""
    return name in names or (RUBRIC in names and name.startswith(RUBRIC))


def evaluations(scored: ScoredTurn) -> list[Annotation]:
    scores = scored.scores
    stage, reason, explanation = _first_failure(scores)
    if scores.outcome == "fail":
        if scored.turn.session_id:
            reason = f"turn {scored.turn.index}, {reason}"
        passed = _annotation("passed", stage, f"{reason}: {explanation}")._replace(score=0.0)
    else:
        passed = _annotation("passed", scores.outcome, explanation)
    return [
        *_common(scores, scored.stage_judgement),
        *rubric_annotations(scored),
        passed,
        passed._replace(name=PASSED_FIRST),
    ]


def root_annotations(scored: ScoredTurn) -> list[Annotation]:
    scores = scored.scores
    stage, reason, explanation = _first_failure(scores)
    annotations = _common(scores, scored.stage_judgement) + rubric_annotations(scored)
    annotations.append(_annotation("failed_stage", stage))
    annotations.append(_annotation("failure_reason", reason, explanation))
    if doubted := scores.doubted:
        doubts = [f"{stage}: {describe(scores.stages[stage])}" for stage in doubted]
        annotations.append(_annotation("doubted", doubted[0], "\n".join(doubts)))
    if scored.stage_judgement:
        for number, vote in enumerate(scored.stage_judgement.votes, 1):
            annotation = _annotation("judge_vote", vote.label, _describe_vote(vote), "LLM")
            annotations.append(annotation._replace(identifier=str(number)))
    return annotations


def decision_annotations(decision: Decision, scores: Scores, is_first: bool) -> list[Annotation]:
    confidence = _annotation("confidence", decision.choice or "refused", decision.note)
    annotations = [confidence._replace(score=storable(decision.confidence or 0.0))]
    if is_first:
        annotations += _first_tool(scores)
    return annotations


def describe(verdict: Verdict) -> str:
    """A stage's findings with their quotations, the surest first, and whether the judge decided it."""
    lines = []
    if decided_by_judge(verdict):
        lines.append("Decided by the judge.")
    # An error or a label that was not checked has a reason of its own, whatever the findings are.
    if not verdict.findings or verdict.verdict in ("error", "skip"):
        lines.append(": ".join(filter(None, (verdict.reason, verdict.explanation))))
    lines += map(_describe_finding, verdict.findings[:_FINDINGS_SHOWN])
    if len(verdict.findings) > _FINDINGS_SHOWN:
        lines.append(f"And {len(verdict.findings) - _FINDINGS_SHOWN:,} more findings.")
    return "\n".join(lines)


def decided_by_judge(verdict: Verdict) -> bool:
    """Whether the judge failed the stage, or cleared all that was held against it."""
    if not verdict.findings:
        return False
    surest = verdict.findings[0]
    return surest.by == "judge" or surest.level == "cleared"


def _describe_finding(finding: Finding) -> str:
    claim = f"{_LEVEL_PREFIXES[finding.level]}{finding.reason}: {finding.explanation}"
    return _with_quotations(claim, finding.quote, finding.against)


def _describe_vote(vote: Vote) -> str:
    lines = []
    for found in vote.findings[:_FINDINGS_SHOWN]:
        lines.append(
            _with_quotations(f"{found.stage}, {found.kind}: {found.why}", found.quote, found.against)
        )
    if vote.failed:
        lines.append(f"[{', '.join(vote.failed)}] {vote.explanation}")
    elif vote.explanation and vote.explanation not in "\n".join(lines):
        lines.append(vote.explanation)
    return "\n".join(lines)


def _with_quotations(claim: str, quote: str, against: str | None) -> str:
    lines = [clip(claim, 1000)]
    if quote:
        lines.append(f'  Quote: "{clip(quote, 400)}"')
    if against:
        lines.append(f'  Against: "{clip(against, 400)}"')
    return "\n".join(lines)


def _common(scores: Scores, judgement: Judgement | None) -> list[Annotation]:
    """What is both an evaluation and an annotation."""
    annotations = []
    for stage, name in STAGE_NAMES.items():
        verdict = scores.stages[stage]
        kind = "LLM" if decided_by_judge(verdict) else "CODE"
        annotations.append(_annotation(name, verdict.verdict, describe(verdict), kind))
    annotations += _first_tool(scores)
    if judgement:
        annotations.append(_judge(judgement))
    return annotations


def rubric_annotations(scored: ScoredTurn) -> list[Annotation]:
    annotations = []
    for name, result in scored.rubrics.items():
        explanation = _with_quotations(f"{result.sentence}\n{result.explanation}", result.quote, None)
        annotations.append(_annotation(storable(RUBRIC + name), result.outcome, explanation, "LLM"))
    return annotations


def _first_tool(scores: Scores) -> list[Annotation]:
    if scores.first_tool is None:
        return []
    return [_annotation("first_tool", "pass" if scores.first_tool else "fail")]


def _judge(judgement: Judgement) -> Annotation:
    lines = []
    if judgement.votes:
        standing = "" if judgement.decides else " They decide no stage."
        lines.append(f"Votes: {', '.join(vote.label for vote in judgement.votes)}.{standing}")
    majority = [vote for vote in judgement.votes if vote.label == judgement.label]
    if majority:
        lines.append(_describe_vote(majority[0]))
    lines.append(judgement.note)
    return _annotation("judge", judgement.label, "\n".join(filter(None, lines)), "LLM")


def _first_failure(scores: Scores) -> tuple[str, str, str]:
    """The stage that failed first, its reason code and its evidence; or `error`; or `none`."""
    for verdict in scores.stages.values():
        if verdict.verdict == "error":
            return "error", "error", verdict.explanation
    if stage := scores.failed_stage:
        verdict = scores.stages[stage]
        return stage, verdict.reason or "fail", verdict.explanation
    return "none", "none", ""


def _annotation(name: str, label: str, explanation: str = "", kind: str = "CODE") -> Annotation:
    return Annotation(name, storable(label), _SCORES.get(label), storable(clip(explanation, 8000)), kind)
