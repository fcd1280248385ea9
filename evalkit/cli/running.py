"""From flags to finished run folders: the part that `experiment` and `test` share."""

import argparse
import asyncio
import gc
import shlex
import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from evalkit.cli.progress import Display
from evalkit.cli.run_flags import flagged_arms, given_settings
from evalkit.records import BadInputError, IncompleteError, Json
from evalkit.reports.blocks import Block, Heading, Note
from evalkit.runs.arms import Arm, new_arms, reopened_arms
from evalkit.runs.folder import Run
from evalkit.runs.runner import Ending, finish
from evalkit.runs.study import read_study

if TYPE_CHECKING:
    from evalkit.phoenix.links import Published


class Outcome(NamedTuple):
    runs: list[Run]
    ending: Ending
    published: list["Published"]
    incomplete: str | None
    """What is left to run or publish, with the command that does it."""


def conduct(args: argparse.Namespace, defaults: Json, command: list[str]) -> Outcome:
    """Runs what the flags ask for, and prints every turn's line under `--json`.

    `command` is what the user must repeat, beside `--resume`, to finish an incomplete run.
    """
    arms: list[Arm] = []
    try:
        with redirect_stdout(sys.stderr):  # users' tools and agents may print
            ending, published = asyncio.run(_conduct(args, defaults, arms))
    except KeyboardInterrupt:
        if not arms:
            raise
        raise IncompleteError(_resumable("interrupted", arms, command)) from None
    runs = [arm.run for arm in arms]
    for run in runs if args.json else ():
        for scored in run:
            args.stdout.json({**scored.line(), "run": run.info.name})
    incomplete = _resumable(ending.unfinished, arms, command) if ending.unfinished else ending.shortfall
    return Outcome(runs, ending, published, incomplete)


def saved_blocks(runs: list[Run]) -> list[Block]:
    folder = _folder_of(runs)
    quoted = shlex.quote(str(folder))
    advice = f"`evalkit inspect {quoted}` lists the failed cases, and `evalkit report {quoted}` draws them."
    return [Heading(f"Saved in {folder}"), Note(advice, "quiet")]


def _folder_of(runs: list[Run]) -> Path:
    return runs[0].path.parent if len(runs) > 1 else runs[0].path


async def _conduct(
    args: argparse.Namespace, defaults: Json, arms: list[Arm]
) -> tuple[Ending, list["Published"]]:
    """Adds to `arms` as soon as they exist, so that an interrupted caller knows where the turns are."""
    arms += await _arms(args, defaults)
    gc.freeze()  # no later collection, the one at exit included, walks the SDK's types again
    with closing(Display(arms)) as display:
        if arms[0].settings.phoenix:
            from evalkit.phoenix.following import finish_and_publish

            return await finish_and_publish(arms, display)
        return await finish(arms, display), []


async def _arms(args: argparse.Namespace, defaults: Json) -> list[Arm]:
    given = given_settings(args)
    if args.cases:
        if args.resume:
            raise BadInputError("a resumed run keeps its cases; leave out --case")
        if args.sample:
            raise BadInputError("give either --case or --sample")
        given["sample"] = "all"
    if args.resume:
        return reopened_arms(args.resume, given)
    if not args.study:
        if args.agent and not args.suite:
            raise BadInputError("--agent needs --suite, with your agent's tools; `evalkit init` makes one")
        return await new_arms(flagged_arms(args, defaults | given), args.out, only=args.cases)
    if args.variant or args.profile or args.tool_count:
        raise BadInputError("a study names its own arms; leave out --variant, --profile and --tool-count")
    wanted, criteria = read_study(args.study, defaults | given)
    return await new_arms(wanted, args.out, criteria.data(), args.cases)


def _resumable(cause: str, arms: list[Arm], command: list[str]) -> str:
    words = ["evalkit", *command, "--resume", str(_folder_of([arm.run for arm in arms]))]
    return f"{cause}. Finished turns are saved; `{shlex.join(words)}` does the rest"
