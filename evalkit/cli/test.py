"""`evalkit test`: PASS or FAIL for each case, for CI."""

import argparse
from contextlib import suppress

from evalkit.cli.ci_flags import CiFlags, add_ci_flags
from evalkit.cli.flags import add_run_flags
from evalkit.records import BadInputError, IncompleteError, Json
from evalkit.reports.blocks import Note
from evalkit.reports.terminal import log, show
from evalkit.runs.baselines import REPETITIONS
from evalkit.runs.folder import Run

# Every case, on a local model too: a test that passed on a sample would hide the rest.
DEFAULTS: Json = {"sample": "all", "repetitions": 1, "judge_turns": "doubted", "phoenix": False}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_ci_flags(parser)
    add_run_flags(parser, DEFAULTS, one_arm=True)


def run(args: argparse.Namespace) -> int:
    from evalkit.cli.running import run_from_args, saved_blocks  # `--help` does without the runner

    ci = CiFlags(args)
    choices = (args.variant, args.profile, args.tool_count, args.model, args.prompt)
    if args.study or "all" in (args.variant or ()) or any(len(set(each or ())) > 1 for each in choices):
        raise BadInputError("test runs one variant, model and prompt; `evalkit experiment` compares several")
    asks_for_judge = any((args.judge, args.judge_turns, args.judge_model, args.voter, args.trust_judge))
    defaults = DEFAULTS | {"judge_optional": not asks_for_judge}
    if args.record_baseline:
        defaults["repetitions"] = REPETITIONS
    with ci.recording_errors():
        execution, problem = run_from_args(
            args, defaults, ["test", *ci.resume_flags], ci.check_run, ci.plan_replays
        )
        status = ci.report(execution.runs, problem)
    if status:
        show(saved_blocks(execution))
    elif args.record_baseline and not (args.out or args.resume):
        _remove_runs(execution.runs)
    if execution.published:
        from evalkit.cli.publish import print_links

        print_links(execution.published)
    if problem:
        if status != 1:
            raise IncompleteError(problem)
        show([Note(problem, "warn")], log)  # a failure outranks what is left to do
    return status


def _remove_runs(runs: list[Run]) -> None:
    """Once they are the baseline, the copies that nobody asked for, and the two folders made for them."""
    for run in runs:
        run.discard()
        with suppress(OSError):
            for folder in run.path.parents[:2]:
                folder.rmdir()
