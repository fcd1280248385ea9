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


class Verdict(Record):
    verdict: Outcome
    reason: str | None = None
    explanation: str = ""


class Scores(Record):
    stages: dict[Stage, Verdict]
    first_tool: bool | None = None
    """Whether the first tool called was the expected one; None without a label."""
    signals: list[str] = []
    """What the turn shows whichever stage failed first: `unnecessary_call`, `invalid_arguments`,
    `empty_reply`, `unfinished_reply`, `repeated_request`, `handoff`."""

    @property
    def failed_stage(self) -> Stage | None:
        return next((stage for stage in STAGES if self.stages[stage].verdict == "fail"), None)

    @property
    def outcome(self) -> Outcome:
        """The whole turn: an error outranks a failure, and it passed when some stage did and none failed."""
        seen = {verdict.verdict for verdict in self.stages.values()}
        return (
            "error" if "error" in seen else "fail" if "fail" in seen else "pass" if "pass" in seen else "skip"
        )


class Vote(Record):
    label: Literal["correct", "incorrect", "invalid"]
    failed: list[Question] = []
    explanation: str = ""


class Judgement(Record):
    votes: list[Vote] = []
    note: str = ""
    """What the judge was not shown in full, or why it could not vote."""
    error: bool = False
    """The provider failed, so a resumed run asks again."""
    usage: Usage = Field(default_factory=Usage)

    @property
    def label(self) -> Literal["correct", "incorrect", "undecided"]:
        """Two votes of three decide. An invalid vote still counts among the three."""
        counts = Counter(vote.label for vote in self.votes)
        return (
            "correct" if counts["correct"] >= 2 else "incorrect" if counts["incorrect"] >= 2 else "undecided"
        )


class ScoredTurn(Record):
    turn: Turn
    case: Case | None = None
    scores: Scores
    judgement: Judgement | None = None

    @property
    def awaits_judge(self) -> bool:
        """It has no judgement, or one that a provider's error cut short. An errored turn is not judged."""
        return self.turn.ending != "error" and (self.judgement is None or self.judgement.error)

    def line(self) -> Json:
        """Its line of `--json` output."""
        outcome = self.scores.outcome
        return {
            "case_id": self.turn.case_id,
            "variant": self.turn.variant,
            "repetition": self.turn.repetition,
            "turn": self.turn.index,
            "passed": outcome == "pass",
            "outcome": outcome,
            "failed_stage": self.scores.failed_stage,
            "stages": {stage: dict(verdict.__dict__) for stage, verdict in self.scores.stages.items()},
            "signals": self.scores.signals,
            "judge": self.judgement.label if self.judgement else None,
        }
