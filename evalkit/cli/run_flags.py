"""The flags that `experiment` and `test` share, and the settings that they stand for."""

import argparse
from itertools import product
from pathlib import Path
from typing import get_args

from evalkit.cli.judge_flags import add_judge_flags
from evalkit.cli.routing_flags import add_routing_flags, count, routing_options
from evalkit.records import Json
from evalkit.routing import ROUTERS, RoutingOptions
from evalkit.runs.settings import ALL_VARIANTS, Settings, VariantName, checked_settings


def add_run_flags(parser: argparse.ArgumentParser, *, by_default: bool) -> None:
    """`by_default` says whether the judge and Phoenix are on unless turned off."""
    add = parser.add_argument_group("what to run").add_argument
    add("--suite", help="a suite's folder, or a bundled suite's name (default: toy_store)")
    add(
        "--variant",
        action="append",
        choices=[*get_args(VariantName), "all"],
        help="repeatable; all is the first three",
    )
    add("--study", type=Path, metavar="FILE", help="run the arms that this file names")
    add("--sample", type=_sample, metavar="N|all", help="cases to run (default: all; local model: 20)")
    add("--case", action="append", dest="cases", metavar="ID", help="run only this case; repeatable")
    add("--repetitions", type=count, metavar="N", help="runs of each case")
    add("--profile", action="append", metavar="NAME", help="other tool names and descriptions; repeatable")
    add("--tool-count", type=_counts, metavar="N,N", help="pad the tools to each of these sizes")
    add("--catalogue", metavar="FILE", help="the tools to pad with")

    add = parser.add_argument_group("the agent").add_argument
    add("--agent", metavar="AGENT", help="your own agent: module:function, or a command that reads JSON")
    add(
        "--output-tool",
        action="append",
        dest="output_tools",
        metavar="NAME",
        help="a tool through which your agent gives its answer; repeatable",
    )
    add("--model", help="the provider's model; with no provider, a GGUF file or hub repository")
    add("--api", choices=["chat", "responses"], help="the API that the built-in agent speaks (default: chat)")
    add("--temperature", type=float, metavar="T", help="the built-in agent's temperature")
    add("--router", choices=ROUTERS, help="default: decisions where the provider has it, else embedding")
    add("--threshold", type=float, metavar="P", help="the confidence at which a pick holds (default: 0.7)")
    add("--max-steps", type=count, metavar="N", help="model requests in a turn (default: 8)")
    add("--tool-timeout", type=float, metavar="SECONDS", help="default: 30")
    add("--agent-timeout", type=float, metavar="SECONDS", help="for a turn of your own agent (default: 300)")
    add_routing_flags(parser)

    group = parser.add_argument_group("results")
    add, state = group.add_argument, "on" if by_default else "off"
    add("--judge", action=argparse.BooleanOptionalAction, help=f"three LLM votes a turn (default: {state})")
    add_judge_flags(group)
    add("--phoenix", action=argparse.BooleanOptionalAction, help=f"publish to Phoenix (default: {state})")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="run folders go to DIR/<variant> (default: under evalkit-runs)",
    )
    add("--name", help="the run's name, in place of its variant")
    add("--json", action="store_true", help="print a line of JSON for each turn, and nothing else")

    add = parser.add_argument_group("pace and limits").add_argument
    add("--resume", type=Path, metavar="DIR", help="finish an interrupted run; needs no other flag")
    add("--concurrency", type=count, metavar="N", help="turns in flight (default: 16; local model: 1)")
    add("--request-timeout", type=float, metavar="SECONDS", help="for one model request (default: 60)")
    add("--max-tokens", type=count, metavar="N", help="start no more cases after this many tokens")
    add("--max-cost", type=float, metavar="DOLLARS", help="start no more cases after this much is spent")
    add("--ray", metavar="ADDRESS", help="play the turns on this Ray cluster")


def given_settings(args: argparse.Namespace) -> Json:
    """The settings that flags spell out, but for those that can name several arms."""
    names = Settings.model_fields.keys() - {"variant", "profile", "tool_count", "routing"}
    given = {name: getattr(args, name) for name in names if getattr(args, name, None) is not None}
    if (routing := routing_options(args)) != RoutingOptions():
        given["routing"] = routing
    checked_settings(given, as_flags=True)
    return given


def flagged_arms(args: argparse.Namespace, shared: Json) -> list[Settings]:
    """One arm for each variant, profile and size; several sizes run with and without the shortlist."""
    named = [
        each
        for name in args.variant or ["as-shipped"]
        for each in (ALL_VARIANTS if name == "all" else [name])
    ]
    base = checked_settings(shared)
    routings = [base.routing]
    if len(args.tool_count or ()) > 1 and base.routing.shortlist:
        routings.insert(0, base.routing.but(shortlist=None, top_k=None, widen=False))
    choices = list(dict.fromkeys(named)), args.profile or [None], args.tool_count or [None], routings
    arms = []
    for variant, profile, size, routing in product(*choices):
        words = variant, profile, f"{size}-tools", routing.shortlist
        differing = [word for word, options in zip(words, choices, strict=True) if word and len(options) > 1]
        name = "-".join(filter(None, [base.name, *differing])) or None
        own = {"variant": variant, "profile": profile, "tool_count": size, "routing": routing, "name": name}
        arms.append(checked_settings(shared | own, as_flags=True))
    return arms


def _sample(text: str) -> int | str:
    return text if text == "all" else count(text)


def _counts(text: str) -> list[int]:
    return [count(part.strip()) for part in text.split(",")]
