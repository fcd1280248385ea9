"""What is left to do in a set of arms."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from evalkit.records import ScoredTurn, Turn
from evalkit.runs.arms import Arm


class Job(NamedTuple):
    """One case and repetition, across the arms that still need it."""

    case_id: str
    repetition: int
    parts: list[tuple[int, ScoredTurn | None]]
    """An arm's place, and its turn when only the judging is left."""


def bypassed(turn: Turn) -> bool:
    """The user's agent never called the bridge."""
    return turn.bypassed


def pending(arms: Sequence[Arm]) -> list[Job]:
    """Turns not yet played or judged, and those that met a provider's error.

    An agent's crash stands, and so does a turn in which it went round the bridge: its tools ran unguarded.
    """
    parts: dict[tuple[int, str], list[tuple[int, ScoredTurn | None]]] = defaultdict(list)
    for place, arm in enumerate(arms):
        info = arm.run.info
        left: dict[tuple[int, str], ScoredTurn | None] = {
            (repetition, case_id): None
            for repetition in range(1, info.repetitions + 1)
            for case_id in info.case_ids
        }
        for scored in arm.run:
            key = scored.turn.repetition, scored.turn.case_id
            if arm.settings.judge and scored.awaits_judge:
                left[key] = scored
            elif scored.turn.ending != "error" or bypassed(scored.turn):
                left.pop(key, None)
        for key, unjudged in left.items():
            parts[key].append((place, unjudged))
    jobs = []
    for number, ((repetition, case_id), some) in enumerate(parts.items()):
        first = number % len(some)  # arms take turns to go first, since a later one finds the prompt cached
        jobs.append(Job(case_id, repetition, some[first:] + some[:first]))
    return jobs
