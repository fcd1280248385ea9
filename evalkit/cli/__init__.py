"""The command line. Each command is a module with `add_arguments(parser)` and `run(args) -> exit status`.

A command writes data for other programs to `args.stdout`. Under `--json`, all else goes to standard error.
"""

import argparse
import gc
import importlib
import sys
from collections.abc import Sequence
from contextlib import nullcontext

from evalkit.cli.stdout import Stdout
from evalkit.records.errors import EvalkitError

COMMANDS = {
    "experiment": "run variants of an agent on a suite; score, judge and publish them",
    "test": "PASS or FAIL for each case, for CI",
    "score": "score recorded conversations, traces, a Phoenix project or a stored run",
    "compare": "say whether runs differ by more than noise",
    "calibrate": "choose the gate's threshold",
    "inspect": "show one turn, stage by stage",
    "report": "write an HTML or Markdown report of runs",
    "audit": "measure the judge against the label checks and people's annotations",
    "route": "measure a shortlist, with no chat model",
    "review": "find tools that read alike, are described vaguely or are never called",
    "init": "make a suite from a tool source",
    "draft": "turn a logged turn into a draft case",
    "publish": "send runs to Phoenix",
    "ui": "start, open or stop the embedded Phoenix",
}


def main(argv: Sequence[str] | None = None) -> int:
    gc.set_threshold(50_000)  # start-up makes many objects that all stay
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="evalkit", description="Find the stage at which a tool-calling agent fails."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if words[:1] == [name]:  # only the chosen command is imported, which keeps start-up short
            module = importlib.import_module(f"evalkit.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(_run=module.run, stdout=Stdout())
    args = parser.parse_args(words)
    try:
        with args.stdout.reserved() if getattr(args, "json", False) else nullcontext():
            return int(args._run(args))
    except EvalkitError as error:
        return _stop(str(error), error.status)
    except KeyboardInterrupt:
        return _stop("interrupted", 3)
    except OSError as error:
        return _stop(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)


def _stop(message: str, status: int) -> int:
    from evalkit.reports.blocks import printable
    from evalkit.reports.terminal import log

    log.out("evalkit:", "\n".join(map(printable, message.split("\n"))))
    return status
