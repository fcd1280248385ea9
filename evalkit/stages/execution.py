"""Stage 5: did the admitted, sound calls work, and did the turn run to its end?"""

from collections import Counter
from typing import Any

from evalkit.records import Call, Json, Verdict
from evalkit.stages.labels import difference
from evalkit.stages.matchers import ABSENT, matches
from evalkit.stages.results import observed, result_text, signature, unrecovered
from evalkit.stages.trial import Trial
from evalkit.stages.verdicts import clip, failed, passed, quote, skipped

NOTHING_RAN = skipped("No admitted call with sound arguments was made.")
NOT_OBSERVED = skipped("A result was not observed.")
EXPECTED_ERROR = skipped("The case injects or expects this error.")
WORKED = passed("Every call succeeded, at once or on a later try.")
RIGHT_STATE = passed("The state afterwards is as expected.")
ENDINGS = {
    "crashed": ("agent_crashed", "The agent crashed"),
    "timeout": ("timeout", "The agent ran out of time"),
    "step_limit": ("step_limit", "The agent reached the step limit without replying"),
}
LOOP = 3


def execution(trial: Trial) -> Verdict:
    turn = trial.turn
    judged = [
        one.call
        for one in trial.attempts
        if not (one.charged or one.unknown or (one.call.result and one.call.result.source == "guard"))
    ]
    left = {id(call) for call in unrecovered(trial.calls)}
    errors = [call for call in judged if id(call) in left]
    failure = _tool_failure([call for call in errors if not _expected(trial, call)]) if errors else None
    looped = failure and failure.reason == "retry_loop" and turn.ending == "step_limit"
    if turn.ending in ENDINGS and not looped:
        reason, what = ENDINGS[turn.ending]
        return failed(reason, f"{what}: {clip(turn.cause, 400)}" if turn.cause else f"{what}.")
    if failure:
        return failure
    if not all(map(observed, judged)):
        return NOT_OBSERVED
    state = _state(trial)
    if state and state.verdict == "fail":
        return state
    return EXPECTED_ERROR if errors else WORKED if judged else state or NOTHING_RAN


def _expected(trial: Trial, call: Call) -> bool:
    canned = trial.case.tool_results.get(call.name)
    if (call.result and call.result.source == "canned") or (isinstance(canned, dict) and "$error" in canned):
        return True
    return trial.case.expected_error and call.result is not None and call.result.status == "error"


def _tool_failure(errors: list[Call]) -> Verdict | None:
    if not errors:
        return None
    (name, arguments), times = Counter(map(signature, errors)).most_common(1)[0]
    if times >= LOOP:
        return failed("retry_loop", f"The call {name} {clip(arguments)} failed {times} times.")
    call = errors[0]
    if call.result and call.result.status == "timeout":
        return failed("timeout", f"{call.name} timed out.")
    return failed("tool_error", f"{call.name} returned an error: {quote(result_text(call))}.")


def _state(trial: Trial) -> Verdict | None:
    """A wrong state is charged here only when no earlier stage explains it."""
    wanted, state = trial.case.expected_state, trial.turn.state
    if not wanted or state is None or any(one.verdict == "fail" for one in trial.verdicts.values()):
        return None
    for key, label in wanted.items():
        if not matches(value := _look_up(state, key), label):
            return failed("wrong_state", f"After the turn, {difference(key, value, label)}.")
    return RIGHT_STATE


def _look_up(state: Json, key: str) -> Any:
    """The value of a key, or of a dotted path."""
    if key in state:
        return state[key]
    head, _, rest = key.partition(".")
    return _look_up(state[head], rest) if isinstance(state.get(head), dict) else ABSENT
