"""`evalkit test`: PASS or FAIL for each case, for CI."""

import argparse

from evalkit.cli.gate_flags import add_gate_flags, check_gate_flags, gate_status, given_gate_flags
from evalkit.cli.judge_flags import names_a_judge
from evalkit.cli.run_flags import add_run_flags
from evalkit.records import BadInputError, IncompleteError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_gate_flags(parser)
    add_run_flags(parser, by_default=False)


def run(args: argparse.Namespace) -> int:
    from evalkit.cli.running import conduct, saved_blocks
    from evalkit.reports.blocks import Note
    from evalkit.reports.terminal import log, show

    check_gate_flags(args)
    choices = (args.variant, args.profile, args.tool_count)
    if args.study or "all" in (args.variant or ()) or any(len(each or ()) > 1 for each in choices):
        raise BadInputError("test runs one variant; `evalkit experiment` compares several")
    # Every case, on a local model too: a gate that passed on a sample would hide the rest.
    defaults = {"sample": "all", "repetitions": 1, "judge": names_a_judge(args), "phoenix": False}
    outcome = conduct(args, defaults, ["test", *given_gate_flags(args)])
    status = gate_status(outcome.runs, args)
    if status:
        show(saved_blocks(outcome.runs))
    if outcome.published:
        from evalkit.cli.publish import print_links

        print_links(outcome.published)
    if outcome.incomplete:
        if status != 1:
            raise IncompleteError(outcome.incomplete)
        show([Note(outcome.incomplete, "warn")], log)  # a failure outranks what is left to do
    return status
