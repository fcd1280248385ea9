"""`evalkit inspect`: one turn, link by link."""

import argparse
import difflib
import json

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
    parser.add_argument("case", metavar="CASE", help="the case's id, or a logged conversation's")
    parser.add_argument("--repetition", type=int, metavar="N", help="default: the first that failed, if any")
    parser.add_argument("--turn", type=int, metavar="N", help="which turn of a logged conversation")
    parser.add_argument("--full", action="store_true", help="shorten no text and no list")
    parser.add_argument("--json", action="store_true", help="print the stored turn")


def run(args: argparse.Namespace) -> int:
    runs = find_runs([args.run])
    found = [(run, [scored for scored in run if scored.turn.case_id == args.case]) for run in runs]
    if not any(turns for _, turns in found):
        ids = {scored.turn.case_id for run in runs for scored in run}
        hint = "".join(f"; did you mean {name}?" for name in difflib.get_close_matches(args.case, ids, n=1))
        raise BadInputError(f"{args.run} has no turn for the case {args.case}{hint}")
    for run, turns in found:
        if turns:
            _print(run, _choose(run, turns, args), turns, args)
    return 0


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
        print(json.dumps({**scored.line(), "phoenix": link, "record": scored.data()}))
        return
    chain = Chain(scored, None) if args.full else Chain(scored)
    show([Heading(turn_title(scored, run.info.name), 1), identity(scored, run.info), *chain.blocks()])
    others = [Note(f"This case has {_listing(turns)}.", "quiet")] * (len(turns) > 1)
    missing = Note(f"Not in Phoenix yet: evalkit publish {run.path}", "quiet")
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
