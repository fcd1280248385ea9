"""The shape of a language's table. Patterns run on lower-case text with plain apostrophes."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import cached_property

_WORD = re.compile(r"[a-z]+")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Cue:
    """Any of some patterns, compiled when first used so that commands start quickly."""

    def __init__(self, *patterns: str) -> None:
        self.source = "|".join(patterns)

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(rf"(?<![a-z'])(?:{self.source})(?![a-z])")

    def search(self, text: str) -> re.Match[str] | None:
        return self.pattern.search(text)

    def match(self, text: str) -> re.Match[str] | None:
        return self.pattern.match(text.lstrip(" -+"))


@dataclass(frozen=True, eq=False)
class Cues:
    own_words: frozenset[str]
    """Common words of this language."""
    foreign_words: frozenset[str]
    """Common words of others in the same script."""
    stem: Callable[[str], str]
    actions: tuple[str, ...]
    """Verbs that change something, with those that mean the same on one line."""
    look_ups: str
    """Verbs that only read."""
    claimed_look_ups: str
    """Those of them that say that a tool was used."""
    work: str
    """Other verbs that promise something."""
    number_words: dict[str, int]
    weekdays: tuple[str, ...]

    promise: Cue
    """Its group, if one matched, is the promised verb."""
    waiting: Cue
    pleasantry: Cue
    request: Cue
    offer: Cue
    choice: Cue
    refusal: Cue
    lacking: Cue
    """A refusal that only says which detail is missing."""
    preamble: Cue
    may_claim: re.Pattern[str]
    """A quick test of whether `deed` can match."""
    deed: Cue
    """Something was done. The verb is in a group named after the voice of the claim, numbered when repeated;
    `same` continues the claim before it."""
    command: Cue
    """A word of the user's that could be a verb asking for something."""
    in_the_reply: Cue
    """Says that the deed is the reply itself: "I have added a table below"."""
    every_one: Cue
    on_behalf: Cue
    """A promise in the name of the business, such as a receipt to follow."""
    retraction: Cue
    """Right after a verb, makes it no claim."""
    done: Cue
    """The words of `success` that can only mean that the request was carried out."""
    success: Cue
    hedge: Cue
    """Makes the rest of its clause a condition, a denial or a plan."""
    condition: Cue
    """Makes conditions of the list that its sentence introduces."""
    already: Cue
    clause_break: Cue
    trouble: Cue
    nothing_found: Cue
    negation: Cue
    findings: Cue
    found: Cue
    repeating: Cue
    example: Cue
    approximate: Cue
    former: Cue
    clock_unit: Cue
    calendar_unit: Cue
    day_span: Cue
    """Its groups are a count and a unit of `days_per_unit`."""
    days_per_unit: dict[str, int]
    working_days: Cue
    adjacent_day: Cue

    @cached_property
    def kinds(self) -> dict[str, frozenset[str]]:
        """For each action's stem, the stems that can name the same action."""
        kinds: dict[str, frozenset[str]] = {}
        for line in self.actions:
            stems = frozenset(map(self.stem, line.split()))
            kinds.update({stem: kinds.get(stem, frozenset()) | stems for stem in stems})
        return kinds

    @cached_property
    def reading(self) -> frozenset[str]:
        return frozenset(map(self.stem, self.look_ups.split()))

    @cached_property
    def looking(self) -> frozenset[str]:
        return frozenset(map(self.stem, self.claimed_look_ups.split()))

    @cached_property
    def promising(self) -> frozenset[str]:
        return self.reading.union(self.kinds, map(self.stem, self.work.split()))

    def name_stems(self, name: str) -> list[str]:
        return [self.stem(word.lower()) for word in _NAME_WORD.findall(name)]

    def numbers_in(self, text: str) -> set[int]:
        return {self.number_words[word] for word in self.number_words.keys() & _WORD.findall(text.lower())}

    def day_offsets(self, text: str, target: date) -> set[int]:
        """By how many days the text lets a known date be moved to reach the target."""
        offsets = {1, -1} if self.adjacent_day.search(text) else set()
        for span in self.day_span.pattern.finditer(text):
            count, unit = sorted(filter(None, span.groups()), key=self.days_per_unit.__contains__)
            number = int(count) if count.isdigit() else self.number_words.get(count, 1)
            days = number * self.days_per_unit[unit]
            offsets.update((days, -days))
            if self.working_days.search(span[0]):
                offsets.add(_calendar_days(days, target))
        return offsets


def _calendar_days(working_days: int, end: date) -> int:
    """How many days the working days that end on this date span."""
    weeks, rest = divmod(working_days, 5)
    return weeks * 7 + rest + (2 if rest > end.weekday() else 0)
