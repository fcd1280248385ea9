"""Checks that guess."""

from collections.abc import Callable

from evalkit.records import Finding, Level, Verdict
from evalkit.stages.checks import Check, check, found
from evalkit.stages.context import CheckContext
from evalkit.stages.heuristics import values, wording
from evalkit.stages.heuristics.adapter import Trial
from evalkit.stages.heuristics.wording import Reply, cues_for
from evalkit.stages.reply import is_blank, reply_in_words

__all__ = ["GROUNDING", "cues_for", "invented_value"]


@check("arguments", kind="heuristic")
def invented_value(context: CheckContext) -> Finding | None:
    for checked in context.checked_calls:
        if checked.call.arguments and (value := values.invented_identifier(Trial(context), checked)):
            return found(f'{checked.call.name} was given "{value}", which appears nowhere before.', checked)
    return None


def _rule(name: str, rule: Callable[[Trial, Reply], Verdict | None], level: Level = "doubt") -> Check:
    def run(context: CheckContext) -> Finding | None:
        if not reply_in_words(context) or is_blank(context.reply):
            return None
        reply = Reply.read(context.reply, context.turn.setup.language)
        if reply is None and name != "unsupported_value":
            return None
        verdict = rule(Trial(context), reply)  # type: ignore[arg-type]
        return found(verdict.explanation) if verdict else None

    return check("grounding", name=name, kind="heuristic", level=level)(run)


GROUNDING = [
    _rule("unfinished_reply", wording.unkept_promise),
    _rule("unsupported_value", values.unsupported_value),
    _rule("error_as_empty", wording.error_as_empty),
    _rule("false_success", wording.false_success),
    _rule("invented_after_empty", wording.invented_after_empty),
    _rule("wrong_action", wording.wrong_action, "fail"),
]
