"""Identifiers, amounts and dates in a reply that nothing in the conversation supports."""

import re
from collections.abc import Iterator
from functools import cached_property

from evalkit.records import Verdict
from evalkit.stages.results import observed, result_text
from evalkit.stages.trial import Trial
from evalkit.stages.values.amounts import Amount
from evalkit.stages.values.dates import Day, shifted, timestamps
from evalkit.stages.values.identifiers import appears, appears_respaced
from evalkit.stages.values.operands import Operands, is_ordinal
from evalkit.stages.values.scan import MAY_HOLD_VALUES, Values, plain, scan
from evalkit.stages.values.sources import conversation_texts, definitions, spoken_texts
from evalkit.stages.values.superseded import superseded
from evalkit.stages.verdicts import failed, quote
from evalkit.stages.wording import Reply, cues_for

_FRACTION = re.compile(r"\d/\d")
_DIGITS = re.compile(r"\d+")
MAX_CALCULATED = 40
"""A reply with more amounts than this that are in no source is not searched for calculations."""


def unsupported_value(trial: Trial) -> Verdict | None:
    if not MAY_HOLD_VALUES.search(trial.reply) or not trial.request_recorded:
        return None
    calls = trial.earlier_calls + trial.calls
    if not all(map(observed, calls)):
        return None
    support = Support(trial)
    for kind, value, start in support.doubts():
        if not support.is_cued("example", start):
            where = "is not in the results, the conversation or the prompt"
            return failed("unsupported_value", f"The reply states the {kind} {quote(value)}, which {where}.")
    for old, new in superseded(calls) if len(calls) > 1 else ():
        if value := support.outdated(old, new):
            return failed(
                "unsupported_value", f"The reply states {quote(value)}, but a later result says {quote(new)}."
            )
    return None


class Support:
    """What a conversation offers for the values of its reply."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.reply = scan(trial.reply)
        self.texts = [text for text in conversation_texts(trial.turn) if text]
        self.cues = cues_for(trial.turn.setup.language)

    def doubts(self) -> Iterator[tuple[str, str, int]]:
        for identifier, start in self.reply.identifiers:
            if not self._has_identifier(identifier):
                yield "identifier", identifier, start
        for text, start, readings in self.reply.dates:
            if not any(self._has_date(day) for day in readings):
                yield "date", text, start
        for amount in self._unsupported_amounts():
            yield "amount", amount.text, amount.start

    def is_cued(self, cue: str, start: int) -> bool:
        """Whether the words before a value make it an `example`, `approximate` or `former`."""
        before = self.reply.text[max(start - 60, 0) : start].lower()
        return self.cues is not None and getattr(self.cues, cue).search(before) is not None

    @cached_property
    def everything(self) -> str:
        return plain("\n".join([*self.texts, definitions(self.trial.turn.setup)])).lower()

    @cached_property
    def sources(self) -> list[Values]:
        return [scan(text) for text in self.texts]

    @cached_property
    def days(self) -> set[Day]:
        return {day for source in self.sources for *_, readings in source.dates for day in readings}

    @cached_property
    def operands(self) -> Operands:
        return Operands(self.trial, self.reply)

    def _has_identifier(self, identifier: str) -> bool:
        if any(appears(identifier, plain(text).lower()) for text in self.texts):
            return True
        if appears(identifier, self.everything) or appears_respaced(identifier, self.everything):
            return True
        if not identifier.isdigit() or len(identifier) > 15:
            return False
        number = Amount(identifier, 0, (float(identifier),), 1, False)
        return self._is_stated(number) or self.operands.give(number, [])

    def _has_date(self, day: Day) -> bool:
        if any(
            day.fits(known) for text in self.texts for *_, readings in scan(text).dates for known in readings
        ):
            return True
        short = rf"(?<![\d/])(?:0?{day.month}/0?{day.day}|0?{day.day}[/.]0?{day.month})(?![\d/]|\.\d)"
        compact = rf"(?<!\d){day.year or '20..'}{day.month:02}{day.day:02}"
        if re.search(f"{short}|{compact}", self.everything):
            return True
        derived = timestamps(self.everything)
        if self.cues is None or not Reply.read(self.trial.reply, self.trial.turn.setup.language):
            return any(map(day.fits, derived))
        said = "\n".join([self.reply.text, *spoken_texts(self.trial.turn)[:3]]).lower()
        returned = "\n".join(map(result_text, self.trial.calls)).lower()
        offsets = self.cues.day_offsets(said + returned, day.to_date())
        if any(map(day.fits, derived | shifted(self.days, offsets))):
            return True
        return re.search(rf"\bthe {day.day}(?:st|nd|rd|th)\b", self.trial.turn.user.lower()) is not None

    def _unsupported_amounts(self) -> list[Amount]:
        """A calculated amount may rest on another, so the doubted ones are tried until none gives way."""
        amounts = [one for one in self.reply.amounts if not is_ordinal(one, self.reply.text)]
        doubted = [one for one in amounts if not self._is_stated(one) and not self._is_excused(one)]
        while 0 < len(doubted) <= MAX_CALCULATED:
            shown = [one for one in amounts if one not in doubted]
            left = [one for one in doubted if not self.operands.give(one, shown)]
            if len(left) == len(doubted):
                break
            doubted = left
        return doubted

    def _is_stated(self, amount: Amount) -> bool:
        return any(not scan(text).numbers.isdisjoint(amount.readings) for text in self.texts)

    @cached_property
    def numbers(self) -> set[float]:
        return {number for source in self.sources for number in source.numbers}

    def _is_excused(self, amount: Amount) -> bool:
        """Whether it is a stated value in another form, or a number that claims nothing about the results."""
        value, text = amount.readings[0], self.reply.text
        if value == 0 or self._is_rounded(amount):
            return True
        if self.cues and any(value in self.cues.numbers_in(said) for said in self.texts):
            return True
        if amount.money:
            in_cents = value % 1 or "cent" in self.everything or amount.step < 1
            return bool(in_cents) and round(value * 100) in self.numbers
        after = text[amount.end : amount.end + 16].lower()
        if after.lstrip().startswith(("%", "percent")) and round(value / 100, 6) in self.numbers:
            return True
        from_knowledge = self.trial.case.expected_calls == [] and not self.operands.results
        if from_knowledge or _FRACTION.search(text, max(amount.start - 2, 0), amount.end + 2):
            return True
        return self._is_part_of_a_value(amount, after) or (
            value % 1 == 0 and (value == 1 or self.operands.could_count(value))
        )

    def _is_rounded(self, amount: Amount) -> bool:
        value, slack = amount.readings[0], amount.step / 2
        if self.is_cued("approximate", amount.start):
            slack = max(slack, value * 0.05)
        elif amount.money and amount.step == 1:
            return False
        return any(abs(number - value) <= slack + 1e-9 for number in self.numbers)

    def _is_part_of_a_value(self, amount: Amount, after: str) -> bool:
        """A card's last digits, a piece of a date, or the time between two moments."""
        value = amount.readings[0]
        if (
            len(amount.text) >= 4
            and amount.text.isdigit()
            and re.search(rf"{amount.text}(?!\d)", self.everything)
        ):
            return True
        if value in scan(definitions(self.trial.turn.setup)).numbers or any(
            value == day.year for day in self.days
        ):
            return True
        if self.cues is None or not Reply.read(self.trial.reply, self.trial.turn.setup.language):
            return any(value in day for day in self.days) or amount.text in _DIGITS.findall(self.everything)
        if self.cues.clock_unit.match(after):
            return any(source.has_times for source in self.sources)
        return len(self.days) > 1 and self.cues.calendar_unit.match(after) is not None

    def outdated(self, old: str, new: str) -> str | None:
        """A value of the reply that only a superseded field holds, unless it is told as a thing of the past."""
        stated, was, now = _by_meaning(self.reply), _by_meaning(scan(old)), _by_meaning(scan(new))
        stale = [stated[key] for key in was if key in stated and key not in now]
        if not stale or any(key in stated for key in now if key not in was):
            return None
        text, start = stale[0]
        latest = next((result_text(call) for call in reversed(self.trial.calls) if not call.failed), "")
        current = _by_meaning(scan(f"{latest}\n{self.trial.turn.user}"))
        still_true = any(key in current for key in was if key in stated and key not in now)
        return None if still_true or self.is_cued("former", start) else text


def _by_meaning(values: Values) -> dict[object, tuple[str, int]]:
    found: dict[object, tuple[str, int]] = {text.lower(): (text, start) for text, start in values.identifiers}
    found.update({day[:2]: (text, start) for text, start, readings in values.dates for day in readings})
    amounts = (one for one in values.amounts if not is_ordinal(one, values.text))
    found.update({one.readings[0]: (one.text, one.start) for one in amounts})
    return found
