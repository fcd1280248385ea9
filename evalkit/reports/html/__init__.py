"""A report as one HTML file that asks the network for nothing."""

from collections.abc import Iterable
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from evalkit.analysis.run_set import RunSet
from evalkit.reports.answer import title
from evalkit.reports.blocks import CELL_TONES, Block, parts_of, printable
from evalkit.reports.document import page_blocks
from evalkit.reports.html.turns import PageTurns, page_turns


def html_page(runs: RunSet) -> str:
    return render_page(title(runs), page_blocks(runs), page_turns(runs.results))


def render_page(heading: str, blocks: Iterable[Block], turns: PageTurns | None = None) -> str:
    """Without turns to open, the page has no script."""
    turns = turns or PageTurns("", "")
    folder = files(__package__)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(
        printable=printable,
        parts=parts_of,
        kind=lambda block: type(block).__name__,
        percent=lambda share: f"{share * 100:.2f}%",
    )
    return environment.from_string(folder.joinpath("report.html").read_text("utf-8")).render(
        title=heading,
        blocks=list(blocks),
        tones=CELL_TONES,
        left_out=turns.left_out,
        # Inside a script element, `<` alone can end it or begin a comment.
        data=turns.json.replace("<", "\\u003c"),
        style=folder.joinpath("report.css").read_text("utf-8"),
        script=folder.joinpath("report.js").read_text("utf-8"),
    )
