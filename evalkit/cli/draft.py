"""`evalkit draft`: a recorded turn as a case, so that a failure in production becomes a test."""

import argparse
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from evalkit._util.text import hint
from evalkit.cli import sources
from evalkit.cli.score_output import Output, turn_name
from evalkit.logs.draft import draft_case, to_yaml
from evalkit.records import BadInputError, ScoredTurn
from evalkit.reports.blocks import printable
from evalkit.reports.words import some
from evalkit.runs.folder import find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", type=Path, metavar="SOURCE", help="a log or span file, or a run folder")
    add("id", nargs="?", metavar="TURN", help="the id that `score` shows (default: every failed turn)")
    add("--turn", type=int, metavar="N", help="which turn of that conversation, from 0")
    add("--repetition", type=int, metavar="N")
    add("--project", metavar="NAME", help="read from this Phoenix project")
    add("--span", metavar="ID", help="with --project: any span of the turn's trace")
    sources.add_scoring_flags(parser)


def run(args: argparse.Namespace) -> int:
    if bool(args.source) == bool(args.project) or bool(args.project) != bool(args.span):
        raise BadInputError("give either a log, span file or run folder, or --project with --span")
    with args.stdout.reserved():  # the user's checks may print
        chosen = _choose(_read(args), args)
    names: set[str] = set()
    for scored in chosen:
        case = draft_case(scored)
        if case["id"] not in names:  # a run repeats each case
            names.add(case["id"])
            args.stdout.write(f"# {printable(_comment(scored))}\n{to_yaml([case])}")
    return 0


def _read(args: argparse.Namespace) -> Iterable[ScoredTurn]:
    if args.source and sources.holds_runs(args.source):
        return chain.from_iterable(find_runs([args.source]))
    scorer = sources.scorer(args, Output().report_broken)
    if args.source:
        return scorer.log(sources.log_files([args.source]))
    from evalkit.phoenix import project
    from evalkit.phoenix.server import connect

    turns = list(scorer.rows(project.read_trace(connect(), args.project, args.span), args.project))
    return [scored for scored in turns if scored.turn.source.span_id == args.span] or turns[:1]


def _choose(turns: Iterable[ScoredTurn], args: argparse.Namespace) -> list[ScoredTurn]:
    """The failed turns among those asked for; when none failed, the last turn of the one conversation."""
    failed, ids = [], dict[str, None]()
    last: ScoredTurn | None = None
    for scored in turns:
        turn = scored.turn
        ids[turn.case_id] = None
        named = args.id in (None, turn.case_id, turn.source.span_id or None)
        if named and args.turn in (None, turn.index) and args.repetition in (None, turn.repetition):
            is_aside = not turn.steps or (bool(turn.source.trace_id) and turn.index > 0)
            last = last if last and is_aside else scored
            failed += [scored] if scored.scores.outcome == "fail" and turn.user else []
    source = args.source or f"span {args.span}"
    if last is None:
        near = hint(args.id, ids) if args.id and args.id not in ids else ""
        raise BadInputError(f"{source}: no such turn{near}" if ids else f"{source}: found no turn")
    if not failed and args.id is None and len(ids) > 1:
        raise BadInputError(f"{source}: no turn failed, so name the one to draft: {some(ids)}")
    if not failed and not last.turn.user:
        raise BadInputError(f"{source}: the user's message of {turn_name(last.turn)} was not recorded")
    return failed or [last]


def _comment(scored: ScoredTurn) -> str:
    text = "The labels are what the agent did; correct them to what it should do."
    if stage := scored.scores.failed_stage:
        return f"{text} It failed at {stage}: {scored.scores.stages[stage].explanation}"
    return text
