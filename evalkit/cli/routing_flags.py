"""The flags that choose which tools the model is offered."""

import argparse

from evalkit.records import BadInputError
from evalkit.routing.options import FILTERS, SHORTLISTS, RoutingOptions


def add_routing_flags(parser: argparse.ArgumentParser) -> None:
    flags = parser.add_argument_group("which tools the model is offered (default: all)")
    flags.add_argument(
        "--filter",
        action="extend",
        type=_filters,
        metavar="KIND",
        help=f"hide the tools that policy forbids by {', '.join(FILTERS)}, or all of them; repeatable",
    )
    flags.add_argument("--max-tools", type=count, metavar="N", help="keep only the first N tools")
    flags.add_argument("--shortlist", choices=SHORTLISTS, help="offer only the tools that fit the request")
    flags.add_argument("--top-k", type=count, metavar="K", help="tools (default 5) or groups (1) to keep")
    flags.add_argument("--embedding-model", metavar="NAME", help="shortlist with the provider's model")
    flags.add_argument("--widen", action="store_true", help="triple the shortlist, once, when nothing fits")
    flags.add_argument(
        "--escalate-after", type=count, metavar="N", help="offer only escalation after N failed writes"
    )


def routing_options(args: argparse.Namespace) -> RoutingOptions:
    for flag in ("top_k", "widen"):
        if getattr(args, flag) and not args.shortlist:
            raise BadInputError(f"--{flag.replace('_', '-')} needs a --shortlist: {', '.join(SHORTLISTS)}")
    return RoutingOptions(
        filters=[kind for kind in FILTERS if kind in (args.filter or [])],
        **{name: getattr(args, name) for name in RoutingOptions.model_fields if name != "filters"},
    )


def count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _filters(text: str) -> list[str]:
    kinds = list(FILTERS) if text == "all" else [kind.strip() for kind in text.split(",")]
    if unknown := [kind for kind in kinds if kind not in FILTERS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(FILTERS)}, all")
    return kinds
