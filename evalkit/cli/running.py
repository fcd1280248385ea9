"""From flags to finished run folders: the part that `experiment` and `test` share."""

import argparse
import asyncio
import gc
import json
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
    from evalkit.phoenix import Published


class Outcome(NamedTuple):
    runs: list[Run]
    ending: Ending
    published: list["Published"]

    def raise_if_incomplete(self) -> None:
        if self.ending.unfinished:
            raise _resumable(self.ending.unfinished, self.runs)
        if self.ending.unpublished:
            raise IncompleteError(self.ending.unpublished)


def conduct(args: argparse.Namespace, defaults: Json) -> Outcome:
    """Runs what the flags ask for, and prints every turn's line under `--json`."""
    arms: list[Arm] = []
    try:
        with redirect_stdout(sys.stderr):  # users' tools and agents may print
            outcome = asyncio.run(_conduct(args, defaults, arms))
    except KeyboardInterrupt:
        if not arms:
            raise
        raise _resumable("interrupted", [arm.run for arm in arms]) from None
    for run in outcome.runs if args.json else ():
        for scored in run:
            print(json.dumps({**scored.line(), "run": run.info.name}))
    return outcome


def saved_blocks(runs: list[Run]) -> list[Block]:
    folder = folder_of(runs)
    quoted = shlex.quote(str(folder))
    advice = f"`evalkit inspect {quoted}` lists the failed cases, and `evalkit report {quoted}` draws them."
    return [Heading(f"Saved in {folder}"), Note(advice, "quiet")]


def folder_of(runs: list[Run]) -> Path:
    return runs[0].path.parent if len(runs) > 1 else runs[0].path


async def _conduct(args: argparse.Namespace, defaults: Json, arms: list[Arm]) -> Outcome:
    arms += await _arms(args, defaults)
    gc.freeze()  # no later collection, the one at exit included, walks the SDK's types again
    with closing(Display(arms)) as display:
        if arms[0].settings.phoenix:
            from evalkit.phoenix.following import finish_and_publish

            ending, published = await finish_and_publish(arms, display)
        else:
            ending, published = await finish(arms, display), []
    return Outcome([arm.run for arm in arms], ending, published)


async def _arms(args: argparse.Namespace, defaults: Json) -> list[Arm]:
    given = given_settings(args)
    if args.resume:
        return reopened_arms(args.resume, given)
    if not args.study:
        if args.agent and not args.suite:
            raise BadInputError("--agent needs --suite, with your agent's tools; `evalkit init` makes one")
        return await new_arms(flagged_arms(args, defaults | given), args.out)
    if args.variant or args.profile or args.tool_count:
        raise BadInputError("a study names its own arms; leave out --variant, --profile and --tool-count")
    wanted, criteria = read_study(args.study, defaults | given)
    return await new_arms(wanted, args.out, criteria.data())


def _resumable(cause: str, runs: list[Run]) -> IncompleteError:
    command = f"evalkit experiment --resume {shlex.quote(str(folder_of(runs)))}"
    return IncompleteError(f"{cause}. Finished turns are saved; `{command}` does the rest")
