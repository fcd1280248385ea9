"""The texts that the agent had before it, and whether all of them are on record."""

import re
from collections.abc import Callable, Hashable, Iterable
from typing import ClassVar

from evalkit.records import Call, Exchange, History
from evalkit.stages.context import CheckContext, per_turn
from evalkit.stages.results import observed, result_text

RECENT = 5
"""How many earlier exchanges are read afresh for each turn. Older ones are looked up in an index."""

_CUT_WORDS = ("truncat", "redact", "omitted", "more char", "more line", "masked", "elided", "clipped")
_CUT_MARK = re.compile(
    # The word in brackets or after an ellipsis, or a flag: not in a sentence that happens to use it.
    rf"(?:[\[(<{{]|\.\.\.|…|__)[^\n\[\]()<>]{{0,40}}?(?:{'|'.join(_CUT_WORDS)})"
    r'|truncated"?: ?true|output (?:was )?truncated'
)


def texts_of(exchange: Exchange) -> list[str]:
    """What the user and the tools said in an exchange, and the arguments that the agent gave."""
    texts = [exchange.user]
    for step in exchange.steps:
        for call in step.calls:
            texts += (call.raw_arguments, result_text(call))
    return texts


def texts_of_earlier(exchange: Exchange) -> list[str]:
    """The agent's own earlier words count too: a value is doubted once, where it first appears."""
    return [*texts_of(exchange), *(step.text for step in exchange.steps), exchange.reply or ""]


def recent_calls(context: CheckContext) -> list[Call]:
    """Those of this turn and of the recent exchanges."""
    earlier = [call for exchange in context.turn.history[-RECENT:] for call in exchange.calls]
    return [*context.calls, *earlier]


@per_turn
def earlier_texts(context: CheckContext) -> list[str]:
    """The recent exchanges, the newest first, and the system prompt."""
    texts = []
    for exchange in reversed(context.turn.history[-RECENT:]):
        texts += texts_of_earlier(exchange)
    return [*texts, context.turn.setup.system_prompt]


@per_turn
def recent_texts(context: CheckContext) -> list[str]:
    """This turn's texts, then `earlier_texts`."""
    return [*texts_of(context.turn), *earlier_texts(context)]


class ValueIndex:
    """Where each value of one kind first stands in a conversation. It keeps a long one linear."""

    values_in: ClassVar[Callable[[str], Iterable[Hashable]]]

    def __init__(self) -> None:
        self.first_positions: dict[Hashable, int] = {}

    def add(self, position: int, exchange: Exchange) -> None:
        for value in type(self).values_in("\n".join(texts_of_earlier(exchange))):
            self.first_positions.setdefault(value, position)

    @classmethod
    def has_any(cls, history: History, values: Iterable[Hashable]) -> bool:
        """Whether one of the values stands in the history before its recent exchanges."""
        older = history.first(max(len(history) - RECENT, 0))
        if not older:
            return False
        first_positions = older.indexed(cls).first_positions
        return any(first_positions.get(value, len(older)) < len(older) for value in values)


class _FirstGap:
    """The position of the first exchange of which something is not on record."""

    def __init__(self) -> None:
        self.position: int | None = None

    def add(self, position: int, exchange: Exchange) -> None:
        if self.position is None and _has_gap(exchange):
            self.position = position


@per_turn
def all_observed(context: CheckContext) -> bool:
    """Whether all that the agent saw is on record. If not, nothing that it says can be called made up."""
    turn = context.turn
    if turn.source.logged and not turn.user and not turn.history:
        return False  # a trace may leave out what the user said
    gap = turn.history.indexed(_FirstGap).position
    if gap is not None and gap < len(turn.history):
        return False
    return not _has_gap(turn) and not _is_cut(turn.setup.system_prompt)


def _has_gap(exchange: Exchange) -> bool:
    if exchange.unobserved or _is_cut(exchange.user):
        return True
    for call in exchange.calls:
        if call.result is None or not observed(call) or not call.result.complete or _is_cut(call.result.text):
            return True
    return False


def _is_cut(text: str) -> bool:
    """Whether the text says that part of it was cut or redacted."""
    lowered = text.lower()
    return any(word in lowered for word in _CUT_WORDS) and _CUT_MARK.search(lowered) is not None
