"""`evalkit draft`: a recorded turn as a case, so that a failure in production becomes a test."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

from evalkit._util.secrets import Redactor
from evalkit._util.text import count, hint
from evalkit.cli.scoring import Output, add_scoring_flags, scoring_options
from evalkit.logs.turns import LOG
from evalkit.records import BadInputError, Case, ScoredTurn, Turn
from evalkit.reports.blocks import printable
from evalkit.reports.words import some, turn_name
from evalkit.runs.folder import Run, find_runs, holds_runs
from evalkit.runs.scoring import LogScorer, ScoringOptions, log_files
from evalkit.suites import to_yaml
from evalkit.suites.draft import draft_case, draft_from_case

_Played = tuple[str, int, str]
"""Tells conversations apart: a case's id, the repetition and the session."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="?", type=Path, metavar="SOURCE", help="a log or span file, or a run folder")
    add("id", nargs="?", metavar="TURN", help="the id that `score` shows (default: every failed turn)")
    add("--doubted", action="store_true", help="draft the doubted turns as well as the failed ones")
    add("--turn", type=int, metavar="N", help="which turn of that conversation, from 0")
    add("--conversation", action="store_true", help="write a log's earlier turns as `turns`, not as history")
    add("--repetition", type=int, metavar="N", help="which repetition of that conversation")
    add("--project", metavar="NAME", help="read from this Phoenix project")
    add("--span", metavar="ID", help="with --project: any span of the turn's trace")
    add_scoring_flags(parser)


def run(args: argparse.Namespace) -> int:
    if bool(args.source) == bool(args.project) or bool(args.project) != bool(args.span):
        raise BadInputError("give either a log, span file or run folder, or --project with --span")
    output = Output()
    conversations: dict[_Played, list[ScoredTurn]] = {}
    cases: dict[tuple[str, str], Case] = {}

    def noted(scored: ScoredTurn) -> ScoredTurn:
        if scored.turn.session_id or args.conversation:
            conversations.setdefault(_played(scored.turn), []).append(scored)
        return scored

    with args.stdout.reserved():  # the user's checks may print
        chosen = _choose(map(noted, _read(args, output, cases)), args, output)
    names: set[str] = set()
    redactor = Redactor()  # a run of format 1 was stored as it came
    for scored in chosen:
        earlier = _before(scored, conversations.get(_played(scored.turn)))
        own = cases.get((scored.turn.variant, scored.turn.case_id))
        case = redactor.data(draft_from_case(scored, own, earlier) if own else draft_case(scored, earlier))
        if case["id"] not in names:  # a run repeats each case
            names.add(case["id"])
            comment = _comment(scored, has_own_labels=own is not None)
            args.stdout.write(f"# {printable(redactor.text(comment))}\n{to_yaml([case])}")
    return 0


def _played(turn: Turn) -> _Played:
    return turn.case_id, turn.repetition, turn.session_id


def _before(scored: ScoredTurn, conversation: list[ScoredTurn] | None) -> list[ScoredTurn] | None:
    """The turns that end this one's history, in order. A sub-agent's are not among them."""
    if conversation is None:
        return None
    history = scored.turn.history
    by_depth = {len(each.turn.history): each for each in conversation if not _is_aside(each.turn)}
    earlier = []
    for depth in reversed(range(len(history))):
        each = by_depth.get(depth)
        if each is None or not each.turn.user or each.turn.user != history[depth].user:
            break
        earlier.append(each)
    return earlier[::-1]


def _turns_of(runs: Iterable[Run], cases: dict[tuple[str, str], Case]) -> Iterator[ScoredTurn]:
    """Adds to `cases`, by variant and id, each case that was played."""
    for each in runs:
        by_id = {case.id: case for case in each.cases}
        for scored in each:
            turn = scored.turn
            if turn.variant != LOG and turn.case_id in by_id:
                cases.setdefault((turn.variant, turn.case_id), by_id[turn.case_id])
            yield scored


def _read(
    args: argparse.Namespace, output: Output, cases: dict[tuple[str, str], Case]
) -> Iterable[ScoredTurn]:
    options = scoring_options(args)
    if args.source and holds_runs(args.source):
        if options != ScoringOptions():
            output.warn("A run is drafted by its stored verdicts; `evalkit score` scores it by other rules.")
        return _turns_of(find_runs([args.source]), cases)
    scorer = LogScorer(options, output.warn, output.on_broken)
    if args.source:
        return scorer.files(log_files([args.source]))

    from evalkit.phoenix import project
    from evalkit.phoenix.server import connect

    turns = list(scorer.rows(project.read_trace(connect(), args.project, args.span), args.project))
    return [scored for scored in turns if scored.turn.source.span_id == args.span] or turns[:1]


def _choose(turns: Iterable[ScoredTurn], args: argparse.Namespace, output: Output) -> list[ScoredTurn]:
    """The failed turns among those asked for. If one conversation has none: its doubted ones, or its last."""
    ids: dict[str, None] = {}
    failed: list[ScoredTurn] = []
    doubted: list[ScoredTurn] = []
    last: ScoredTurn | None = None
    for scored in turns:
        turn, scores = scored.turn, scored.scores
        ids[turn.case_id] = None
        if not _is_asked_for(turn, args):
            continue
        if last is None or not _is_aside(turn):
            last = scored
        if turn.user and (scores.outcome == "fail" or (scores.doubted and args.doubted)):
            failed.append(scored)
        elif turn.user and scores.doubted:
            doubted.append(scored)

    source = args.source or f"span {args.span}"
    if not ids:
        raise BadInputError(f"{source}: found no turn")
    if last is None:
        near = hint(args.id, ids) if args.id and args.id not in ids else ""
        raise BadInputError(f"{source}: no such turn{near}")
    offer = f"--doubted drafts {count(len(doubted), 'doubted turn')}"
    if failed:
        if doubted:
            output.warn(f"{offer} too.")
        return failed
    if args.id is None and len(ids) > 1:
        other_way = f"; {offer}" if doubted else ""
        raise BadInputError(f"{source}: no turn failed, so name the one to draft: {some(ids)}{other_way}")
    if not doubted and not last.turn.user:
        raise BadInputError(f"{source}: the user's message of {turn_name(last.turn)} was not recorded")
    return doubted or [last]


def _is_asked_for(turn: Turn, args: argparse.Namespace) -> bool:
    return (
        args.id in (None, turn.case_id, turn.source.span_id)
        and args.turn in (None, turn.index)
        and args.repetition in (None, turn.repetition)
    )


def _is_aside(turn: Turn) -> bool:
    """A message that the agent never answered, or a sub-agent's turn in a trace."""
    return not turn.steps or (bool(turn.source.trace_id) and turn.index > 0)


def _comment(scored: ScoredTurn, has_own_labels: bool) -> str:
    text = "The labels are what the agent did; correct them to what it should do."
    if has_own_labels:
        text = f"The labels are those of the case {scored.turn.case_id}."
    scores = scored.scores
    if stage := scores.failed_stage:
        return f"{text} It failed at {stage}: {scores.stages[stage].explanation}"
    if scores.doubted:
        stage = scores.doubted[0]
        return f"{text} It was doubted at {stage}: {scores.stages[stage].doubts[0].explanation}"
    return text
