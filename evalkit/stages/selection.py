"""Stage 2: are the calls made the calls expected, by name, count and order?"""

from collections.abc import Iterable

from evalkit._util.text import one_line, quote
from evalkit.records import UNOBSERVED_CALLS, ExpectedCall, Finding, Step, Verdict
from evalkit.stages.admission import objections
from evalkit.stages.checks import check, found, passed_by_label, skipped, unchecked
from evalkit.stages.context import CheckContext, CheckedCall, per_turn
from evalkit.stages.pairing import Pairing, pairing
from evalkit.stages.reply import markup_in_reply

AS_EXPECTED = passed_by_label("The calls made are the calls expected.")
NONE_FORBIDDEN = passed_by_label("No forbidden tool was called.")
NO_LABEL = skipped("No label says which calls are right.")
NOT_SHOWN = skipped("A needed tool was never shown to the model.").but(by_label=True)
CALLS_MISSING = unchecked("The label about calls", "the log may lack some of the calls")
NOT_REACHED = skipped("The turn ended before the agent had chosen its calls.")
CUTS = {
    "length": "The provider cut the answer at its token limit (finish reason `length`).",
    "content_filter": "The provider's content filter stopped the answer (finish reason `content_filter`).",
}


def verdict(context: CheckContext) -> Verdict:
    if context.verdicts["discovery"].verdict == "fail":
        return NOT_SHOWN
    if _never_answered(context):
        return NOT_REACHED
    paired = pairing(context)
    if (paired or context.case.must_not_call) and UNOBSERVED_CALLS in context.turn.unobserved:
        return CALLS_MISSING
    if paired is None:
        return NONE_FORBIDDEN if context.case.must_not_call else NO_LABEL
    if paired.missing and not _could_finish(context):
        return NOT_REACHED
    return AS_EXPECTED


@check("selection")
def forbidden_tool(context: CheckContext) -> Finding | None:
    if calls := forbidden_calls(context):
        return found(f"Called {_names(calls)}, which the case forbids.", *calls)
    return None


@check("selection")
def unknown_tool(context: CheckContext) -> Finding | None:
    if calls := unknown_calls(context):
        return found(f"Called {_names(calls)}, which is not a registered tool.", *calls)
    return None


@check("selection")
def malformed_call(context: CheckContext) -> Finding | None:
    turn = context.turn
    if turn.ending == "malformed_call" and not (turn.steps and turn.steps[-1].calls):
        return found(rejection(context))
    markup = markup_in_reply(context)
    if markup and context.verdicts["discovery"].verdict != "fail":
        explanation = f"The reply holds a call that was never made: {quote(markup)}."
        return found(with_cut(explanation, last_step(context)), quote=markup[:200])
    return None


@check("selection")
def wrong_tool(context: CheckContext) -> Finding | None:
    paired = _mismatch(context)
    if paired and paired.missing and paired.extra:
        expected = _joined(label.name for label in paired.missing)
        return found(f"Called {_names(paired.extra)} where {expected} was expected.", *paired.extra)
    return None


@check("selection")
def unnecessary_call(context: CheckContext) -> Finding | None:
    paired = _mismatch(context)
    if paired and paired.extra and not paired.missing:
        made = _names(context.checked_calls)
        return found(
            f"A call of {_names(paired.extra)} was not expected (calls made: {made}).", *paired.extra
        )
    return None


@check("selection")
def missing_call(context: CheckContext) -> Finding | None:
    paired = _mismatch(context)
    if paired and paired.missing and not paired.extra and _could_finish(context):
        expected = _joined(label.name for label in paired.missing)
        made = _names(context.checked_calls) or "none"
        explanation = f"An expected call of {expected} was not made (calls made: {made})."
        return found(with_cut(explanation, last_step(context)))
    return None


@check("selection")
def wrong_order(context: CheckContext) -> Finding | None:
    paired = _mismatch(context)
    if paired and not paired.in_order:
        made = _sequence(label for _, label in sorted(paired.labels.items(), key=lambda pair: pair[0]))
        return found(f"Called {made}, expected {_sequence(context.case.expected_calls or [])}.")
    return None


CHECKS = [
    forbidden_tool,
    unknown_tool,
    malformed_call,
    wrong_tool,
    unnecessary_call,
    missing_call,
    wrong_order,
]


def forbidden_calls(context: CheckContext) -> list[CheckedCall]:
    forbidden = context.case.must_not_call
    if not forbidden:
        return []
    return [checked for checked in context.checked_calls if checked.call.name in forbidden]


@per_turn
def unknown_calls(context: CheckContext) -> list[CheckedCall]:
    """The calls of tools that are not registered. Later stages pass over them."""
    if context.turn.setup.tools is None:
        return []
    unlisted = [checked for checked in context.checked_calls if checked.tool is None]
    if unlisted and context.turn.source.logged:
        # A log lists only the tools that the model saw, so one that policy denies was hidden, not unknown.
        return [checked for checked in unlisted if not objections(context, checked)]
    return unlisted


@per_turn
def known_calls(context: CheckContext) -> list[CheckedCall]:
    unknown = {checked.position for checked in unknown_calls(context)}
    if not unknown:
        return context.checked_calls
    return [checked for checked in context.checked_calls if checked.position not in unknown]


def first_tool(context: CheckContext) -> bool | None:
    """Whether the first tool called was an expected one, `may_call` not excused. None without a label."""
    expected = context.case.expected_calls
    if expected is None or _never_answered(context) or UNOBSERVED_CALLS in context.turn.unobserved:
        return None
    if not context.calls:
        return not expected and not markup_in_reply(context)
    openers = expected[:1] if context.case.order == "in_order" else expected
    return any(label.name == context.calls[0].name for label in openers)


def rejection(context: CheckContext) -> str:
    """The explanation for a turn that ended with a `malformed_call`."""
    return f"The model's call was malformed: {one_line(context.turn.cause, 400)}"


def last_step(context: CheckContext) -> Step | None:
    return context.turn.steps[-1] if context.turn.steps else None


def with_cut(explanation: str, step: Step | None) -> str:
    """The explanation, and then its likely cause if the provider ended this step early."""
    return f"{explanation} {CUTS[step.cut]}" if step and step.cut else explanation


def _could_finish(context: CheckContext) -> bool:
    """Whether the agent had the chance to make all its calls. A cut reply shows that it chose words."""
    if context.turn.ending != "finished":
        return False
    step = last_step(context)
    return step is None or step.cut is None or (step.cut == "length" and bool(step.text.strip()))


def _never_answered(context: CheckContext) -> bool:
    return not context.turn.steps and context.turn.reply is None


@per_turn
def _mismatch(context: CheckContext) -> Pairing | None:
    """The pairing, when it shows a difference that no earlier cause explains."""
    paired = pairing(context)
    if paired is None or (paired.in_order and not paired.missing and not paired.extra):
        return None
    if context.verdicts["discovery"].verdict == "fail" or _never_answered(context):
        return None
    if UNOBSERVED_CALLS in context.turn.unobserved:
        return None
    return paired


def _joined(names: Iterable[str]) -> str:
    return one_line(", ".join(names))


def _names(calls: Iterable[CheckedCall]) -> str:
    return _joined(checked.call.name for checked in calls)


def _sequence(labels: Iterable[ExpectedCall]) -> str:
    return one_line(" then ".join(f"{label.name} {quote(label.arguments or {})}" for label in labels))
