"""What `score` and `draft` share: the flags that say how to score, and finding what to read."""

import argparse
import errno
import os
import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from pathlib import Path

from evalkit.records import BadInputError
from evalkit.reports.blocks import Note
from evalkit.reports.terminal import log, show
from evalkit.runs.scoring import Scorer

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LOG_NAME = re.compile(r"[^.].*\.((nd)?jsonl?(\.gz)?|parquet)", re.IGNORECASE)


def add_scoring_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--tools", metavar="FILE", help="the tools that the model saw, where the log does not say")
    add("--cases", metavar="FILE", help="labels, matched to conversations by id")
    add("--policy", metavar="FILE", help="rules by tool, or a suite.yaml that has them")
    add("--checks", metavar="FILE", help="a Python file of your own matchers and checks")
    add("--language", metavar="CODE", help="the language of the replies (default: en)")


def scorer(args: argparse.Namespace, on_broken: Callable[[str], None]) -> Scorer:
    files = {name: getattr(args, name) for name in ("tools", "cases", "policy", "checks")}
    made = Scorer(**files, language=args.language or "en", on_broken=on_broken)
    warn(made.warnings)
    return made


def warn(warnings: Iterable[str]) -> None:
    show((Note(text, "warn") for text in warnings), log)


def holds_runs(path: Path) -> bool:
    return (path / "run.json").exists() or any(path.glob("*/run.json"))


def log_files(paths: Iterable[Path]) -> list[Path]:
    """Each file once, a folder standing for the logs in it. A missing one stops the command at once."""
    files = []
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
        if not path.is_dir():
            files.append(path)
        elif found := sorted(file for file in path.iterdir() if _LOG_NAME.fullmatch(file.name)):
            files += found
        else:
            raise BadInputError(f"{path}: this folder holds no run and no .json, .jsonl or .parquet file")
    return list({file.resolve(): file for file in files}.values())


def moment(text: str) -> datetime:
    """A time that long ago, or a date and time (local, unless it names its zone)."""
    try:
        if found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[found[2]]: float(found[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 90m, 24h, 7d or 2027-01-31T09:00") from None
