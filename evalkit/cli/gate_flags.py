"""The flags of `evalkit test` that decide whether it passes."""

import argparse
import difflib
from pathlib import Path

from evalkit.analysis.gate import check_gate
from evalkit.records import STAGES, BadInputError
from evalkit.reports.gate import case_checks, gate_blocks, gate_checks
from evalkit.reports.junit import junit_xml
from evalkit.reports.summary import run_title
from evalkit.reports.terminal import show
from evalkit.runs.folder import Run, find_runs


def add_gate_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "gate", "Any failed case fails the test, unless one of the first two is given."
    )
    group.add_argument(
        "--fail-under",
        action="append",
        default=[],
        metavar="[STAGE=]RATE",
        help="the lowest pass rate allowed, for whole turns (0.9) or a stage (selection=95%%); repeatable",
    )
    group.add_argument("--baseline", metavar="RUN", help="fail on a regression from this run beyond noise")
    group.add_argument("--junit", type=Path, metavar="FILE", help="write the results as JUnit XML")


def check_gate_flags(args: argparse.Namespace) -> None:
    """Refuse a mistaken flag before any model request is paid for."""
    _floors(args.fail_under)
    for run in find_runs([args.baseline] if args.baseline else []):
        if not any(scored.scores.outcome in ("pass", "fail") for scored in run):
            raise BadInputError(f"--baseline {run.path}: this run has no judged turn to compare with")
    if args.junit:
        args.junit.parent.mkdir(parents=True, exist_ok=True)
        args.junit.write_bytes(b"")  # proves that it can be written, and leaves no earlier pass to be read


def given_gate_flags(args: argparse.Namespace) -> list[str]:
    """As they would be typed again. A run does not store them, so a resumed test needs them."""
    flags = [("--fail-under", floor) for floor in args.fail_under]
    flags += [("--baseline", args.baseline), ("--junit", args.junit)]
    return [str(word) for flag, value in flags if value for word in (flag, value)]


def gate_status(runs: list[Run], args: argparse.Namespace) -> int:
    """Print each case and the verdict, write the JUnit file, and return the exit status."""
    statuses, suites, blocks = [], {}, []
    for run in runs:
        gate = check_gate(run, _floors(args.fail_under), _baseline(args.baseline, run))
        cases = case_checks(run)
        blocks += list(gate_blocks(gate, cases, run_title(run.info)))
        suites[f"{run.info.suite}.{run.info.name}"] = cases + gate_checks(gate)
        statuses.append(gate.status)
    if args.junit:
        args.junit.write_bytes(junit_xml(suites))
    show(blocks)
    return min((status for status in statuses if status), default=0)


def _floors(flags: list[str]) -> dict[str, float]:
    floors = {}
    for item in (item for flag in flags for item in flag.split(",")):
        stage, _, rate = (part.strip().lower() for part in item.rpartition("="))
        names = ("passed", *STAGES)
        if stage and stage not in names:
            nearest = difflib.get_close_matches(stage, names, n=1, cutoff=0)[0]
            raise BadInputError(f"--fail-under {item}: no stage is called {stage}; did you mean {nearest}?")
        try:
            number = float(rate.removesuffix("%"))
        except ValueError:
            number = -1
        if not 0 <= number <= (100 if rate.endswith("%") else 1):
            raise BadInputError(f"--fail-under {item}: give a rate such as 0.9 or 90%, or STAGE=RATE")
        floors[stage or "passed"] = number / 100 if rate.endswith("%") else number
    return floors


def _baseline(path: str | None, run: Run) -> Run | None:
    """In a folder of several runs, the one with this run's name."""
    if path is None:
        return None
    runs = find_runs([path])
    named = runs if len(runs) == 1 else [other for other in runs if other.info.name == run.info.name]
    if len(named) != 1:
        raise BadInputError(
            f"--baseline {path} holds several runs, but not one {run.info.name}; name its folder"
        )
    return named[0]
