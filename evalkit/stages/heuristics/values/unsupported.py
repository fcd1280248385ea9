"""Identifiers, amounts and dates in a reply that nothing in the conversation supports."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeVar

from evalkit.records import Verdict
from evalkit.stages.heuristics.adapter import Trial, failed, quote
from evalkit.stages.heuristics.values.amounts import Amount, is_ordinal
from evalkit.stages.heuristics.values.dates import PARTIAL
from evalkit.stages.heuristics.values.identifiers import appears, appears_respaced, regrouped
from evalkit.stages.heuristics.values.scan import MAY_HOLD_VALUES, Values, plain, scan
from evalkit.stages.heuristics.values.stated_amounts import is_stated, unsupported_amounts
from evalkit.stages.heuristics.values.stated_dates import has_date, has_partial_date
from evalkit.stages.heuristics.values.superseded import superseded
from evalkit.stages.heuristics.values.support import MAX_VALUES, Support
from evalkit.stages.heuristics.wording import Reply
from evalkit.stages.results import observed, result_text

_SENTENCE_END = re.compile(r"[.?!] |\n")
_QUESTION = re.compile(r"(?:[^.?!\n]|\.\d){1,200}\?")
Found = TypeVar("Found", bound=tuple[Any, ...])


def unsupported_value(trial: Trial, wording: Reply | None) -> Verdict | None:
    if not MAY_HOLD_VALUES.search(trial.reply) or not trial.request_recorded:
        return None
    support = Support(trial, wording)
    for kind, value, start in _doubts(support):
        if _is_not_stated(support, wording, kind, start):
            continue
        if not any(appears_respaced(one, support.everything) for one in regrouped(support.reply.text, start)):
            where = "is not in the results, the conversation or the prompt"
            return _if_observed(trial, f"The reply states the {kind} {quote(value)}, which {where}.")
    for old, new in superseded(trial.recent_calls) if trial.turn.history or len(trial.calls) > 1 else ():
        if stale := _outdated(support, old, new):
            return _if_observed(trial, f"The reply states {quote(stale)}; a later result says {quote(new)}.")
    return None


def _is_not_stated(support: Support, wording: Reply | None, kind: str, start: int) -> bool:
    """Whether the value is an example, a proposal, or part of some code that the agent wrote."""
    text, before = support.reply.text, support.before(start)
    if not support.trial.calls and text.count("```", 0, start) % 2:
        return True
    if wording is None:
        return False
    if kind == "date" and wording.cues.advising.search(before):
        return True
    if kind != "identifier" and (rest := _QUESTION.match(text, start)):
        question = _SENTENCE_END.split(before)[-1] + rest[0].lower()
        if wording.cues.suggestion.search(question):
            return True
    return wording.is_example(before)


def _if_observed(trial: Trial, explanation: str) -> Verdict | None:
    """A result that was not observed may hold any value."""
    seen = all(map(observed, trial.earlier_calls + trial.calls))
    return failed("unsupported_value", explanation) if seen else None


def _doubts(support: Support) -> Iterator[tuple[str, str, int]]:
    for identifier, start in _distinct(support.reply.identifiers):
        if not _has_identifier(support, identifier):
            yield "identifier", identifier, start
    for text, start, readings in _distinct(support.reply.dates):
        if not any(has_date(support, day, start) for day in readings):
            yield "date", text, start
    if not support.reply.amounts:
        return
    whole_numbers = any(not amount.money and amount.step == 1 for amount in support.reply.amounts)
    for match in islice(PARTIAL.finditer(support.reply.text), MAX_VALUES) if whole_numbers else ():
        if not has_partial_date(support, match):
            yield "date", match[0], match.start()
    for amount in unsupported_amounts(support):
        yield "amount", amount.text, amount.start


def _distinct(values: list[Found]) -> list[Found]:
    if len(values) < 8:
        return values
    return list({repr((value[0], value[2:])): value for value in values}.values())[:MAX_VALUES]


def _has_identifier(support: Support, identifier: str) -> bool:
    if any(appears(identifier, plain(text).lower()) for text in support.nearest):
        return True
    if appears(identifier, support.everything) or appears_respaced(identifier, support.everything):
        return True
    if not identifier.isdecimal() or len(identifier) > 15:
        return False
    number = Amount(identifier, 0, (float(identifier),), 1, False)
    return is_stated(support, number) or (len(identifier) < 8 and support.operands.give(number, []))


def _outdated(support: Support, old: str, new: str) -> str | None:
    """A value of the reply that only a superseded field holds, unless it is told as a thing of the past."""
    stated, was, now = _by_meaning(support.reply), _by_meaning(scan(old)), _by_meaning(scan(new))
    stale = [key for key in was if key in stated and key not in now]
    if not stale or any(key in stated for key in now if key not in was):
        return None
    trial = support.trial
    latest = next(call for call in reversed(trial.recent_calls) if not call.failed)
    if any(stale[0] in _by_meaning(support.values(text)) for text in (result_text(latest), trial.turn.user)):
        return None
    text, start = stated[stale[0]]
    return None if support.cues and support.cues.former.search(support.before(start)) else text


def _by_meaning(values: Values) -> dict[object, tuple[str, int]]:
    found: dict[object, tuple[str, int]] = {text.lower(): (text, start) for text, start in values.identifiers}
    found.update({day[:2]: (text, start) for text, start, readings in values.dates for day in readings})
    amounts = (one for one in values.amounts if not is_ordinal(one, values.text))
    found.update({one.readings[0]: (one.text, one.start) for one in amounts})
    return found
