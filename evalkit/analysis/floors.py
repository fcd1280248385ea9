"""The lowest pass rates that `--fail-under` allows, measured on a stream of turns."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from evalkit._util.text import hint
from evalkit.records import STAGES, Case, ScoredTurn, Scores
from evalkit.records.verdict import RUBRIC

TAG = "tag:"
_PRECEDENCE = ("fail", "error", "unjudged", "doubted", "pass", "skip")
"""The order in which one turn's outcome speaks for its conversation."""


@dataclass(frozen=True)
class Floor:
    """The lowest pass rate allowed for `passed`, a stage, `tag:NAME` or `rubric:NAME`."""

    metric: str
    least: float
    passed: int
    judged: int
    unjudged: int = 0
    """The plays on which the judge did not decide the rubric. They count against the floor."""
    why_unjudged: str = ""
    doubted: int = 0
    """Those of the passes that have a doubt."""

    @property
    def met(self) -> bool:
        """What was never judged has shown nothing, so it meets no floor."""
        return self.judged > 0 and self._reached_by(self.passed)

    @property
    def missed(self) -> bool:
        """It is not met, and would not be if the judge had passed all that it left undecided."""
        if self.unjudged:
            return not self._reached_by(self.passed + self.unjudged)
        return not self.met

    @property
    def rests_on_doubts(self) -> bool:
        """It is met, but would not be if its doubts were failures."""
        return self.met and not self._reached_by(self.passed - self.doubted)

    def _reached_by(self, passes: int) -> bool:
        return passes / (self.judged + self.unjudged) >= self.least - 1e-12


class FloorTally:
    """Counts each play of a case once, however many turns it has. In a log, each turn counts.

    Cases with `xfail` are left out.

    Args:
        wanted: By metric, the lowest share allowed, from 0 to 1.
        turns: Those to begin with.
    """

    def __init__(self, wanted: Mapping[str, float], turns: Iterable[ScoredTurn] = ()) -> None:
        self._wanted = wanted
        self._counts: dict[str, Counter[str]] = {metric: Counter() for metric in wanted}
        self._conversations: dict[str, dict[str, str]] = {}
        """By session, the outcomes so far of each conversation that is still going."""
        self._why_unjudged: dict[str, str] = {}
        for scored in turns:
            self.add(scored)

    def add(self, scored: ScoredTurn) -> None:
        if scored.case and scored.case.xfail:
            return
        turn, scores = scored.turn, scored.scores
        outcomes = self._conversations.pop(turn.session_id, {})
        for metric in self._wanted:
            both = outcomes.get(metric, "skip"), self._outcome(metric, scored, scores)
            outcomes[metric] = min(both, key=_PRECEDENCE.index)
        if turn.continues:
            self._conversations[turn.session_id] = outcomes
            return
        for metric, outcome in outcomes.items():
            self._counts[metric][outcome] += 1

    @property
    def floors(self) -> list[Floor]:
        floors = []
        for metric, least in self._wanted.items():
            counts = self._counts[metric]
            passed = counts["pass"] + counts["doubted"]
            judged = passed + counts["fail"]
            why = self._why_unjudged.get(metric, "")
            floors.append(Floor(metric, least, passed, judged, counts["unjudged"], why, counts["doubted"]))
        return floors

    def _outcome(self, metric: str, scored: ScoredTurn, scores: Scores) -> str:
        if scores.outcome == "error":
            return "error"
        if metric in STAGES:
            stage = scores.stages[metric]
            return "doubted" if stage.verdict == "pass" and stage.doubted else stage.verdict
        if metric.startswith(RUBRIC):
            result = scored.rubrics.get(metric.removeprefix(RUBRIC))
            if result and result.outcome == "unjudged":
                self._why_unjudged.setdefault(metric, result.explanation)
            return result.outcome if result else "skip"
        tags = scored.case.tags if scored.case else []
        if metric.startswith(TAG) and metric.removeprefix(TAG) not in tags:
            return "skip"
        return "doubted" if scores.outcome == "pass" and scores.doubted else scores.outcome


def floors_status(floors: Iterable[Floor]) -> int:
    """The exit status: 1 when one is missed, and 2 when one waits on a rubric that was not judged."""
    return min((1 if floor.missed else 2 for floor in floors if not floor.met), default=0)


def unknown_floor(metric: str, cases: Iterable[Case]) -> str | None:
    """The message for a tag or rubric that none of these cases has; None for any other metric."""
    if metric.startswith(TAG):
        known = dict.fromkeys(tag for case in cases for tag in case.tags)
    elif metric.startswith(RUBRIC):
        known = dict.fromkeys(name for case in cases for part in case.parts for name in part.rubrics)
    else:
        return None
    kind, _, name = metric.partition(":")
    return None if name in known else f"none of these cases has the {kind} {name!r}{hint(name, known)}"
