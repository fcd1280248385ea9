"""`evalkit inspect`: one turn, link by link."""

import argparse
import shlex

from evalkit._util.text import hint
from evalkit.phoenix.links import turn_link
from evalkit.records import BadInputError, ScoredTurn
from evalkit.reports.blocks import Heading, Link, Note
from evalkit.reports.chain import Chain
from evalkit.reports.terminal import show
from evalkit.reports.turn_facts import identity, turn_title
from evalkit.reports.words import some
from evalkit.runs.folder import Run, find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "run", metavar="RUN", help="a run folder, or a folder of them to see the case in each"
    )
    parser.add_argument(
        "case",
        nargs="?",
        metavar="CASE",
        help="a case's or a logged conversation's id (default: list the failed ones)",
    )
    parser.add_argument("--repetition", type=int, metavar="N", help="default: the first that failed, if any")
    parser.add_argument("--turn", type=int, metavar="N", help="which turn of a logged conversation")
    parser.add_argument("--full", action="store_true", help="shorten no text and no list")
    parser.add_argument("--json", action="store_true", help="print the stored turn")


def run(args: argparse.Namespace) -> int:
    runs = find_runs([args.run])
    if args.case is None:
        _list_failed(runs, args)
        return 0
    found = [(run, [scored for scored in run if scored.turn.case_id == args.case]) for run in runs]
    if not any(turns for _, turns in found):
        ids = sorted({scored.turn.case_id for run in runs for scored in run})
        raise BadInputError(f"{args.run} has no turn for the case {args.case}{hint(args.case, ids)}")
    for run, turns in found:
        if turns:
            _print(run, _choose(run, turns, args), turns, args)
    return 0


def _list_failed(runs: list[Run], args: argparse.Namespace) -> None:
    if args.json:
        raise BadInputError("--json prints one turn, so name its case")
    for run in runs:
        failed: dict[str, set[str]] = {}
        for scored in run:
            if scored.scores.outcome in ("fail", "error"):
                stage = scored.scores.failed_stage or scored.scores.outcome
                failed.setdefault(stage, set()).add(scored.turn.case_id)
        lines = [
            f"{stage}: {some(sorted(ids), len(ids) if args.full else 20)}"
            for stage, ids in sorted(failed.items())
        ]
        show([Heading(f"Failed in {run.path}", 2), *map(Note, lines or ["none"])])


def _choose(run: Run, turns: list[ScoredTurn], args: argparse.Namespace) -> ScoredTurn:
    turns.sort(key=lambda scored: scored.turn.key)
    asked = [
        scored
        for scored in turns
        if args.repetition in (None, scored.turn.repetition) and args.turn in (None, scored.turn.index)
    ]
    if not asked:
        raise BadInputError(f"{run.path}: {args.case} has no such turn. It has {_listing(turns)}")
    return min(asked, key=lambda scored: ("fail", "error", "pass", "skip").index(scored.scores.outcome))


def _print(run: Run, scored: ScoredTurn, turns: list[ScoredTurn], args: argparse.Namespace) -> None:
    link = turn_link(run, scored.turn)
    if args.json:
        args.stdout.json({**scored.line(), "phoenix": link, "record": scored.data()})
        return
    chain = Chain(scored, None) if args.full else Chain(scored)
    show([Heading(turn_title(scored, run.info.name), 1), identity(scored, run.info), *chain.blocks()])
    others = [Note(f"This case has {_listing(turns)}.", "quiet")] * (len(turns) > 1)
    missing = Note(f"Not in Phoenix yet: evalkit publish {shlex.quote(str(run.path))}", "quiet")
    show([*others, Link("Phoenix", link) if link else missing])


def _listing(turns: list[ScoredTurn]) -> str:
    logged = len({scored.turn.index for scored in turns}) > 1
    return some(
        [
            f"{f'--turn {scored.turn.index}' if logged else f'--repetition {scored.turn.repetition}'} "
            f"({scored.scores.failed_stage or scored.scores.outcome})"
            for scored in turns
        ],
        10,
    )
