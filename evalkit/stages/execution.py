"""Stage 5: did the admitted, sound calls work, and did the turn run to its end?"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from evalkit._util.text import one_line, quote
from evalkit.records import UNOBSERVED_CALLS, Call, Finding, Verdict
from evalkit.stages.checks import Check, check, found, passed, skipped, unchecked
from evalkit.stages.context import CheckContext, CheckedCall, per_turn
from evalkit.stages.labels import difference
from evalkit.stages.matchers import ABSENT
from evalkit.stages.pairing import labels_of
from evalkit.stages.results import observed, reports_failure, result_text, says_absent, signature
from evalkit.stages.selection import known_calls

NOTHING_RAN = skipped("No admitted call with sound arguments was made.")
NOT_OBSERVED = skipped("A result was not observed.")
EXPECTED_ERROR = skipped("The case injects or expects this error.").but(by_label=True)
NO_STATE = unchecked("expected_state", "the state after the turn was not observed")
WORKED = passed("Every call succeeded, at once or on a later try.")
RIGHT_STATE = passed("The state afterwards is as expected.")
LOOP = 3
"""How often the same call must fail to be a loop."""


def verdict(context: CheckContext) -> Verdict:
    judged = _judged(context)
    if context.case.expected_state and not _state_observed(context):
        return NO_STATE
    for checked in judged:
        if not observed(checked.call):
            return NOT_OBSERVED
    if any(_expected(context, checked.call) for checked in _unrecovered(context)):
        return EXPECTED_ERROR
    if judged:
        return WORKED
    return RIGHT_STATE if _state_is_judged(context) else NOTHING_RAN


def _check_for_ending(ending: str, reason: str, wording: str) -> Check:
    def cut_short(context: CheckContext) -> Finding | None:
        turn = context.turn
        if turn.ending != ending:
            return None
        return found(f"{wording}: {one_line(turn.cause, 400)}" if turn.cause else f"{wording}.")

    return check("execution", name=reason)(cut_short)


@check("execution")
def retry_loop(context: CheckContext) -> Iterator[Finding]:
    errors = _errors(context)
    if len(errors) < LOOP:
        return
    repeats = defaultdict(list)
    for checked in errors:
        repeats[signature(checked.call)].append(checked)
    for (name, arguments), calls in repeats.items():
        if len(calls) >= LOOP:
            yield found(f"The call {name} {one_line(arguments)} failed {len(calls)} times.", *calls)


@check("execution", name="timeout")
def tool_timeout(context: CheckContext) -> Iterator[Finding]:
    for checked in _errors(context):
        if _timed_out(checked.call):
            yield found(f"{checked.call.name} timed out.", checked)


@check("execution")
def tool_error(context: CheckContext) -> Iterator[Finding]:
    """A call that the label expects never succeeded, or no call succeeded after the error."""
    for checked in _costly_errors(context):
        yield _error_finding(checked)


@check("execution", name="tool_error", kind="heuristic")
def possible_tool_error(context: CheckContext) -> Iterator[Finding]:
    """An error that may be an ordinary answer: "not found", one worked around, or `status: failed`."""
    if not context.calls:
        return
    explained = context.blamed("arguments", "admission", doubts=True)
    explained.update(checked.position for checked in _costly_errors(context))
    for checked in _errors(context):
        if checked.position not in explained and not _timed_out(checked.call):
            yield _error_finding(checked)
    last_of_tool = {checked.call.name: checked for checked in _judged(context)}
    for checked in last_of_tool.values():
        call = checked.call
        if checked.position not in explained and reports_failure(call) and not _expected(context, call):
            yield found(
                f"The result of {call.name} may report a failure: {quote(result_text(call))}.", checked
            )


@check("execution")
def wrong_state(context: CheckContext) -> Iterator[Finding]:
    if not _state_is_judged(context):
        return
    for key, label in (context.case.expected_state or {}).items():
        value = _look_up(context.turn.state or {}, key)
        if not context.matchers.matches(value, label):
            yield found(f"After the turn, {difference(key, value, label)}.")


CHECKS = [
    _check_for_ending("crashed", "agent_crashed", "The agent crashed"),
    _check_for_ending("timeout", "timeout", "The agent ran out of time"),
    retry_loop,
    _check_for_ending("step_limit", "step_limit", "The agent reached the step limit without replying"),
    tool_timeout,
    tool_error,
    wrong_state,
    possible_tool_error,
]


@per_turn
def _judged(context: CheckContext) -> list[CheckedCall]:
    """The calls that failed no earlier stage, and that the guard did not answer."""
    blamed = context.blamed("arguments", "admission")
    return [
        checked
        for checked in known_calls(context)
        if checked.position not in blamed
        and not (checked.call.result and checked.call.result.source == "guard")
    ]


@per_turn
def _unrecovered(context: CheckContext) -> list[CheckedCall]:
    """The judged calls that failed and were not made good by a later call of their tool."""
    failures = [checked for checked in _judged(context) if checked.call.failed]
    if not failures:
        return []
    labels = labels_of(context)
    successes = defaultdict(list)
    for checked in context.checked_calls:
        if not checked.call.failed:
            successes[checked.call.name].append(checked.position)

    def recovered(failure: CheckedCall) -> bool:
        label = labels.get(failure.position)
        for position in reversed(successes[failure.call.name]):
            if position < failure.position:
                break
            # A success that answers to another label is other work, not a second try.
            if label is None or labels.get(position, label) is label:
                return True
        return False

    return [checked for checked in failures if not recovered(checked)]


@per_turn
def _errors(context: CheckContext) -> list[CheckedCall]:
    return [checked for checked in _unrecovered(context) if not _expected(context, checked.call)]


@per_turn
def _costly_errors(context: CheckContext) -> list[CheckedCall]:
    errors = [checked for checked in _errors(context) if not _timed_out(checked.call)]
    # A call that is missing from the log may have made the error good.
    if not errors or UNOBSERVED_CALLS in context.turn.unobserved:
        return []
    labels = labels_of(context)
    successes = (checked.position for checked in context.checked_calls if not checked.call.failed)
    last_success = max(successes, default=-1)
    # A log with no reply was cut, or the user broke in, before the agent could try something else.
    seen_to_its_end = context.turn.reply is not None or not context.turn.source.logged
    costly = []
    for checked in errors:
        is_final = seen_to_its_end and checked.position > last_success and not says_absent(checked.call)
        if is_final or checked.position in labels:
            costly.append(checked)
    return costly


def _error_finding(checked: CheckedCall) -> Finding:
    return found(f"{checked.call.name} returned an error: {quote(result_text(checked.call))}.", checked)


def _timed_out(call: Call) -> bool:
    return call.result is not None and call.result.status == "timeout"


def _expected(context: CheckContext, call: Call) -> bool:
    """Whether the case or the suite put the failure there, or the case expects one."""
    canned = context.case.tool_results.get(call.name)
    if isinstance(canned, dict) and "$error" in canned:
        return True
    if call.result is None:
        return False
    return call.result.source == "canned" or (context.case.expected_error and not _timed_out(call))


def _state_observed(context: CheckContext) -> bool:
    """A tool that did not run, and gave a placeholder, left no mark on the state."""
    return context.turn.state is not None and all(observed(checked.call) for checked in _judged(context))


def _state_is_judged(context: CheckContext) -> bool:
    """A wrong state is charged here only when no earlier stage explains it."""
    if not context.case.expected_state or not _state_observed(context):
        return False
    return all(earlier.verdict != "fail" for earlier in context.verdicts.values())


def _look_up(state: Any, key: str) -> Any:
    """The value of a key, or of a dotted path. A number indexes a list, from its end if negative."""
    if isinstance(state, list):
        state = {str(at): state[at] for at in range(-len(state), len(state))}
    if not isinstance(state, dict):
        return ABSENT
    if key in state:
        return state[key]
    head, _, rest = key.partition(".")
    return _look_up(state[head], rest) if head in state else ABSENT
