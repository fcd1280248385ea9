"""`evalkit experiment`: run variants of an agent on a suite; score, judge and publish them."""

import argparse

from evalkit.cli.run_flags import add_run_flags
from evalkit.records import BadInputError, IncompleteError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_run_flags(parser, by_default=True)


def run(args: argparse.Namespace) -> int:
    from evalkit.cli.running import conduct, saved_blocks
    from evalkit.reports.blocks import Note
    from evalkit.reports.terminal import print_comparison, print_summary, show
    from evalkit.reports.words import count

    if not (args.variant or args.study or args.resume or args.profile or args.tool_count):
        raise BadInputError("say what to run: --variant as-shipped, always-enforced, gated, narrowed or all")
    outcome = conduct(args, {}, ["experiment"])
    played = [run for run in outcome.runs if run.has_turns]
    for each in played:
        print_summary(each)
    if played and not outcome.ending.unfinished and (len(played) > 1 or played[0].info.criteria):
        print_comparison(played)
    spent = outcome.ending.spent
    sent = f"This command sent {count(spent.requests, 'model request')} ({count(spent.tokens, 'token')})."
    show([*saved_blocks(outcome.runs), Note(sent, "quiet")])
    if outcome.published:
        from evalkit.cli.publish import print_links

        print_links(outcome.published)
    if outcome.incomplete:
        raise IncompleteError(outcome.incomplete)
    return 0
