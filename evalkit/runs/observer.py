"""How a run reports its progress. It is apart from the runner, so that a listener does not load the SDK."""

from collections.abc import Sequence

from evalkit.records import ScoredTurn
from evalkit.runs.arms import Arm
from evalkit.suites import Suite


class Observer:
    """Is told of a run's progress, on its event loop. It must not block."""

    def loaded(self, suites: Sequence[Suite]) -> None:
        """The suites are read. This alone is called in the caller's thread."""

    def opened(self, arms: Sequence[Arm]) -> None:
        """The run folders exist, and nothing has run. Raising BadInputError calls the run off."""

    def planned(self, turns: int, requests: int) -> None:
        """So many turns are left, which will take about so many model requests."""

    def started(self) -> None:
        """The models, tools and agents are ready."""

    def replaying(self, cases: int, plays: int) -> None:
        """So many cases are about to be played again, so many times in all. `done` is not told of those."""

    def note(self, text: str) -> None:
        """Something that the user should know, said once."""

    def done(self, arm: Arm, scored: ScoredTurn) -> None:
        """A turn is on disk with its verdicts, and with its judgement if it gets one."""
