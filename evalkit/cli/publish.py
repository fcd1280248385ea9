"""`evalkit publish`: send stored runs to Phoenix, or bring what is there up to date."""

import argparse
import asyncio
from collections.abc import Iterable, Sequence

from evalkit._util.text import count
from evalkit.phoenix.links import Filter, Published, compare_links, shortfall
from evalkit.records import STAGES
from evalkit.reports.blocks import Block, Heading, Link, Links, Note
from evalkit.reports.terminal import has_hyperlinks, log, show
from evalkit.runs.folder import Run, find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="a run folder, or a folder of them")


def run(args: argparse.Namespace) -> int:
    publish_runs(find_runs(args.runs), every_link=True)
    return 0


def publish_runs(runs: Sequence[Run], every_link: bool = False) -> None:
    """Publish finished runs and print their links."""
    from evalkit.phoenix.publisher import publish

    with log.status("Publishing to Phoenix"):
        published = asyncio.run(publish(runs))
    print_links(published, every_link)


def print_links(published: Sequence[Published], every_link: bool = False) -> None:
    """The page that compares the runs, then each run's filters.

    Without `every_link`, only the main filters are printed where all of them would take many lines.
    """
    if not published:
        return
    turns = sum(item.tally.turns for item in published)
    lines: list[Block] = [Heading(f"In Phoenix: {count(turns, 'turn')}", 2)]
    lines += [Link(*link) for link in compare_links(published)]
    short = [item.experiment["name"] for item in published if shortfall(item.experiment)]
    if short:
        words = "Phoenix's rates leave out the turns that erred or did not run, so they may flatter"
        lines.append(Note(f"{words} {', '.join(short)}.", "warn"))
    has_room = every_link or (has_hyperlinks() and len(published) == 1)
    for item in published:
        filters = item.filters
        if not has_room:
            main = [link for link in filters if link.name in ("failed", "doubted", "errors")]
            filters = main or filters[-1:]  # the last one shows all its turns
        links = filter_lines(filters)
        if item.worse:
            links.insert(1, Link(*item.worse))
        lines.append(Links(item.experiment["name"], links, every=True))
    if published[0].phoenix.embedded:
        lines.append(Note("Phoenix stays up for these links; `evalkit ui --stop` stops it.", "quiet"))
    show(lines)


def filter_lines(filters: Iterable[Filter]) -> list[Link]:
    """Each filter as a link that says how many turns it shows."""
    links = []
    for name, turns, url in filters:
        label = f"Failed at {name}" if name in STAGES else name.capitalize()
        links.append(Link(f"{label} ({turns:,})", url))
    return links
