"""The parts that a report is made of. A report is written once, and rendered as text, Markdown or HTML."""

import re
from dataclasses import dataclass, field
from typing import Literal

from evalkit.records import Json

Tone = Literal["plain", "good", "bad", "warn", "quiet"]
CELL_TONES: dict[str, Tone] = {
    **dict.fromkeys(("better", "pass", "met", "up"), "good"),
    **dict.fromkeys(("worse", "FAIL", "NOT MET", "down"), "bad"),
    **dict.fromkeys(("ERROR", "unknown"), "warn"),
    **dict.fromkeys(("within noise", "skip", "not tested"), "quiet"),
}
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Heading:
    text: str
    level: Literal[1, 2] = 2


@dataclass(frozen=True)
class Note:
    text: str
    tone: Tone = "plain"
    indent: int = 0


@dataclass(frozen=True)
class Table:
    rows: list[list[str]]
    header: list[str] = field(default_factory=list)
    align: str = ""
    """A letter for each column, `l` or `r`; left by default."""

    def is_right(self, column: int) -> bool:
        return self.align[column : column + 1] == "r"


@dataclass(frozen=True)
class Link:
    label: str
    url: str


@dataclass(frozen=True)
class Links:
    """Hyperlinks on one line. Where addresses must be spelt out, only the first is, unless `every`."""

    label: str
    links: list[Link]
    every: bool = False


@dataclass(frozen=True)
class Chart:
    """A Plotly figure. Only HTML shows it."""

    name: str
    figure: Json


@dataclass(frozen=True)
class Fold:
    """Blocks that open on a click. Only HTML shows them."""

    title: str
    blocks: "list[Block]"
    mark: str = ""


Block = Heading | Note | Table | Link | Links | Chart | Fold


def printable(text: str) -> str:
    """The text on one line, with control characters spelt out so that no terminal or parser obeys them."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)
