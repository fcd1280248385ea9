"""The wording cues of a language, and a reply split into the sentences that they are matched against."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache, cached_property
from pathlib import Path

from evalkit.stages.context import CheckContext, per_turn
from evalkit.stages.reply import is_blank, reply_in_words

_PIECE = re.compile(r"<([A-Z_]+)>")
_WORD = re.compile(r"[^\W\d_]+")
_NAME_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SENTENCE_END = re.compile(r"(?<=[.!?…])(?<!e\.g\.)(?<!i\.e\.)[\"')]*+\s+|\n+")
_QUOTATION = re.compile(r'```.*?```|^ *>[^\n]*|["“][^"”\n ]{1,99} [^"”\n]{1,200}["”]', re.M | re.S)
_EMOJI = re.compile(r"[\u200d\u2300-\u23ff\u2600-\u27bf\u2b00-\u2bff\ufe0f\U0001f000-\U0001faff]+")


class Cues:
    """One language's TOML file. A cue is compiled when first used, so that commands start quickly."""

    def __init__(self, file: Path) -> None:
        table = tomllib.loads(file.read_text(encoding="utf-8"))
        self.words = {name: frozenset(text.split()) for name, text in table["words"].items()}
        self._pieces = {name.upper(): "|".join(sorted(words)) for name, words in self.words.items()}
        self._pieces.update(table["pieces"])
        self._lines: dict[str, list[str]] = table["cues"]
        self._compiled: dict[str, re.Pattern[str]] = {}

    def __getitem__(self, name: str) -> re.Pattern[str]:
        if name not in self._compiled:
            source = "|".join(self._lines[name])
            while _PIECE.search(source):
                source = _PIECE.sub(lambda piece: self._pieces[piece[1]], source)
            self._compiled[name] = re.compile(rf"(?<![a-z'])(?:{source})(?![a-z])")
        return self._compiled[name]

    def names_a_look_up(self, tool_name: str) -> bool:
        return any(word.lower() in self.words["look_ups"] for word in _NAME_WORD.findall(tool_name))

    def evidence_of_language(self, text: str) -> int:
        """Above zero when the text is plainly in this language, below when plainly in another."""
        words = _WORD.findall(text[:600].lower())
        own = sum(map(self.words["own"].__contains__, words))
        foreign = sum(map(self.words["foreign"].__contains__, words))
        if not text.isascii():
            foreign += sum(not word.isascii() for word in words)
        if not own and len(words) > 9 and "\n" not in text:
            return -1  # a whole sentence with none of the commonest words
        return own - foreign


@cache
def cues_for(language: str) -> Cues | None:
    """The cues for a code such as `en` or `en-GB`; None when the language has no file."""
    code = re.split(r"[-_]", language.lower())[0]
    file = Path(__file__).with_name(f"{code}.toml") if code.isalpha() else None
    return Cues(file) if file and file.is_file() else None


class Reply:
    """A reply in lower case, without emphasis marks."""

    def __init__(self, text: str, cues: Cues) -> None:
        self.cues = cues
        self.text = text.lower().replace("’", "'").replace("*", "")

    @cached_property
    def is_foreign(self) -> bool:
        """Whether it is plainly in another language, so that a missing cue says nothing."""
        return self.cues.evidence_of_language(self.text) < 0

    @cached_property
    def sentences(self) -> list[str]:
        """Without code or quotations, which are someone else's words."""
        text = _QUOTATION.sub('"…"', self.text)
        if not text.isascii():
            text = _EMOJI.sub("", text)
        stripped = (part.strip() for part in _SENTENCE_END.split(text))
        return [sentence for sentence in stripped if sentence]

    def has(self, *names: str) -> bool:
        """Whether any of these cues stands in any sentence."""
        return any(self.cues[name].search(sentence) for name in names for sentence in self.sentences)

    def claims(self, name: str) -> Iterator[re.Match[str]]:
        """Where the cue is asserted: in no question, and after no hedge in its sentence."""
        for sentence in self.sentences:
            match = self.cues[name].search(sentence)
            if (
                match
                and not sentence.endswith("?")
                and not self.cues["hedge"].search(sentence, 0, match.start())
            ):
                yield match


@per_turn
def worded_reply(context: CheckContext) -> Reply | None:
    """None when there are no words to read, or the suite's language has no cues."""
    cues = cues_for(context.turn.setup.language)
    if cues is None or not reply_in_words(context) or is_blank(context.reply):
        return None
    return Reply(context.reply, cues)


def as_written(reply: str, sentence: str) -> str:
    """A sentence of `Reply.sentences` as it stands in the reply, so that it can be highlighted there."""
    words = re.findall(r"\w+", sentence)[:60]
    match = re.search(r"\W+".join(words), reply, re.I) if words else None
    return match[0] if match else ""
