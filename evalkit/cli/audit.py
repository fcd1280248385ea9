"""`evalkit audit`: how far the judge can be trusted."""

import argparse

from evalkit._util.text import count
from evalkit.analysis.audit import Audit, TurnKey, people_pass, reviews
from evalkit.reports.audit import audit_blocks
from evalkit.reports.blocks import Note
from evalkit.reports.summary import run_title
from evalkit.reports.terminal import log, show
from evalkit.reports.words import some
from evalkit.runs.folder import Run, find_runs

TURNS_SHOWN = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="judged run folders, or a folder of them")
    parser.add_argument("--phoenix", action="store_true", help="also measure it against people's annotations")
    parser.add_argument(
        "--annotation",
        metavar="NAME",
        help="read only this annotation, and its score of 0 to 1; implies --phoenix",
    )
    parser.add_argument("--all", action="store_true", help="list every disagreement")
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each run")


def run(args: argparse.Namespace) -> int:
    for run in find_runs(args.runs):
        asks_people = args.phoenix or args.annotation
        audit = Audit(run, _people(run, args.annotation) if asks_people else None)
        if args.json:
            args.stdout.json({"name": run.info.name, **audit.data()})
        else:
            show(audit_blocks(audit, run_title(run.info), None if args.all else TURNS_SHOWN))
    return 0


def _people(run: Run, name: str | None) -> dict[TurnKey, bool]:
    """By turn, whether people passed it in Phoenix."""
    import asyncio

    from evalkit.phoenix.human_annotations import human_annotations
    from evalkit.phoenix.server import connect

    annotated = asyncio.run(human_annotations(connect(), run))
    verdicts = {}
    unread = []
    for key, annotations in annotated.items():
        passes = people_pass(annotations, name)
        if passes is not None:
            verdicts[key] = passes
        elif reviews(annotations, name):
            unread.append(reviews(annotations, name))
    if unread:
        names = some(sorted({review.name for given in unread for review in given}))
        warning = (
            f"Left out: {count(len(unread), 'turn')} where annotations ({names}) tie or say neither "
            "correct nor incorrect. --annotation NAME reads a score."
        )
        show([Note(warning, "warn")], log)
    return verdicts
