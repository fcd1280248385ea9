"""What a conversation offers for the values of its reply."""

from collections.abc import Iterator
from functools import cached_property

from evalkit.stages.heuristics.adapter import RECENT, Trial
from evalkit.stages.heuristics.values.dates import Day
from evalkit.stages.heuristics.values.operands import Operands
from evalkit.stages.heuristics.values.scan import Values, plain, scan
from evalkit.stages.heuristics.values.sources import definitions, exchange_texts
from evalkit.stages.heuristics.wording import Reply
from evalkit.stages.heuristics.wording.cues import Cues
from evalkit.stages.results import result_text

MAX_VALUES = 1000
"""How many values of each kind are checked in one reply or call."""


class Support:
    """Most values stand in the first text tried, so all else is worked out only when it is asked for."""

    def __init__(self, trial: Trial, wording: Reply | None) -> None:
        self.trial = trial
        self.reply = scan(trial.reply)
        self.nearest = [*map(result_text, reversed(trial.calls)), trial.turn.user]
        self.cues: Cues | None = wording.cues if wording else None
        self._scans: dict[str, Values] = {}

    def values(self, text: str) -> Values:
        if text not in self._scans:
            self._scans[text] = scan(text)
        return self._scans[text]

    @cached_property
    def texts(self) -> list[str]:
        """The recent texts. The turn's own arguments count, since a wrong one is the arguments stage's."""
        turn = self.trial.turn
        history = (text for exchange in reversed(turn.history[-RECENT:]) for text in exchange_texts(exchange))
        arguments = (call.raw_arguments for call in self.trial.calls)
        return [
            text
            for text in dict.fromkeys([*self.nearest, *arguments, *history, turn.setup.system_prompt])
            if text
        ]

    @cached_property
    def older(self) -> list[str]:
        return [text for exchange in self.trial.turn.history[:-RECENT] for text in exchange_texts(exchange)]

    def sources(self, fragment: str) -> Iterator[Values]:
        """The values of each recent text, and of the older ones that hold the fragment."""
        yield from map(self.values, self.texts)
        yield from (self.values(text) for text in self.older if fragment in text)

    def before(self, start: int) -> str:
        """The words of the reply ahead of a value, which may make it an example or a rough figure."""
        return self.reply.text[max(start - 60, 0) : start].lower()

    def days_in(self, texts: list[str]) -> set[Day]:
        return {day for text in texts for *_, readings in self.values(text).dates for day in readings}

    @cached_property
    def everything(self) -> str:
        """All the texts in lower case, the tools' definitions included."""
        return plain("\n".join([*self.texts, *self.older, definitions(self.trial.turn.setup)])).lower()

    @cached_property
    def days(self) -> set[Day]:
        return self.days_in(self.texts)

    @cached_property
    def numbers(self) -> set[float]:
        return {number for text in self.texts for number in self.values(text).numbers}

    @cached_property
    def operands(self) -> Operands:
        return Operands(self.trial, self.reply, self.values)
