"""A report as GitHub Markdown, for a pull request."""

import html
import re
from collections.abc import Iterable

from evalkit.reports.blocks import CELL_TONES, Block, Fold, Heading, Note, Table, printable

_MARKUP = re.compile(r"[\\`*\[\]<|~&$#]|(?<![^\W_])_|_(?![^\W_])")
_AUTOLINK = re.compile(r"@(?=\w)|:(?=//)|(?<=www)\.|#(?=\d)")


def markdown_page(title: str, blocks: Iterable[Block]) -> str:
    return f"## {_text(title)}\n\n{_blocks(blocks)}\n"


def _blocks(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_block, blocks)))


def _block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * (level + 2)} {_text(text)}"
        case Note(text, tone):
            return f"**{_text(text)}**" if tone in ("good", "bad") else _text(text)
        case Table(rows, header) if rows:
            columns = range(len(rows[0]))
            rule = ["--:" if block.is_right(column) else "---" for column in columns]
            head = [_text(header[column]) if header else "" for column in columns]
            lines = [head, rule, *([_cell(cell) for cell in row] for row in rows)]
            return "\n".join(f"| {' | '.join(line)} |" for line in lines)
        case Fold(title, inner):
            # Inside `summary`, GitHub reads HTML and no Markdown.
            summary = html.escape(_AUTOLINK.sub("\\g<0>\u200b", printable(title)), quote=False)
            return f"<details><summary>{summary}</summary>\n\n{_blocks(inner)}\n\n</details>"
    return ""


def _cell(text: str) -> str:
    return f"**{text}**" if CELL_TONES.get(text) in ("good", "bad") else _text(text)


def _text(text: str) -> str:
    """Text that stays text: no markup, and a zero-width space breaks mentions and bare links."""
    return _AUTOLINK.sub("\\g<0>\u200b", _MARKUP.sub(r"\\\g<0>", printable(text)))
