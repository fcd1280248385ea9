"""Measuring the judge: against the exact checks, against people, and against itself."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Protocol

from evalkit.analysis.agreement import Agreement, exact_failure, labels_pass
from evalkit.records import BadInputError, Json, Judgement, ScoredTurn, Vote
from evalkit.runs.folder import Run

TurnKey = tuple[str, int, int]
REVIEW = "review"
"""The annotation that evalkit asks people to give."""
_PASSING = {"correct", "pass", "passed", "good", "positive", "thumbs_up", "👍"}
_FAILING = {"incorrect", "fail", "failed", "bad", "negative", "thumbs_down", "👎", "wrong"}


@dataclass(frozen=True)
class Disagreement:
    """A turn that the judge passes and the reference fails, or the reverse."""

    case_id: str
    repetition: int
    turn: int
    judge: str
    failed_stage: str | None
    reason: str | None
    """With `failed_stage`, the first failure that an exact check found."""
    questions: list[str]
    """What the judge faults: the stages of its findings, or the questions of a voter that gives none."""
    explanation: str
    """From the same vote as `questions`."""


@dataclass
class Reference:
    """The judge beside one source of truth."""

    agreement: Agreement = field(default_factory=Agreement)
    disagreements: list[Disagreement] = field(default_factory=list)

    def add(self, scored: ScoredTurn, passes: bool | None) -> None:
        if self.agreement.add(scored, passes) and scored.judgement:
            self.disagreements.append(_disagreement(scored, scored.judgement))

    @property
    def questions(self) -> Counter[str]:
        """What the judge faults where it alone fails the turn."""
        return Counter(question for item in self.disagreements for question in item.questions)

    @property
    def missed_stages(self) -> Counter[str]:
        """Which stages failed where the judge alone passes the turn."""
        passed = (item for item in self.disagreements if item.judge == "correct")
        return Counter(item.failed_stage for item in passed if item.failed_stage)

    def data(self) -> Json:
        turns = [asdict(item) for item in self.disagreements]
        return {**self.agreement.data(), "questions": self.questions, "disagreements": turns}


class Audit:
    """The judge's record on a run. `people` holds, by turn, whether people passed it."""

    def __init__(self, run: Run, people: Mapping[TurnKey, bool] | None = None) -> None:
        self.labels = Reference()
        self.people = None if people is None else Reference()
        self.verdicts: Counter[str] = Counter()
        self.votes: Counter[str] = Counter()
        self.splits = 0
        """Turns with both a `correct` and an `incorrect` vote."""
        self.notes: dict[TurnKey, str] = {}
        for scored in run:
            judgement = scored.stage_judgement
            if judgement is None:
                continue
            votes = [vote.label for vote in judgement.votes]
            self.verdicts[judgement.label] += 1
            self.votes.update(votes)
            if "correct" in votes and "incorrect" in votes:
                self.splits += 1
            if judgement.note:
                self.notes[scored.turn.key] = judgement.note
            self.labels.add(scored, labels_pass(scored))
            if self.people and people:
                self.people.add(scored, people.get(scored.turn.key))
        if not self.verdicts:
            raise BadInputError(
                f"{run.shown}: the judge saw no turn of this run; see `evalkit score --judge`"
            )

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
    support = Counter(fault for vote in majority for fault in _faults(vote))
    # One vote speaks for the majority, so that its faults and its explanation cannot contradict each other.
    speaker = max(majority, key=lambda vote: min((support[fault] for fault in _faults(vote)), default=0))
    stage, reason = exact_failure(scored) or (None, None)
    return Disagreement(
        *scored.turn.key, judgement.label, stage, reason, _faults(speaker), speaker.explanation
    )


def _faults(vote: Vote) -> list[str]:
    return [*dict.fromkeys(finding.stage for finding in vote.findings), *vote.failed]


class Annotation(Protocol):
    """What a person put on a turn in Phoenix."""

    @property
    def name(self) -> str: ...
    @property
    def label(self) -> str | None: ...
    @property
    def score(self) -> float | None: ...
    @property
    def on_ours(self) -> bool: ...
    @property
    def child(self) -> str: ...


def reviews(annotations: Iterable[Annotation], name: str | None = None) -> list[Annotation]:
    """The annotations that are a person's verdict on the whole turn; with a `name`, all that bear it.

    A `review` is one on whichever span it stands, and then nothing else counts. A comment on an annotation of
    evalkit's, or any other annotation on a child span, is about one part of the turn.
    """
    given = list(annotations)
    named = [annotation for annotation in given if annotation.name == (name or REVIEW)]
    if named or name:
        return named
    return [annotation for annotation in given if not annotation.on_ours and not annotation.child]


def people_pass(annotations: Iterable[Annotation], name: str | None = None) -> bool | None:
    """The majority of the reviews that can be read; None when there are none, or they tie.

    A bare score is read only from the annotation that the user names, since 1 may as well mean `toxic`.
    """
    said: Counter[bool] = Counter()
    for review in reviews(annotations, name):
        label = (review.label or "").strip().lower()
        if label in _PASSING or label in _FAILING:
            said[label in _PASSING] += 1
        elif name and review.score is not None and 0 <= review.score <= 1:
            said[review.score >= 0.5] += 1
    return None if said[True] == said[False] else said[True] > said[False]
