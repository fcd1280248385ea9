"""Running the six stages, and the users' checks beside them, over a turn."""

from evalkit.records import STAGES, Case, Scores, Stage, Turn, Verdict
from evalkit.stages.admission import admission
from evalkit.stages.arguments import arguments
from evalkit.stages.custom import CHECKS, Check
from evalkit.stages.discovery import discovery
from evalkit.stages.execution import execution
from evalkit.stages.grounding import grounding
from evalkit.stages.selection import first_tool, selection
from evalkit.stages.signals import conversation_signals
from evalkit.stages.trial import Trial
from evalkit.stages.verdicts import clip, erred, skipped

BUILT_IN: dict[Stage, Check] = {
    "discovery": discovery,
    "selection": selection,
    "arguments": arguments,
    "admission": admission,
    "execution": execution,
    "grounding": grounding,
}
NOTHING = skipped()
RANK = {"skip": 0, "pass": 1, "fail": 2, "error": 3}


def score(turn: Turn, case: Case | None = None) -> Scores:
    """The verdict of every stage on a turn. Without a case, only the checks that need no label apply."""
    if turn.ending == "error":
        verdict = erred("turn_error", clip(turn.cause, 400) or "The turn could not be run.")
        return Scores(stages=dict.fromkeys(STAGES, verdict))
    trial = Trial(turn, case)
    for stage, built_in in BUILT_IN.items():
        worst = _run(built_in, trial) or NOTHING
        for own in CHECKS:
            if own.stage == stage and (other := _run(own.run, trial)):
                worst = max(worst, other, key=lambda one: RANK[one.verdict])
        trial.verdicts[stage] = worst
    signals = trial.signals + conversation_signals(trial)
    return Scores(stages=trial.verdicts, first_tool=first_tool(trial), signals=signals)


def _run(check: Check, trial: Trial) -> Verdict | None:
    try:
        verdict = check(trial)
        if verdict is not None and type(verdict) is not Verdict:
            raise TypeError("a check returns failed(...), passed(), skipped() or None")
    except (Exception, SystemExit) as error:
        name = getattr(check, "__name__", "check")
        return erred("check_crashed", clip(f"The {name} check raised {type(error).__name__}: {error}", 400))
    return verdict
