"""`evalkit publish`: send stored runs to Phoenix, or complete what is there."""

import argparse
import asyncio
from collections.abc import Iterable, Sequence

from evalkit.phoenix.links import Link, Published, compare_links
from evalkit.phoenix.publisher import publish
from evalkit.records import STAGES
from evalkit.reports import blocks
from evalkit.reports.terminal import log, show
from evalkit.reports.words import count
from evalkit.runs.folder import Run, find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run folder, or a folder of them")


def run(args: argparse.Namespace) -> int:
    publish_runs(find_runs(args.runs))
    return 0


def publish_runs(runs: Sequence[Run]) -> None:
    """Publishes finished runs and prints their links."""
    with log.status("Publishing to Phoenix"):
        published = asyncio.run(publish(runs))
    print_links(published)


def print_links(published: Sequence[Published]) -> None:
    """Each run's filters, then the page that compares the variants."""
    if not published:
        return
    lines: list[blocks.Block] = []
    for item in published:
        lines.append(
            blocks.Heading(f"{item.experiment['name']}: {count(item.tally.turns, 'turn')} in Phoenix", 2)
        )
        lines += filter_lines(item.filters) or [blocks.Note("No turn failed.")]
    lines.append(blocks.Heading("Side by side", 2))
    lines += [
        blocks.Link(f"Compare {', '.join(names)}", url) for url, names in compare_links(published).items()
    ]
    if published[0].phoenix.embedded:
        lines.append(blocks.Note("Phoenix stays up for these links; `evalkit ui --stop` stops it.", "quiet"))
    show(lines)


def filter_lines(links: Iterable[Link]) -> list[blocks.Block]:
    return [
        blocks.Link(f"{'Failed at ' + label if label in STAGES else label.capitalize()} ({turns})", url)
        for label, turns, url in links
    ]
