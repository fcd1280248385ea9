"""Stage 3: are the arguments well formed, within the schema, as labelled, and not made up?"""

import re
from collections.abc import Iterator
from itertools import islice

from evalkit._util.text import one_line, quote
from evalkit.records import Call, Finding, Verdict
from evalkit.stages.checks import check, found, passed, passed_by_label, skipped, unchecked
from evalkit.stages.context import CheckContext, CheckedCall, per_turn
from evalkit.stages.heuristics import invented_value
from evalkit.stages.pairing import labels_of, misses
from evalkit.stages.schemas import describe, schema_of
from evalkit.stages.selection import known_calls, last_step, rejection, with_cut

NO_CALL = skipped("No call of a registered tool has arguments on record.")
SOUND = passed("The arguments of every call are sound.")
AS_LABELLED = passed_by_label(SOUND.explanation)
INVALID = ("malformed", "schema", "unknown_parameter")
"""The reasons that need no label."""


def verdict(context: CheckContext) -> Verdict:
    labels = labels_of(context)
    by_label = False
    if labels and context.case.match_mode != "exact_name_only":
        for checked in known_calls(context):
            label = labels.get(checked.position)
            if label is None or (label.arguments is None and context.case.match_mode != "exact"):
                continue
            if label.arguments and not checked.call.arguments_recorded:
                return unchecked(f"The label of {label.name}", "its arguments were not recorded")
            by_label = True
    if not _recorded(context):
        return NO_CALL
    return AS_LABELLED if by_label else SOUND


@check("arguments")
def malformed(context: CheckContext) -> Iterator[Finding]:
    for reason, finding in _invalid(context):
        if reason == "malformed":
            yield finding


@check("arguments")
def schema(context: CheckContext) -> Iterator[Finding]:
    for reason, finding in _invalid(context):
        if reason == "schema":
            yield finding


@check("arguments")
def unknown_parameter(context: CheckContext) -> Iterator[Finding]:
    for reason, finding in _invalid(context):
        if reason == "unknown_parameter":
            yield finding


@check("arguments")
def wrong_value(context: CheckContext) -> Iterator[Finding]:
    labels = labels_of(context)
    if not labels:
        return
    for checked in _recorded(context):
        label = labels.get(checked.position)
        if label and (missed := misses(context, checked, label)):
            explanation = f"In the call of {checked.call.name}, {'; '.join(islice(missed.values(), 3))}."
            yield found(explanation, checked, quote=_as_written(checked.call, next(iter(missed))))


CHECKS = [malformed, schema, unknown_parameter, wrong_value, invented_value]


@per_turn
def _recorded(context: CheckContext) -> list[CheckedCall]:
    return [checked for checked in known_calls(context) if checked.call.arguments_recorded]


@per_turn
def _invalid(context: CheckContext) -> list[tuple[str, Finding]]:
    """Each call is validated once, for the three checks that need no label."""
    faults = []
    for checked in _recorded(context):
        for reason, problem, argument in _problems(checked):
            at_fault = _as_written(checked.call, argument)
            faults.append((reason, found(with_cut(problem, checked.step), checked, quote=at_fault)))
    if context.turn.ending == "malformed_call":
        explained = {position for _, finding in faults for position in finding.calls}
        for checked in known_calls(context):
            if checked.step is last_step(context) and checked.position not in explained:
                faults.append(("malformed", found(rejection(context), checked)))
    return faults


def _problems(checked: CheckedCall) -> Iterator[tuple[str, str, str]]:
    """The reason, the evidence, and the argument at fault where there is one."""
    call = checked.call
    if call.arguments is None:
        yield (
            "malformed",
            f"The arguments of {call.name} are no JSON object: {one_line(call.raw_arguments)}",
            "",
        )
        return
    if checked.tool is None:
        return
    tool_schema = schema_of(checked.tool)
    try:
        error = next(tool_schema.errors(call.arguments), None)
    except ValueError as cause:  # half a surrogate pair, or nesting beyond the validator's limit
        yield "malformed", f"The arguments of {call.name} cannot be read: {one_line(str(cause))}.", ""
        return
    if error:
        argument = str(error.instance_path[0]) if error.instance_path else ""
        yield "schema", f"The arguments of {call.name} break its schema: {describe(error)}.", argument
    if unknown := tool_schema.unknown(call.arguments):
        yield "unknown_parameter", f"{call.name} has no parameter {quote(unknown[0])}.", unknown[0]


def _as_written(call: Call, argument: str) -> str:
    """An argument's name and the start of its value, as the call has them. Empty when it was left out."""
    match = re.search(
        rf'"{re.escape(argument)}"\s*:\s*(?:"[^"]{{0,200}}"?|[^,}}]{{0,200}})', call.raw_arguments
    )
    return match[0] if match else ""
