"""A reply prepared for its language's cues."""

import re
from functools import cached_property

from evalkit.stages.wording.cues import Cues
from evalkit.stages.wording.english import ENGLISH

TABLES = {"en": ENGLISH, "english": ENGLISH}
_SENTENCE_END = re.compile(r"(?<=[.!?…])(?<!e\.g\.)(?<!i\.e\.)[\"')]*\s+|\n+")
_PAUSE = re.compile(r"[;—]|: | [-–] ")
_WORD = re.compile(r"[^\W\d_]+")
_OTHER_SCRIPT = re.compile(r"[^\W\d_\u0000-\u024f]")


def cues_for(language: str) -> Cues | None:
    return TABLES.get(language) or TABLES.get(re.split("[-_]", language)[0].lower())


class Reply:
    def __init__(self, text: str, cues: Cues) -> None:
        self.text = text.lower().replace("’", "'").replace("*", "")
        self.cues = cues

    @classmethod
    def read(cls, text: str, language: str) -> "Reply | None":
        """None when the language has no table, or the reply is plainly in another."""
        cues = cues_for(language)
        if cues is None:
            return None
        reply = cls(text, cues)
        return None if reply._is_foreign() else reply

    def _is_foreign(self) -> bool:
        sample, cues = self.text[:2000], self.cues
        words = _WORD.findall(sample)
        if sample.isascii() and cues.foreign_words.isdisjoint(words):
            return len(words) > 6 and cues.own_words.isdisjoint(words) and "\n" not in sample
        own = sum(word in cues.own_words for word in words)
        foreign = sum(word in cues.foreign_words or not word.isascii() for word in words)
        return foreign > own or (len(_OTHER_SCRIPT.findall(sample)) > len(sample) / 3 and own < 3)

    @cached_property
    def sentences(self) -> list[str]:
        return [sentence for part in _SENTENCE_END.split(self.text) if (sentence := part.strip())]

    @cached_property
    def clauses(self) -> list[str]:
        """The parts of its statements, each of which a denial or a condition governs as a whole."""
        pieces = (piece for sentence in self.sentences for piece in _PAUSE.split(sentence))
        parts = (part.strip(" ,") for piece in pieces for part in self.cues.clause_break.pattern.split(piece))
        return [part for part in parts if part and not part.endswith("?")]
