"""`evalkit audit`: how far the judge can be trusted."""

import argparse

from evalkit.analysis.audit import Audit, TurnKey
from evalkit.analysis.reviews import people_pass
from evalkit.reports.audit import audit_blocks
from evalkit.reports.blocks import Note
from evalkit.reports.summary import run_title
from evalkit.reports.terminal import log, show
from evalkit.reports.words import count, some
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
        audit = Audit(run, _people(run, args.annotation) if args.phoenix or args.annotation else None)
        if args.json:
            args.stdout.json({"name": run.info.name, **audit.data()})
        else:
            show(audit_blocks(audit, run_title(run.info), None if args.all else TURNS_SHOWN))
    return 0


def _people(run: Run, name: str | None) -> dict[TurnKey, bool]:
    import asyncio

    from evalkit.phoenix.human_annotations import human_annotations
    from evalkit.phoenix.server import connect

    annotated = asyncio.run(human_annotations(connect(), run))
    said = {key: people_pass(annotations, name) for key, annotations in annotated.items()}
    if unread := [key for key, passes in said.items() if passes is None]:
        names = some(sorted({annotation.name for key in unread for annotation in annotated[key]}))
        left_out = f"Left out: {count(len(unread), 'turn')} where annotations ({names}) tie or say neither"
        show([Note(f"{left_out} correct nor incorrect. --annotation NAME reads a score.", "warn")], log)
    return {key: passes for key, passes in said.items() if passes is not None}
