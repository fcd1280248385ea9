"""Reports as text. Lines wrap at a terminal's width; piped, they stay whole, so that `grep` finds them."""

import os
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.style import Style
from rich.text import Text

from evalkit.analysis.summary import Summary
from evalkit.reports.blocks import CELL_TONES, Block, Heading, Link, Links, Note, Table, printable
from evalkit.reports.summary import run_title, summary_blocks
from evalkit.runs.folder import Run

STYLES = {"plain": "", "good": "green", "bad": "bold red", "warn": "yellow", "quiet": "dim"}
GAP = "  "
SEPARATOR = " | "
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
        if isinstance(block, Link | Links):
            lines = _hyperlinks(block, width) if has_hyperlinks(to) else _addresses(block)
        else:
            lines = list(_lines(block, width))
        if lines:
            follows_table = isinstance(previous, Table)
            if (
                isinstance(block, Heading)
                or follows_table
                or (isinstance(block, Table) and isinstance(previous, Note))
            ):
                to.print()
            to.print(Text("\n").join(lines))
            previous = block


def has_hyperlinks(to: Console = console) -> bool:
    """Whether the terminal is known to show hyperlinks. One that does not would lose the address."""
    # rich writes a hyperlink only where it also writes colours.
    if not to.is_terminal or to.color_system is None:
        return False
    environment = os.environ
    if forced := environment.get("FORCE_HYPERLINK"):
        return forced != "0"
    # A multiplexer or a CI log inherits the variables of a terminal that does not draw its text.
    if environment.keys() & {"TMUX", "STY", "CI"}:
        return False
    vte_version = environment.get("VTE_VERSION", "")
    return (
        environment.get("TERM_PROGRAM") in ("iTerm.app", "WezTerm", "vscode", "ghostty", "Hyper")
        or environment.get("TERM") in ("xterm-kitty", "xterm-ghostty", "alacritty", "foot", "wezterm")
        or "WT_SESSION" in environment
        or (vte_version.isdecimal() and int(vte_version) > 5000)
    )


def _hyperlinks(block: Link | Links, width: int | None) -> list[Text]:
    if isinstance(block, Link):
        return [_hyperlink(block)]
    if not block.links:
        return []
    first, *others = map(_hyperlink, block.links)
    lines = [Text(f"{printable(block.label)}: ") + first]
    for link in others:
        if width and lines[-1].cell_len + len(SEPARATOR) + link.cell_len > width:
            lines.append(Text(GAP) + link)
        else:
            lines[-1] += Text(SEPARATOR) + link
    return lines


def _hyperlink(link: Link) -> Text:
    return Text.assemble((printable(link.label), Style(link=printable(link.url), underline=True)))


def _addresses(block: Link | Links) -> list[Text]:
    """An address is never wrapped, so that it can be copied."""
    if isinstance(block, Link):
        return [Text(printable(f"{block.label}: {block.url}"))]
    shown = block.links if block.every else block.links[:1]
    return [Text(printable(f"{block.label}, {link.label}: {link.url}")) for link in shown]


def _lines(block: Block, width: int | None) -> Iterator[Text]:
    match block:
        case Heading(text, level):
            yield from (Text(line, "bold underline" if level == 1 else "bold") for line in _wrap(text, width))
        case Note(text, tone, indent):
            lines = _wrap(text, width and width - indent, GAP)
            yield from (Text(" " * indent + line, STYLES[tone]) for line in lines)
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
