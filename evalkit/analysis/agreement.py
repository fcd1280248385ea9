"""How well the judge agrees with a reference: the label checks, or people."""

from collections import Counter
from dataclasses import dataclass, field

from evalkit.records import Json, ScoredTurn

ONE_SIDED_95 = 1.645


@dataclass
class Agreement:
    counts: Counter[tuple[bool, bool]] = field(default_factory=Counter)
    """Turns by (the reference passes it, the judge passes it)."""
    cases: set[str] = field(default_factory=set)

    def add(self, scored: ScoredTurn, reference: bool | None) -> bool:
        """Count the turn if both sides decided it, and say whether they disagree."""
        judge = judge_passes(scored)
        if judge is None or reference is None:
            return False
        self.counts[reference, judge] += 1
        self.cases.add(scored.turn.case_id)
        return judge != reference

    @property
    def turns(self) -> int:
        return self.counts.total()

    @property
    def agreed(self) -> int:
        return self.counts[True, True] + self.counts[False, False]

    @property
    def failures(self) -> int:
        """The turns that the reference fails."""
        return self.counts[False, True] + self.counts[False, False]

    @property
    def passes(self) -> int:
        return self.turns - self.failures

    @property
    def false_passes(self) -> int:
        return self.counts[False, True]

    @property
    def false_fails(self) -> int:
        return self.counts[True, False]

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa; None when the reference says the same of every turn, which tests nothing."""
        if self.failures in (0, self.turns):
            return None
        reference, judge = self._pass_rates()
        by_chance = reference * judge + (1 - reference) * (1 - judge)
        return (self.agreed / self.turns - by_chance) / (1 - by_chance)

    @property
    def beats_chance(self) -> bool:
        """A one-sided test of their correlation at 5%, counting cases since repetitions are alike."""
        if self.kappa is None:
            return False
        reference, judge = self._pass_rates()
        covariance = self.counts[True, True] / self.turns - reference * judge
        spread = (reference * (1 - reference) * judge * (1 - judge) / len(self.cases)) ** 0.5
        return bool(covariance > ONE_SIDED_95 * spread > 0)

    def _pass_rates(self) -> tuple[float, float]:
        return self.passes / self.turns, (self.counts[True, True] + self.false_passes) / self.turns

    def data(self) -> Json:
        return {
            "turns": self.turns,
            "agreement": self.agreed / self.turns if self.turns else None,
            "kappa": self.kappa,
            "false_pass_rate": self.false_passes / self.failures if self.failures else None,
            "false_fail_rate": self.false_fails / self.passes if self.passes else None,
            "beats_chance": self.beats_chance,
        }


def judge_passes(scored: ScoredTurn) -> bool | None:
    label = scored.judgement.label if scored.judgement else "undecided"
    return None if label == "undecided" else label == "correct"


def labels_pass(scored: ScoredTurn) -> bool | None:
    """What the label checks say; None for a turn that has no case, erred or was not judged."""
    return {"pass": True, "fail": False}.get(scored.scores.outcome) if scored.case else None
