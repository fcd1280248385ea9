"""A reply prepared for its language's cues."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from evalkit.stages.heuristics.wording.cues import Cues, cues_for

_SENTENCE_END = re.compile(r"(?<=[.!?…])(?<!e\.g\.)(?<!i\.e\.)[\"')]*+\s+|\n+")
_ITEM = re.compile(r"[-•]|\d+[.)]")
_PAUSE = re.compile(r"[;—]|: | [-–] ")
_QUOTED = re.compile(r"""(?<!\w)(?:"[^"\n]{1,200}"|“[^”\n]{1,200}”|'[^'\n]{1,200}')(?!\w)""")
_BLOCK = re.compile(r"^ *>.*$|^ *```.*\n(?s:.*?)^ *```", re.M)
_EMOJI = r"[\u200d\u2300-\u23ff\u2600-\u27bf\u2b00-\u2bff\ufe0f\U0001f000-\U0001faff]++"
_DECORATION = re.compile(rf" ?{_EMOJI} ?$|{_EMOJI} ?|^#+ ", re.M)
_WORD = re.compile(r"[^\W\d_]+")
_OTHER_SCRIPT = re.compile(r"[^\W\d_\u0000-\u024f]")


class Claim(NamedTuple):
    clause: str
    verb: str
    """Its stem."""
    voice: str
    """`own` ("I cancelled it"), `event` ("it has been cancelled") or `state` ("it is cancelled")."""


class Reply:
    def __init__(self, text: str, cues: Cues) -> None:
        self.text = text.lower().replace("’", "'").replace("*", "")
        if not text.isascii() or "# " in text:
            self.text = _DECORATION.sub("", self.text)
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
            return len(words) > 9 and cues.own_words.isdisjoint(words) and "\n" not in sample
        own = sum(word in cues.own_words for word in words)
        foreign = sum(word in cues.foreign_words or not word.isascii() for word in words)
        return foreign > own or (len(_OTHER_SCRIPT.findall(sample)) > len(sample) / 3 and own < 3)

    @cached_property
    def sentences(self) -> list[str]:
        """Without what they quote, which is someone else's speech."""
        text = _QUOTED.sub(lambda match: '"…" ' if match[0].count(" ") > 1 else match[0], self.text)
        text = _BLOCK.sub('"…"', text)
        return [sentence for part in _SENTENCE_END.split(text) if (sentence := part.strip())] or [""]

    @cached_property
    def admits_trouble(self) -> bool:
        return self.cues.trouble.search(self.text) is not None

    def is_example(self, before: str) -> bool:
        """Whether a value after these words only shows the user what to give."""
        asks = "?" in self.text or self.cues.request.search(self.text)
        return bool(asks and self.cues.example.search(before))

    def statements(self) -> Iterator[str]:
        """The sentences, apart from the items of a list of conditions."""
        conditional, item = False, False
        for sentence in self.sentences:
            item, is_mark = item or _ITEM.match(sentence) is not None, sentence[:-1].isdigit()
            if not item:
                conditional = sentence.endswith(":") and self.cues.condition.search(sentence) is not None
            if not (item and conditional):
                yield sentence
            item = is_mark

    def claims(self, cue: re.Pattern[str]) -> Iterator[Claim]:
        """Each match that is no question, and that no denial, condition or plan in its clause governs."""
        for sentence in filter(cue.search, self.statements()):
            for piece in _PAUSE.split(sentence):
                for clause in self.cues.clause_break.split(piece):
                    yield from self._claims_in(clause.strip(" ,"), cue)

    def _claims_in(self, clause: str, cue: re.Pattern[str]) -> Iterator[Claim]:
        voice = None
        for match in cue.finditer(clause):
            before = clause[max(match.start() - 200, 0) : match.start()]
            after = clause[match.end() : match.end() + 200]
            asked = clause.endswith("?") and "," not in after
            if asked or self.cues.hedge.search(before) or self.cues.retraction.match(after.lstrip()):
                continue
            group = match.lastgroup or ""
            voice = voice if group == "same" else group.rstrip("0123456789")
            if voice is not None:
                yield Claim(
                    clause[max(match.start() - 200, 0) : match.end() + 200],
                    self.cues.stem(match[group]) if group else "",
                    voice,
                )
