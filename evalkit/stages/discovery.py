"""Stage 1: was every tool that the case needs shown to the model?"""

from evalkit.records import Finding, Narrowing, Step, Verdict
from evalkit.stages.checks import Check, check, found, passed_by_label, skipped
from evalkit.stages.context import CheckContext, per_turn

NO_LIST = skipped("The tools shown to the model were not recorded.")
NO_NEED = skipped("No label says that a tool is needed.")
NO_REQUEST = skipped("No request reached the model.")
CUT_SHORT = skipped("The turn was cut short before every needed tool was shown.")
SHOWN = passed_by_label("Every needed tool was shown to the model.")


def verdict(context: CheckContext) -> Verdict:
    if not context.case.expected_calls:
        return NO_NEED
    if context.turn.setup.tools is None:
        return NO_LIST
    if _cut_short(context) and any(_last_remover(context, name) for name in _needed(context)):
        return CUT_SHORT
    return SHOWN if context.turn.steps else NO_REQUEST


def remover(step: Step, name: str) -> Narrowing | None:
    """What kept a registered tool from being offered at this step. A router's pin is no narrowing."""
    culprit = None
    for narrowing in reversed(step.narrowings):
        if name in narrowing.kept:
            break
        culprit = narrowing
    return culprit


def _needed(context: CheckContext) -> list[str]:
    return list(dict.fromkeys(call.name for call in context.case.expected_calls or []))


def _cut_short(context: CheckContext) -> bool:
    return context.turn.ending in ("crashed", "timeout")


def _last_remover(context: CheckContext, name: str) -> Narrowing | None:
    """None unless the tool was removed at every step."""
    removers = [remover(step, name) for step in context.turn.steps]
    return removers[-1] if removers and all(removers) else None


@per_turn
def _never_shown(context: CheckContext) -> list[tuple[str, str]]:
    """For each needed tool that the model never saw, the reason code and the evidence."""
    turn = context.turn
    if not context.case.expected_calls or turn.setup.tools is None:
        return []
    causes = []
    for name in _needed(context):
        if name not in turn.setup.tools_by_name and turn.source.logged:
            causes.append(("not_offered", f"{name} is not among the tools that the model saw."))
        elif name not in turn.setup.tools_by_name:
            causes.append(("not_registered", f"{name} is needed, but is not registered."))
        elif (last := _last_remover(context, name)) and not _cut_short(context):
            note = f" ({last.note})" if last.note else ""
            causes.append((last.cause, f"{name} is needed, but {last.by} removed it{note}."))
    return causes


def _check_for(reason: str) -> Check:
    def never_shown(context: CheckContext) -> list[Finding] | None:
        causes = _never_shown(context)
        if not causes:
            return None
        return [found(evidence) for cause, evidence in causes if cause == reason]

    return check("discovery", name=reason)(never_shown)


_REASONS = ("not_registered", "not_offered", "removed_by_policy", "cut_by_limit", "not_routed")
CHECKS = [_check_for(reason) for reason in _REASONS]
