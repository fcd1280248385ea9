"""A language's table of cues, read from the TOML file named after it."""

import re
import tomllib
from datetime import date
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any

_WORD = re.compile(r"[a-z]+")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_OPENING = r"(?:^|(?<=\n)|(?<=[.!?:;—] ))"
"""What `^` stands for in a cue: the start of any sentence."""
_PIECE = re.compile(r"(?<!\?P)<([A-Z_]+)>")


class Cue:
    """An entry of the table's `cues`, compiled when first used so that commands start quickly."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, cues: "Cues", owner: type) -> re.Pattern[str]:
        source = "|".join(cues.table["cues"][self.name])
        while _PIECE.search(source):
            source = _PIECE.sub(lambda match: cues.pieces[match[1]], source)
        source = re.sub(r"(?<!\[)\^", lambda _: _OPENING, source)
        pattern = cues.__dict__[self.name] = re.compile(rf"(?<![a-z'])(?:{source})(?![a-z])")
        return pattern


class Cues:
    promise = Cue()
    """Its group, if one matched, is the promised verb."""
    waiting = Cue()
    """Makes a promise depend on the user or on an event."""
    on_behalf = Cue()
    """A promise in the name of the business, such as a receipt to follow."""
    pleasantry = Cue()
    request = Cue()
    offer = Cue()
    choice = Cue()
    """Makes an offer a question that must be answered."""
    refusal = Cue()
    lacking = Cue()
    """Makes a refusal a mere statement of which detail is missing."""
    preamble = Cue()

    deed = Cue()
    """Something was done. The verb's group is named after the claim's voice, with a number when repeated;
    `same` continues the claim before it."""
    success = Cue()
    done = Cue()
    """The words of `success` that can only mean that the request was carried out."""
    tested = Cue()
    command = Cue()
    """A word of the user's that could be a verb asking for something."""
    subject = Cue()
    """Its group is a noun for an action: "your flight change is complete"."""
    enquiry = Cue()
    """The user asks how things stand."""
    assent = Cue()
    """The user agrees to what the agent proposed."""
    hedge = Cue()
    """Makes the rest of its clause a condition, a denial or a plan."""
    retraction = Cue()
    """Right after a verb, makes it no claim."""
    condition = Cue()
    """Makes conditions of the list that its sentence introduces."""
    in_the_reply = Cue()
    """Says that the deed is the reply itself: "I have added a table below"."""
    every_one = Cue()
    already = Cue()
    taken = Cue()
    """Says that someone else got there first."""
    clause_break = Cue()

    trouble = Cue()
    nothing_found = Cue()
    negation = Cue()
    findings = Cue()
    found = Cue()
    setback = Cue()
    """A sign, however faint, that something did not go as asked."""
    doubt = Cue()
    """The outcome is not known."""
    attribution = Cue()
    having = Cue()
    """Its group is what someone is said to have."""
    first_person = Cue()
    all_clear = Cue()
    """Tells of an empty result as good news."""
    advice = Cue()
    repeating = Cue()

    example = Cue()
    approximate = Cue()
    former = Cue()
    hotline = Cue()
    advising = Cue()
    """These five end where a value starts."""
    suggestion = Cue()
    """Makes a date or an amount in a question a proposal."""
    time_zone = Cue()
    clock_unit = Cue()
    calendar_unit = Cue()
    day_span = Cue()
    """Its groups are a count and a unit of the table `days`."""
    deadline = Cue()
    asks_when = Cue()
    """These two let any span of days in the prompt lead to a date."""
    working_days = Cue()
    adjacent_day = Cue()

    def __init__(self, table: dict[str, Any]) -> None:
        self.table = table
        words = {name: text.split() for name, text in table["words"].items()}
        self.own_words, self.foreign_words = frozenset(words["own"]), frozenset(words["foreign"])
        self.weekdays, self._suffixes = words["weekdays"], words["suffixes"]
        self._irregular, self.requests = self._pairs("irregular"), self._pairs("requests")
        self._numbers = {word: int(value) for word, value in self._pairs("numbers").items()}
        self._days = {word: int(value) for word, value in self._pairs("days").items()}
        self.pieces = table["pieces"] | {
            "IRREGULAR": "|".join(self._irregular),
            "NUMBER": "|".join(self._numbers),
        }
        self.stem = lru_cache(maxsize=4096)(self._stem)
        self.reading = frozenset(map(self.stem, words["look_ups"]))
        self.light = frozenset(map(self.stem, words["light"]))
        self.general = frozenset(map(self.stem, words["general"]))
        self.looking = frozenset(map(self.stem, words["claimed_look_ups"]))
        self.promising = self.reading.union(self.kinds, map(self.stem, words["work"]))

    def _pairs(self, name: str) -> dict[str, str]:
        return dict(pair.split(":") for pair in self.table["tables"][name].split())

    def _stem(self, word: str) -> str:
        """What "cancel", "cancelled" and "cancellation" have in common."""
        word = self._irregular.get(word, word)
        suffix = next((end for end in self._suffixes if word.endswith(end) and len(word) > len(end) + 2), "")
        word = word.removesuffix(suffix).rstrip("ey") or word
        return word[:-1] if len(word) > 3 and word[-1] == word[-2] else word

    @cached_property
    def kinds(self) -> dict[str, frozenset[str]]:
        """For each action's stem, the stems that can name the same action."""
        kinds: dict[str, frozenset[str]] = {}
        for line in self.table["tables"]["actions"]:
            stems = frozenset(map(self.stem, line.split()))
            kinds.update({stem: kinds.get(stem, frozenset()) | stems for stem in stems})
        return kinds

    def name_stems(self, name: str) -> list[str]:
        return [self.stem(word.lower()) for word in _NAME_WORD.findall(name)]

    def numbers_in(self, text: str) -> set[int]:
        """The numbers that the text spells out."""
        return {self._numbers[word] for word in self._numbers.keys() & _WORD.findall(text.lower())}

    def periods_in(self, text: str) -> set[int]:
        """How often one period that the text names fits into another: 12 for "monthly" and "a year"."""
        named = set(re.findall(r"[a-z]+?(?=(?:ly|s)?(?![a-z]))", text.lower()))
        rows = (row.split(":") for row in self.table["tables"]["periods"].split())
        return {int(times) for *pair, times in rows if all(named & set(one.split("|")) for one in pair)}

    def day_offsets(self, text: str, target: date) -> set[int]:
        """By how many days the text lets a known date be moved to reach the target."""
        offsets = {1, -1} if self.adjacent_day.search(text) else set()
        for span in self.day_span.finditer(text):
            count, unit = sorted(filter(None, span.groups()), key=self._days.__contains__)
            days = (int(count) if count.isdecimal() else self._numbers.get(count, 1)) * self._days[unit]
            offsets.update((days, -days))
            if self.working_days.search(span[0]):
                weeks, rest = divmod(days, 5)
                offsets.add(weeks * 7 + rest + (2 if rest > target.weekday() else 0))
        return offsets


@lru_cache(maxsize=64)
def cues_for(language: str) -> Cues | None:
    """The table for a tag such as `en` or `en-GB`, if there is one."""
    code = re.split("[-_]", language.lower())[0]
    return _tables().get("en" if code == "english" else code)


@cache
def _tables() -> dict[str, Cues]:
    files = Path(__file__).parent.glob("*.toml")
    return {file.stem: Cues(tomllib.loads(file.read_text(encoding="utf-8"))) for file in files}


def english() -> Cues:
    return _tables()["en"]
