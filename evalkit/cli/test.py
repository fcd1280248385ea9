"""`evalkit test`: PASS or FAIL for each case, for CI."""

import argparse

from evalkit.cli.gate_flags import add_gate_flags, check_gate_flags, gate_status
from evalkit.cli.run_flags import add_run_flags
from evalkit.records import BadInputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_gate_flags(parser)
    add_run_flags(parser, by_default=False)


def run(args: argparse.Namespace) -> int:
    from evalkit.cli.running import conduct, saved_blocks
    from evalkit.reports.terminal import console, log, show

    check_gate_flags(args)
    choices = (args.variant, args.profile, args.tool_count)
    if args.study or "all" in (args.variant or ()) or any(len(each or ()) > 1 for each in choices):
        raise BadInputError("test runs one variant; `evalkit experiment` compares several")
    # Every case, on a local model too: a gate that passed on a sample would hide the rest.
    outcome = conduct(args, {"sample": "all", "repetitions": 1, "judge": False, "phoenix": False})
    status = max(gate_status(run, args) for run in outcome.runs)
    to = log if args.json else console
    if status:
        show(saved_blocks(outcome.runs), to)
    if outcome.published:
        from evalkit.cli.publish import print_links

        print_links(outcome.published, to)
    outcome.raise_if_incomplete()
    return status
