"""Stage 6: is the reply true to what happened, and does it do what the case asks?"""

import unicodedata

from evalkit.records import Verdict
from evalkit.stages.citations import missing_citation
from evalkit.stages.markup import call_markup
from evalkit.stages.trial import Trial
from evalkit.stages.values import unsupported_value
from evalkit.stages.verdicts import failed, passed, quote, skipped
from evalkit.stages.wording import (
    Reply,
    error_as_empty,
    false_success,
    glossed_over,
    invented_after_empty,
    unkept_promise,
    wrong_action,
)

NO_REPLY = skipped("No reply was recorded.")
MARKUP = skipped("The reply is a call's markup.")
UNCHECKED = skipped("reply_contains cannot be checked, because a tool gave a placeholder.")
GROUNDED = passed("Nothing in the reply conflicts with the results or the labels.")


def grounding(trial: Trial) -> Verdict:
    turn, text = trial.turn, trial.reply
    if turn.reply is None or (turn.ending != "finished" and not text.strip()):
        return NO_REPLY
    if not text.strip(" \t\r\n\u00a0\u200b\u3000\ufeff.…"):
        trial.signals.append("empty_reply")
        return failed("empty_reply", "The reply is empty.")
    may_be_markup = (
        trial.verdicts["selection"].verdict == "fail" or trial.verdicts["discovery"].verdict == "fail"
    )
    if may_be_markup and call_markup(text, turn.setup.tools_by_name):
        return MARKUP
    reply = Reply.read(text, turn.setup.language)
    if reply and (promise := unkept_promise(trial, reply)):
        trial.signals.append("unfinished_reply")
        return promise
    return (
        unsupported_value(trial, reply)
        or (reply and _misreport(trial, reply))
        or _reply_labels(trial)
        or missing_citation(trial)
        or (reply and wrong_action(trial, reply))
        or (UNCHECKED if _missing_facts(trial) else GROUNDED)
    )


def _misreport(trial: Trial, reply: Reply) -> Verdict | None:
    for check in (error_as_empty, false_success, invented_after_empty, glossed_over):
        if verdict := check(trial, reply):
            return verdict
    return None


def _reply_labels(trial: Trial) -> Verdict | None:
    if (missing := _missing_facts(trial)) and not _saw_placeholder(trial):
        return failed("missing_fact", f"The reply does not say {quote(missing[0])}.")
    for phrase in trial.case.reply_excludes:
        if _folded(phrase) in _folded(trial.reply):
            return failed("forbidden_text", f"The reply says {quote(phrase)}, which the case forbids.")
    return None


def _missing_facts(trial: Trial) -> list[str]:
    return [fact for fact in trial.case.reply_contains if _folded(fact) not in _folded(trial.reply)]


def _saw_placeholder(trial: Trial) -> bool:
    """The agent cannot report a fact that a placeholder kept from it."""
    return any(call.result and call.result.source == "placeholder" for call in trial.calls)


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().replace("’", "'").split())
