"""The flags that choose which tools the model is offered."""

import argparse
from collections.abc import Sequence

from evalkit.records import BadInputError
from evalkit.routing.options import FILTERS, SHORTLISTS, RoutingOptions


def add_routing_flags(parser: argparse.ArgumentParser) -> None:
    add = add_ranking_flags(parser, SHORTLISTS).add_argument
    add("--widen", action="store_true", help="triple the shortlist, once, when nothing on it fits")
    add("--escalate-after", type=count, metavar="N", help="offer only escalation after N failed writes")


def add_ranking_flags(
    parser: argparse.ArgumentParser, shortlists: Sequence[str], default: str | None = None
) -> argparse._ArgumentGroup:
    """The flags that matter before any step has run."""
    group = parser.add_argument_group("which tools the model is offered")
    add, kinds = group.add_argument, ", ".join(FILTERS)
    hides = f"hide the tools that policy forbids by {kinds}, or all; repeatable"
    add("--filter", action="extend", type=_filters, metavar="KIND", help=hides)
    add("--max-tools", type=count, metavar="N", help="keep only the first N tools")
    keeps = f"offer only the tools that fit the request (default: {default or 'no shortlist'})"
    add("--shortlist", choices=shortlists, default=default, help=keeps)
    add("--top-k", type=count, metavar="K", help="how many tools (default: 5) or groups (1) it keeps")
    add("--embedding-model", metavar="NAME", help="rank with the provider's model, not the local one")
    return group


def routing_options(args: argparse.Namespace) -> RoutingOptions:
    given = {name: value for name, value in vars(args).items() if name in RoutingOptions.model_fields}
    for flag in ("top_k", "widen"):
        if given.get(flag) and not args.shortlist:
            raise BadInputError(f"--{flag.replace('_', '-')} needs a --shortlist: {', '.join(SHORTLISTS)}")
    return RoutingOptions(**given, filters=[kind for kind in FILTERS if kind in (args.filter or [])])


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _filters(text: str) -> list[str]:
    kinds = [kind.strip() for kind in (FILTERS if text == "all" else text.split(","))]
    if unknown := [kind for kind in kinds if kind not in FILTERS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(FILTERS)}, all")
    return kinds
