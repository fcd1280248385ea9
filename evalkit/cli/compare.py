"""`evalkit compare`: whether runs differ by more than noise."""

import argparse
from collections.abc import Iterator

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.run_set import RunSet, has_verdicts
from evalkit.records import BadInputError, Json
from evalkit.reports.blocks import Link, Links
from evalkit.reports.comparison import ROWS_SHOWN
from evalkit.reports.document import terminal_blocks
from evalkit.reports.terminal import show
from evalkit.runs.folder import find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "runs",
        nargs="+",
        metavar="RUN",
        help="run folders, or a folder of them; each is compared with the first, and two studies by variant",
    )
    add("--full", action="store_true", help="print every table, not only the answer")
    add("--all", action="store_true", help="like --full, with every changed case, tag and flaky case")
    add("--json", action="store_true", help="print JSON: B minus A, for each metric")


def run(args: argparse.Namespace) -> int:
    found = find_runs(args.runs)
    if len(found) < 2:
        raise BadInputError(f"{found[0].shown} is one run; name a second to compare it with")
    runs = RunSet(found)
    if runs.refusals and (args.json or not runs.comparisons):
        raise runs.refusals[0]
    if args.json:
        first, *others = map(_data, runs.comparisons)
        args.stdout.json({**first, "others": others, "criteria": [each.data() for each in runs.criteria]})
        return 0
    show(terminal_blocks(runs, full=args.full or args.all, limit=None if args.all else ROWS_SHOWN))
    show(_phoenix_links(runs))
    return 0


def _data(comparison: Comparison) -> Json:
    """As in the text, a run that cannot be ranked is called neither better nor worse."""
    data = comparison.data()
    data["has_verdicts"] = has_verdicts(comparison)
    if not data["has_verdicts"]:
        for metric in data["metrics"].values():
            metric["verdict"] = None
    return data


def _phoenix_links(runs: RunSet) -> Iterator[Links]:
    from evalkit.phoenix.links import stored_links

    for a, b in runs.pairs:
        yield Links("Phoenix", [Link(label, url) for label, url in stored_links(a.run, b.run)], every=True)
