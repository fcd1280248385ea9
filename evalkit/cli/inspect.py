"""`evalkit inspect`: one turn, step by step; or the cases that need a look."""

import argparse
import shlex

from evalkit._util.text import hint
from evalkit.analysis.results import run_labels, status_of
from evalkit.phoenix.links import turn_link
from evalkit.records import BadInputError, ScoredTurn
from evalkit.reports.blocks import Link, Note
from evalkit.reports.terminal import show
from evalkit.reports.turn import broken_rubrics, case_list_blocks, turn_blocks
from evalkit.reports.words import phrases, some
from evalkit.runs.folder import Run, find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder, or a folder of them to see the case in each")
    add(
        "case",
        nargs="?",
        metavar="CASE",
        help="a case's or a logged conversation's id (default: list the failed and doubted ones)",
    )
    add("--repetition", type=int, metavar="N", help="default: the first that failed or was doubted, if any")
    add("--turn", type=int, metavar="N", help="which turn of a conversation, from 0")
    add("--full", action="store_true", help="shorten no text and no list")
    add("--json", action="store_true", help="print the stored turn")


def run(args: argparse.Namespace) -> int:
    runs = find_runs([args.run])
    if args.case is None:
        if args.json:
            raise BadInputError("--json prints one turn, so name its case")
        show(case_list_blocks(runs, full=args.full))
        return 0
    found = [[scored for scored in each if scored.turn.case_id == args.case] for each in runs]
    if not any(found):
        ids = sorted({scored.turn.case_id for each in runs for scored in each})
        raise BadInputError(f"{args.run} has no turn for the case {args.case}{hint(args.case, ids)}")
    for each, label, turns in zip(runs, run_labels(runs), found, strict=True):
        if turns:
            _print(each, label, sorted(turns, key=lambda scored: scored.turn.key), args)
    return 0


def _print(run: Run, label: str, turns: list[ScoredTurn], args: argparse.Namespace) -> None:
    asked = [
        scored
        for scored in turns
        if args.repetition in (None, scored.turn.repetition) and args.turn in (None, scored.turn.index)
    ]
    if not asked:
        raise BadInputError(f"{run.shown}: {args.case} has no such turn. It has {_listing(turns)}")
    scored = min(asked, key=_urgency)
    link = turn_link(run, scored.turn)
    if args.json:
        args.stdout.json({**scored.line(), "phoenix": link, "record": scored.data()})
        return
    blocks = list(turn_blocks(scored, run.info, label, full=args.full))
    if len(turns) > 1:
        blocks.append(Note(f"This case has {_listing(turns)}.", "quiet"))
    if link:
        blocks.append(Link("Phoenix", link))
    else:
        blocks.append(Note(f"Not in Phoenix yet: evalkit publish {shlex.quote(str(run.shown))}", "quiet"))
    show(blocks)


def _urgency(scored: ScoredTurn) -> list[bool]:
    """Sorts first the turn that most needs a look."""
    scores = scored.scores
    signs = scores.outcome == "fail", scores.outcome == "error", broken_rubrics(scored), scores.unchecked
    return [*(not sign for sign in signs), not scores.doubted, scores.outcome != "pass"]


def _listing(turns: list[ScoredTurn]) -> str:
    is_conversation = len({scored.turn.index for scored in turns}) > 1
    is_repeated = len({scored.turn.repetition for scored in turns}) > 1
    choices = []
    for scored in sorted(turns, key=_urgency):
        turn, scores = scored.turn, scored.scores
        flags = phrases(
            f"--repetition {turn.repetition}" if is_repeated or not is_conversation else "",
            f"--turn {turn.index}" if is_conversation else "",
            separator=" ",
        )
        remarks = "doubted" if scores.doubted else "", "rubric broken" if broken_rubrics(scored) else ""
        choices.append(f"{flags} ({phrases(status_of(scores), *remarks)})")
    return some(choices, 10)
