"""Reports as text. Lines wrap at a terminal's width; piped, they stay whole, so that `grep` finds them."""

import os
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from evalkit.analysis.summary import Summary
from evalkit.reports.blocks import CELL_TONES, Block, Heading, Link, Note, Table, printable
from evalkit.reports.summary import run_title, summary_blocks
from evalkit.runs.folder import Run

STYLES = {"plain": "", "good": "green", "bad": "bold red", "warn": "yellow", "quiet": "dim"}
GAP = "  "
NARROWEST_COLUMN = 24


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """The command goes on to its own exit status. rich would exit with 1, which means a failed test."""
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


console = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
log = _Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def print_summary(run: Run, to: Console = console) -> None:
    show(summary_blocks(Summary(run), run_title(run.info), run.info), to)


def print_totals(summary: Summary, title: str, to: Console = console) -> None:
    """The summary of turns that were streamed and not kept."""
    show(summary_blocks(summary, title), to)


def print_comparison(runs: Sequence[Run], *, everything: bool = False) -> None:
    """Each run against the first, then the criteria that the runs store."""
    from evalkit.analysis.criteria import judge_criteria  # these load numpy, which a summary does without
    from evalkit.analysis.results import Results
    from evalkit.reports.comparison import ROWS_SHOWN, comparison_blocks, comparisons
    from evalkit.reports.criteria import criteria_blocks
    from evalkit.reports.pressure import pressure_blocks

    results = [Results(run) for run in runs]
    judged = judge_criteria(results)
    for comparison in comparisons(results):
        show(comparison_blocks(comparison, None if everything else ROWS_SHOWN))
    show([*pressure_blocks(runs), *criteria_blocks(judged)])


def show(blocks: Iterable[Block], to: Console = console) -> None:
    width = to.width if to.is_terminal or "COLUMNS" in os.environ else None
    previous: Block | None = None
    for block in blocks:
        if lines := list(_lines(block, width)):
            follows_table = isinstance(previous, Table)
            if (
                isinstance(block, Heading)
                or follows_table
                or (isinstance(block, Table) and isinstance(previous, Note))
            ):
                to.print()
            to.print(Text("\n").join(lines))
            previous = block


def _lines(block: Block, width: int | None) -> Iterator[Text]:
    match block:
        case Heading(text, level):
            yield from (Text(line, "bold underline" if level == 1 else "bold") for line in _wrap(text, width))
        case Note(text, tone, indent):
            lines = _wrap(text, width and width - indent, GAP)
            yield from (Text(" " * indent + line, STYLES[tone]) for line in lines)
        case Link(label, url):
            yield Text(f"{printable(label)}: {printable(url)}")
        case Table():
            yield from _table(block, width)


def _wrap(text: str, width: int | None, indent: str = "") -> list[str]:
    text = printable(text)
    if width is None or len(text) <= width:
        return [text]
    return textwrap.wrap(
        text, width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    ) or [""]


def _table(table: Table, width: int | None) -> Iterator[Text]:
    """Aligned columns. When they do not fit, the last one wraps, or goes below if it would be too narrow."""
    rows = [[printable(cell) for cell in row] for row in (table.header, *table.rows) if row]
    if not rows:
        return
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    indent = sum(widths[:-1]) + len(GAP) * len(widths)
    below = width is not None and width - indent < NARROWEST_COLUMN < widths[-1]
    indent = 3 * len(GAP) if below else indent
    room = width and max(width - indent, NARROWEST_COLUMN)
    for number, row in enumerate(rows):
        is_header = bool(table.header) and number == 0
        first, *rest = _wrap(row[-1], room)
        if below:
            first, rest = "", [first, *rest] if first and not is_header else []
        line = Text(style="dim" if is_header else "")
        for column, cell in enumerate([*row[:-1], first]):
            padding = " " * (widths[column] - cell_len(cell))
            before, after = (padding, "") if table.is_right(column) else ("", padding)
            line.append(GAP + before).append(cell, STYLES[CELL_TONES.get(cell, "plain")]).append(after)
        line.rstrip()
        yield line
        yield from (Text(" " * indent + part) for part in rest)
