"""Accuracy, prompt tokens and latency against the size of the catalogue."""

from collections.abc import Iterator, Sequence

from evalkit.analysis.pressure import pressure
from evalkit.reports import charts
from evalkit.reports.blocks import Block, Heading, Table
from evalkit.reports.words import ratio
from evalkit.runs.folder import Run


def pressure_blocks(runs: Sequence[Run]) -> Iterator[Block]:
    if lines := pressure(runs):
        rows = [
            [
                name,
                f"{at.tools:,}",
                ratio(at.passed, at.judged),
                f"{at.errors:,}",
                f"{at.prompt_tokens:,.0f}",
                f"{at.seconds:.2f}",
            ]
            for name, points in lines.items()
            for at in points
        ]
        yield Heading("As the catalogue grows (means for a turn)")
        yield Table(rows, ["offered", "tools", "passed", "errors", "prompt tokens", "seconds"], "lrrrrr")
        yield from charts.pressure(lines)
