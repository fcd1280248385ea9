"""What the stages and the judge said about a turn."""

from collections import Counter
from typing import Literal, get_args

from pydantic import Field

from evalkit.records.base import Json, Record
from evalkit.records.case import Case
from evalkit.records.turn import Turn, Usage

Stage = Literal["discovery", "selection", "arguments", "admission", "execution", "grounding"]
STAGES: tuple[Stage, ...] = get_args(Stage)
Outcome = Literal["pass", "fail", "skip", "error"]
Question = Literal["tool_choice", "arguments", "use_of_result"]
QUESTIONS: tuple[Question, ...] = get_args(Question)
Level = Literal["fail", "doubt", "off"]
CheckKind = Literal["exact", "heuristic"]
FaultKind = Literal["contradicted", "unsupported", "not_done", "failed"]
UNCHECKED_LABEL = "unchecked_label"
MAJORITY = 2
"""Of the judge's three votes."""


class Finding(Record):
    """One thing that a check, or the judge, holds against a turn."""

    reason: str = ""
    """The check's name; for the judge, the kind of fault."""
    explanation: str = ""
    level: Literal["fail", "doubt", "cleared"] = "fail"
    """`cleared`: the judge found nothing at this stage."""
    by: CheckKind | Literal["judge"] = "exact"
    calls: list[int] = []
    """The calls that it is about, as positions in `turn.calls`."""
    quote: str = ""
    """The text at fault, as it stands in the turn."""
    against: str = ""
    """The text that contradicts it."""
    clearable: bool = False
    """It is a guess whose level the user did not raise, so the judge may clear it."""

    @property
    def rank(self) -> tuple[int, int]:
        """Sorts the surest first."""
        by = ("exact", "judge", "heuristic").index(self.by)
        return ("fail", "doubt", "cleared").index(self.level), by


class Verdict(Record):
    """What is known of one stage of a turn."""

    verdict: Outcome
    reason: str | None = None
    """The code of a failure or an error. On a skip, `unchecked_label` when a label could not be checked."""
    explanation: str = ""
    findings: list[Finding] = []
    """The surest first."""
    by_label: bool = False
    """A label decided the stage, so the judge cannot fail it."""

    @property
    def doubts(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "doubt"]

    @property
    def doubted(self) -> bool:
        """Whether it has a doubt that no failure makes moot."""
        return bool(self.findings) and self.verdict != "fail" and bool(self.doubts)

    def with_findings(self, findings: list[Finding]) -> "Verdict":
        """This verdict once the findings are weighed. A doubt leaves the stage passed."""
        findings = sorted(findings, key=lambda finding: finding.rank)
        if not findings:
            return self
        surest = findings[0]
        if self.verdict == "error" or (self.reason == UNCHECKED_LABEL and surest.level != "fail"):
            return self.but(findings=findings)
        if surest.level == "fail":
            return self.but(
                verdict="fail", reason=surest.reason, explanation=surest.explanation, findings=findings
            )
        prefix = "Doubted" if surest.level == "doubt" else "Cleared by the judge"
        explanation = f"{prefix}: {surest.explanation}"
        return self.but(verdict="pass", reason=None, explanation=explanation, findings=findings)


class Scores(Record):
    """The verdict of every stage on a turn."""

    stages: dict[Stage, Verdict]
    first_tool: bool | None = None
    """Whether the first tool called was the expected one; None without a label."""
    signals: list[str] = []
    """What the turn shows whichever stage failed first: `unnecessary_call`, `invalid_arguments`,
    `empty_reply`, `unfinished_reply`, `repeated_request`, `handoff`."""

    @property
    def failed_stage(self) -> Stage | None:
        """The first stage that failed."""
        for stage in STAGES:
            if self.stages[stage].verdict == "fail":
                return stage
        return None

    @property
    def doubted(self) -> list[Stage]:
        """The stages that did not fail, but have a doubt."""
        return [stage for stage in STAGES if self.stages[stage].doubted]

    @property
    def unchecked(self) -> list[Stage]:
        """The stages with a label that could not be checked."""
        return [stage for stage in STAGES if self.stages[stage].reason == UNCHECKED_LABEL]

    @property
    def outcome(self) -> Outcome:
        """The turn passed when some stage did, none failed or erred, and every label was checked."""
        seen = {verdict.verdict for verdict in self.stages.values()}
        if "error" in seen:
            return "error"
        if "fail" in seen:
            return "fail"
        return "pass" if "pass" in seen and not self.unchecked else "skip"


class VoteFinding(Record):
    """A fault that one vote names. Its quotations have been found in the turn."""

    stage: Stage
    kind: FaultKind
    quote: str
    against: str | None = None
    why: str = ""
    calls: list[int] = []
    """The calls that it quotes, as positions in `turn.calls`."""


class Vote(Record):
    label: Literal["correct", "incorrect", "invalid"]
    findings: list[VoteFinding] = []
    failed: list[Question] = []
    """The questions answered no, from a voter that gives no findings."""
    explanation: str = ""


class Judgement(Record):
    """The judge's three votes on a turn."""

    votes: list[Vote] = []
    decides: bool = False
    """Its votes may fail a stage or clear its doubts. Otherwise they are annotations alone."""
    note: str = ""
    """What the judge was not shown in full, or why it could not vote."""
    error: bool = False
    """The provider failed, so a resumed run asks again."""
    usage: Usage = Field(default_factory=Usage)

    @property
    def label(self) -> Literal["correct", "incorrect", "undecided"]:
        """Two votes of three decide. An invalid vote still counts among the three."""
        counts = Counter(vote.label for vote in self.votes)
        if counts["correct"] >= MAJORITY:
            return "correct"
        return "incorrect" if counts["incorrect"] >= MAJORITY else "undecided"

    def applied_to(self, scores: Scores) -> Scores:
        """The checks' verdicts after the votes. The judge never overturns an exact check or a label."""
        if not self.decides:
            return scores
        stages = {stage: self._decide(stage, verdict) for stage, verdict in scores.stages.items()}
        return scores.but(stages=stages)

    def _decide(self, stage: Stage, verdict: Verdict) -> Verdict:
        by_vote = [
            [finding for finding in vote.findings if finding.stage == stage]
            for vote in self.votes
            if vote.label != "invalid"
        ]
        accusing = [findings for findings in by_vote if findings]
        if len(accusing) >= MAJORITY:
            if verdict.by_label:
                return verdict
            # Votes word the same fault differently, so one of them speaks for all.
            named = [_as_finding(finding) for finding in accusing[0]]
            return verdict.with_findings([*verdict.findings, *named])
        if len(by_vote) - len(accusing) >= MAJORITY:
            return verdict.with_findings(
                [
                    finding.but(level="cleared") if finding.clearable else finding
                    for finding in verdict.findings
                ]
            )
        return verdict


def _as_finding(found: VoteFinding) -> Finding:
    return Finding(
        reason=found.kind,
        explanation=f"The judge: {found.why}",
        by="judge",
        calls=found.calls,
        quote=found.quote,
        against=found.against or "",
    )


class ScoredTurn(Record):
    """A turn with its case, what the checks found, and what the judge said."""

    turn: Turn
    case: Case | None = None
    checked: Scores
    """The verdicts of the checks alone, which is what the judge is audited against."""
    judgement: Judgement | None = None

    @property
    def scores(self) -> Scores:
        """The final verdicts: the checks', and the judge's where it decides."""
        return self.judgement.applied_to(self.checked) if self.judgement else self.checked

    @property
    def awaits_judge(self) -> bool:
        """It has no judgement, or one that a provider's error cut short. An errored turn is not judged."""
        return self.turn.ending != "error" and (self.judgement is None or self.judgement.error)

    def line(self) -> Json:
        """Its line of `--json` output."""
        scores = self.scores
        outcome = scores.outcome
        return {
            "case_id": self.turn.case_id,
            "variant": self.turn.variant,
            "repetition": self.turn.repetition,
            "turn": self.turn.index,
            "passed": outcome == "pass",
            "outcome": outcome,
            "failed_stage": scores.failed_stage,
            "doubted": scores.doubted,
            "stages": {stage: _stage_line(verdict) for stage, verdict in scores.stages.items()},
            "signals": scores.signals,
            "judge": self.judgement.label if self.judgement else None,
        }


def _stage_line(verdict: Verdict) -> Json:
    return {
        "verdict": verdict.verdict,
        "reason": verdict.reason,
        "explanation": verdict.explanation,
        "findings": [finding.model_dump(exclude={"clearable"}) for finding in verdict.findings],
    }
