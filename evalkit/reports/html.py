"""A report as one HTML file that holds its own charting library and asks the network for nothing."""

from collections.abc import Iterable
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from evalkit.reports.blocks import CELL_TONES, Block, printable


def html_page(title: str, blocks: Iterable[Block]) -> str:
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(printable=printable, kind=lambda block: type(block).__name__)
    template = environment.from_string(files(__package__).joinpath("report.html").read_text("utf-8"))
    plotly = files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8")
    return template.render(title=title, blocks=list(blocks), tones=CELL_TONES, plotly=plotly)
