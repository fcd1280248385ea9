"""How well the judge agrees with a reference: the label checks, or people."""

from collections import Counter
from dataclasses import dataclass, field

from evalkit.records import STAGES, Json, ScoredTurn, Stage

ONE_SIDED_95 = 1.645
FEWEST_CASES = 20
FEWEST_OF_EACH = 5
"""With fewer cases, or fewer passes or failures among them, even a good judge may not show itself."""
FAIR_KAPPA = 0.4


@dataclass
class Agreement:
    """The turns that both the judge and the reference decided."""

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
        if self.kappa is None or len(self.cases) < FEWEST_CASES / 2:  # the normal approximation needs some
            return False
        reference, judge = self._pass_rates()
        covariance = self.counts[True, True] / self.turns - reference * judge
        spread = (reference * (1 - reference) * judge * (1 - judge) / len(self.cases)) ** 0.5
        return bool(covariance > ONE_SIDED_95 * spread > 0)

    @property
    def too_few(self) -> bool:
        """Whether there is too little to say if the judge beats chance."""
        if self.beats_chance:
            return False
        if len(self.cases) < FEWEST_CASES or min(self.passes, self.failures) < FEWEST_OF_EACH:
            return True
        return self.kappa is not None and self.kappa >= FAIR_KAPPA

    def caution(self, reference: str) -> str | None:
        """Why the judge's score is not to be relied on, if it is not. `reference` is a plural noun."""
        if not self.turns or self.beats_chance:
            return None
        if self.kappa is None:
            side = "failed" if self.failures else "passed"
            return f"The judge is untested here: {reference} {side} every turn that it decided."
        if self.too_few:
            return (
                f"Too few turns to tell how good the judge is: {reference} passed {self.passes:,} and failed "
                f"{self.failures:,}. It takes at least {FEWEST_CASES} cases, with {FEWEST_OF_EACH} of each."
            )
        return "The judge is no better than chance: do not rely on its score."

    def _pass_rates(self) -> tuple[float, float]:
        return self.passes / self.turns, (self.counts[True, True] + self.false_passes) / self.turns

    def data(self) -> Json:
        return {
            "turns": self.turns,
            "agreement": self.agreed / self.turns if self.turns else None,
            "kappa": self.kappa,
            "false_pass_rate": self.false_passes / self.failures if self.failures else None,
            "false_fail_rate": self.false_fails / self.passes if self.passes else None,
            "beats_chance": None if self.too_few else self.beats_chance,
        }


def judge_passes(scored: ScoredTurn) -> bool | None:
    """What the majority of the votes says; None when there is none."""
    label = scored.judgement.label if scored.judgement else "undecided"
    return None if label == "undecided" else label == "correct"


def labels_pass(scored: ScoredTurn) -> bool | None:
    """What the exact checks say, without the judge or any heuristic.

    None for a turn that has no case, erred, or has a label that could not be checked.
    """
    checked = scored.checked
    if scored.case is None or checked.outcome in ("error", "skip"):
        return None
    if exact_failure(scored):
        return False
    return None if checked.unchecked else True


def exact_failure(scored: ScoredTurn) -> tuple[Stage, str | None] | None:
    """The first stage that an exact check fails, and its reason."""
    for stage in STAGES:
        verdict = scored.checked.stages[stage]
        # The surest finding comes first. A user's check may fail a stage with none, and is exact too.
        if verdict.verdict == "fail" and all(finding.by == "exact" for finding in verdict.findings[:1]):
            return stage, verdict.reason
    return None
