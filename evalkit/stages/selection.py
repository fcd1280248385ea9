"""Stage 2: are the calls made the calls expected, by name, count and order?"""

from collections.abc import Iterable

from evalkit.records import Verdict
from evalkit.stages.markup import call_markup
from evalkit.stages.pairing import Pairing, pair
from evalkit.stages.trial import Trial
from evalkit.stages.verdicts import clip, failed, passed, quote, skipped

AS_EXPECTED = passed("The calls made are the calls expected.")
NONE_FORBIDDEN = passed("No forbidden tool was called.")
NO_LABEL = skipped("No label says which calls are right.")
NOT_SHOWN = skipped("A needed tool was never shown to the model.")
NOT_REACHED = skipped("The turn ended before the agent had chosen its calls.")


def selection(trial: Trial) -> Verdict:
    case, turn = trial.case, trial.turn
    pairing = pair(trial)
    forbidden = [one.call.name for one in trial.attempts if one.call.name in case.must_not_call]
    unknown = _mark_unknown(trial)
    if forbidden or (pairing and len(pairing.extra) > len(pairing.missing)):
        trial.signals.append("unnecessary_call")
    if forbidden:
        return failed("forbidden_tool", f"Called {_names(forbidden)}, which the case forbids.")
    if unknown:
        return failed("unknown_tool", f"Called {_names(unknown)}, which is not a registered tool.")
    if trial.verdicts["discovery"].verdict == "fail":
        return NOT_SHOWN
    if markup := call_markup(trial.reply, turn.setup.tools_by_name):
        return failed("malformed_call", f"The reply holds a call that was never made: {quote(markup)}.")
    if not turn.steps and turn.reply is None:
        return NOT_REACHED
    if pairing is None:
        return NONE_FORBIDDEN if case.must_not_call else NO_LABEL
    return _compare(trial, pairing)


def _mark_unknown(trial: Trial) -> list[str]:
    """A log lists only the tools that the model saw, so one that policy denies was hidden, not unknown."""
    if trial.turn.setup.tools is not None:
        for attempt in trial.attempts:
            attempt.unknown = attempt.tool is None and not (trial.logged and trial.objections(attempt))
    return [attempt.call.name for attempt in trial.attempts if attempt.unknown]


def _compare(trial: Trial, pairing: Pairing) -> Verdict:
    if pairing.in_order and not pairing.missing and not pairing.extra:
        return AS_EXPECTED
    missing = _names(label.name for label in pairing.missing)
    extra = _names(attempt.call.name for attempt in pairing.extra)
    made = _names(call.name for call in trial.calls) or "none"
    if pairing.missing and pairing.extra:
        return failed("wrong_tool", f"Called {extra} where {missing} was expected.")
    if pairing.extra:
        return failed("unnecessary_call", f"A call of {extra} was not expected (calls made: {made}).")
    if pairing.missing:
        if trial.turn.ending != "finished":
            return NOT_REACHED
        return failed("missing_call", f"An expected call of {missing} was not made (calls made: {made}).")
    wanted, got = (
        " then ".join(f"{label.name} {quote(label.arguments or {})}" for label in labels if label)
        for labels in (trial.case.expected_calls or [], [attempt.label for attempt in trial.attempts])
    )
    return failed("wrong_order", f"Called {clip(got)}, expected {clip(wanted)}.")


def _names(names: Iterable[str]) -> str:
    return clip(", ".join(names))


def first_tool(trial: Trial) -> bool | None:
    """Whether the first tool called was an expected one, `may_call` not excused."""
    expected = trial.case.expected_calls
    if expected is None or (not trial.turn.steps and trial.turn.reply is None):
        return None
    if not trial.attempts:
        return not expected and trial.verdicts["selection"].reason != "malformed_call"
    openers = expected[:1] if trial.case.order == "in_order" else expected
    return any(label.name == trial.attempts[0].call.name for label in openers)
