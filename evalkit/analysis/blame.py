"""Which of a turn's calls each failed stage is about."""

from contextlib import suppress

from evalkit.records import Call, ScoredTurn, Stage
from evalkit.stages.admission import admission
from evalkit.stages.arguments import arguments
from evalkit.stages.pairing import pair
from evalkit.stages.results import unrecovered
from evalkit.stages.selection import selection
from evalkit.stages.trial import Attempt, Trial


def blamed_calls(scored: ScoredTurn, stage: Stage) -> list[Call]:
    """Empty when the stage passed or failed on something else, such as a call that was never made."""
    if scored.scores.stages[stage].verdict == "fail":
        with suppress(Exception):  # a label may use a matcher from the user's own file, which is not loaded
            return [attempt.call for attempt in _at_fault(scored, stage)]
    return []


def _at_fault(scored: ScoredTurn, stage: Stage) -> list[Attempt]:
    """The stages are pure, so running one again shows what it found."""
    trial = Trial(scored.turn, scored.case)
    trial.verdicts = dict(scored.scores.stages)
    reason = trial.verdicts[stage].reason
    selection(trial)
    if reason in ("forbidden_tool", "unknown_tool"):
        return [one for one in trial.attempts if one.unknown or one.call.name in trial.case.must_not_call]
    if reason in ("wrong_tool", "unnecessary_call"):
        pairing = pair(Trial(scored.turn, scored.case))
        return list(pairing.extra) if pairing else []
    if reason in ("tool_error", "timeout", "retry_loop"):
        failed = {id(call) for call in unrecovered(trial.calls)}
        arguments(trial)
        admission(trial)
        return [one for one in trial.attempts if id(one.call) in failed and not (one.charged or one.unknown)]
    if check := {"arguments": arguments, "admission": admission}.get(stage):
        check(trial)
    return [one for one in trial.attempts if one.charged]
