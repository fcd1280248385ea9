"""Stage 1: was every tool that the case needs shown to the model?"""

from evalkit.records import Narrowing, Step, Verdict
from evalkit.stages.trial import Trial
from evalkit.stages.verdicts import failed, passed, skipped

NO_LIST = skipped("The tools shown to the model were not recorded.")
NO_NEED = skipped("No label says that a tool is needed.")
NO_REQUEST = skipped("No request reached the model.")
SHOWN = passed("Every needed tool was shown to the model.")


def discovery(trial: Trial) -> Verdict:
    setup, steps = trial.turn.setup, trial.turn.steps
    expected = trial.case.expected_calls
    if not expected:
        return NO_NEED
    if setup.tools is None:
        return NO_LIST
    for name in (call.name for call in expected):
        if name not in setup.tools_by_name:
            if trial.logged:
                return failed("not_offered", f"{name} is not among the tools that the model saw.")
            return failed("not_registered", f"{name} is needed, but is not registered.")
        removals = [remover(step, name) for step in steps]
        if removals and all(removals) and (last := removals[-1]):
            if trial.turn.ending in ("crashed", "timeout"):
                return skipped(f"The turn was cut short before {name} was shown.")
            note = f" ({last.note})" if last.note else ""
            return failed(last.cause, f"{name} is needed, but {last.by} removed it{note}.")
    return SHOWN if steps else NO_REQUEST


def remover(step: Step, name: str) -> Narrowing | None:
    """What kept a registered tool from being offered at this step. A router's pin is no narrowing."""
    culprit = None
    for narrowing in reversed(step.narrowings):
        if name in narrowing.kept:
            break
        culprit = narrowing
    return culprit
