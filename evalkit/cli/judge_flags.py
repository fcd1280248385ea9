"""The flags that choose the judge."""

import argparse


def add_judge_flags(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--judge-model", metavar="MODEL", help="the judge's model (default: the chat model)")
    parser.add_argument(
        "--voter",
        choices=["evalkit", "phoenix"],
        help="phoenix votes with ToolSelectionEvaluator's prompt, which asks about tool choice alone",
    )


def names_a_judge(args: argparse.Namespace) -> bool:
    """Where the judge is off by default, choosing one turns it on."""
    return bool(args.judge_model or args.voter)
