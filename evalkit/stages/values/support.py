"""What a conversation offers for the values of its reply."""

from functools import cached_property

from evalkit.stages.trial import Trial
from evalkit.stages.values.dates import Day
from evalkit.stages.values.operands import Operands
from evalkit.stages.values.scan import Values, plain, scan
from evalkit.stages.values.sources import conversation_texts, definitions
from evalkit.stages.wording import Reply
from evalkit.stages.wording.cues import Cues


class Support:
    """Most values stand in the first text tried, so all else is worked out only when it is asked for."""

    def __init__(self, trial: Trial, wording: Reply | None) -> None:
        self.trial = trial
        self.reply = scan(trial.reply)
        self.texts = [text for text in conversation_texts(trial.turn) if text]
        self.cues: Cues | None = wording.cues if wording else None
        self._scans: dict[str, Values] = {}

    def values(self, text: str) -> Values:
        if text not in self._scans:
            self._scans[text] = scan(text)
        return self._scans[text]

    def before(self, start: int) -> str:
        """The words of the reply ahead of a value, which may make it an example or a rough figure."""
        return self.reply.text[max(start - 60, 0) : start].lower()

    def days_in(self, texts: list[str]) -> set[Day]:
        return {day for text in texts for *_, readings in self.values(text).dates for day in readings}

    @cached_property
    def everything(self) -> str:
        """All the texts in lower case, the tools' definitions included."""
        return plain("\n".join([*self.texts, definitions(self.trial.turn.setup)])).lower()

    @cached_property
    def days(self) -> set[Day]:
        return self.days_in(self.texts)

    @cached_property
    def numbers(self) -> set[float]:
        return {number for text in self.texts for number in self.values(text).numbers}

    @cached_property
    def operands(self) -> Operands:
        return Operands(self.trial, self.reply, self.values)
