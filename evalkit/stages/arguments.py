"""Stage 3: are the arguments well formed, within the schema, as labelled, and not made up?"""

from evalkit.records import Verdict
from evalkit.stages.labels import differences
from evalkit.stages.schemas import describe, schema_of
from evalkit.stages.trial import Attempt, Trial
from evalkit.stages.values import invented_identifier
from evalkit.stages.verdicts import clip, failed, passed, quote, skipped

NO_CALL = skipped("No call of a registered tool has arguments on record.")
SOUND = passed("The arguments of every call are sound.")
INVALID = ("malformed", "schema", "unknown_parameter")


def arguments(trial: Trial) -> Verdict:
    judged = [
        attempt for attempt in trial.attempts if not attempt.unknown and attempt.call.arguments_recorded
    ]
    faults = []
    for attempt in judged:
        if fault := _invalid(attempt) or _wrong(trial, attempt):
            attempt.charged = True
            faults.append(fault)
    if not faults:
        return SOUND if judged else NO_CALL
    if any(fault.reason in INVALID for fault in faults):
        trial.signals.append("invalid_arguments")
    return faults[0]


def _invalid(attempt: Attempt) -> Verdict | None:
    call = attempt.call
    if call.arguments is None:
        return failed(
            "malformed", f"The arguments of {call.name} are no JSON object: {clip(call.raw_arguments)}"
        )
    if attempt.tool is None:
        return None
    schema = schema_of(attempt.tool)
    try:
        error = next(schema.errors(call.arguments), None)
    except ValueError as cause:  # half a surrogate pair, or nesting beyond the validator's limit
        return failed("malformed", f"The arguments of {call.name} cannot be read: {clip(str(cause))}.")
    if error:
        return failed("schema", f"The arguments of {call.name} break its schema: {describe(error)}.")
    if unknown := schema.unknown(call.arguments):
        return failed("unknown_parameter", f"{call.name} has no parameter {quote(unknown[0])}.")
    return None


def _wrong(trial: Trial, attempt: Attempt) -> Verdict | None:
    call, label = attempt.call, attempt.label
    if label and (missed := differences(call.arguments, label, attempt.tool, trial.case.match_mode)):
        return failed("wrong_value", f"In the call of {call.name}, {'; '.join(missed[:3])}.")
    if invented := invented_identifier(trial, attempt):
        where = "appears nowhere in the conversation, the schema or earlier results"
        return failed("invented_value", f"{call.name} was given {quote(invented)}, which {where}.")
    return None
