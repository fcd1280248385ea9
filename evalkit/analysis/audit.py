"""Measuring the judge: against the label checks, against people, and against itself."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

from evalkit.analysis.agreement import Agreement, labels_pass
from evalkit.records import QUESTIONS, BadInputError, Json, Judgement, Question, ScoredTurn
from evalkit.runs.folder import Run

TurnKey = tuple[str, int, int]


@dataclass(frozen=True)
class Disagreement:
    case_id: str
    repetition: int
    turn: int
    judge: str
    failed_stage: str | None
    reason: str | None
    questions: list[Question]
    """The questions that most of the judge's `incorrect` votes failed."""
    explanation: str


@dataclass
class Reference:
    """The judge beside one source of truth."""

    agreement: Agreement = field(default_factory=Agreement)
    disagreements: list[Disagreement] = field(default_factory=list)

    def add(self, scored: ScoredTurn, passes: bool | None) -> None:
        if self.agreement.add(scored, passes) and scored.judgement:
            self.disagreements.append(_disagreement(scored, scored.judgement))

    @property
    def questions(self) -> Counter[Question]:
        """Which questions failed where only the judge fails the turn."""
        return Counter(question for item in self.disagreements for question in item.questions)

    @property
    def missed_stages(self) -> Counter[str]:
        """Which stages failed where only the judge passes the turn."""
        passed = (item for item in self.disagreements if item.judge == "correct")
        return Counter(item.failed_stage for item in passed if item.failed_stage)

    def data(self) -> Json:
        turns = [asdict(item) for item in self.disagreements]
        return {**self.agreement.data(), "questions": self.questions, "disagreements": turns}


class Audit:
    def __init__(self, run: Run, people: Mapping[TurnKey, bool] | None = None) -> None:
        self.labels = Reference()
        self.people = None if people is None else Reference()
        self.verdicts: Counter[str] = Counter()
        self.votes: Counter[str] = Counter()
        self.splits = 0
        """Turns with both a `correct` and an `incorrect` vote."""
        self.notes: dict[TurnKey, str] = {}
        for scored in run:
            if (judgement := scored.judgement) is None:
                continue
            votes = [vote.label for vote in judgement.votes]
            self.verdicts[judgement.label] += 1
            self.votes.update(votes)
            self.splits += "correct" in votes and "incorrect" in votes
            if judgement.note:
                self.notes[scored.turn.key] = judgement.note
            self.labels.add(scored, labels_pass(scored))
            if self.people and people:
                self.people.add(scored, people.get(scored.turn.key))
        if not self.verdicts:
            raise BadInputError(f"{run.path}: the judge saw no turn of this run; see `evalkit score --judge`")

    def data(self) -> Json:
        return {
            "judged": self.verdicts.total(),
            "verdicts": self.verdicts,
            "votes": self.votes,
            "split_rate": self.splits / self.verdicts.total(),
            "labels": self.labels.data(),
            "people": self.people and self.people.data(),
        }


def _disagreement(scored: ScoredTurn, judgement: Judgement) -> Disagreement:
    majority = [vote for vote in judgement.votes if vote.label == judgement.label]
    failed = Counter(question for vote in majority for question in vote.failed)
    questions = [question for question in QUESTIONS if failed[question] == max(failed.values(), default=1)]
    stage = scored.scores.failed_stage
    reason = scored.scores.stages[stage].reason if stage else None
    return Disagreement(*scored.turn.key, judgement.label, stage, reason, questions, majority[0].explanation)
