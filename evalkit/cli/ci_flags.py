"""The flags of `evalkit test` that decide whether it passes, and where its results go."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evalkit._util.secrets import redact
from evalkit._util.text import nearest
from evalkit.analysis.ci import baseline_problem, decide
from evalkit.records import STAGES, BadInputError, EvalkitError, IncompleteError
from evalkit.reports.blocks import Block
from evalkit.reports.ci import TestResult, case_results, ci_blocks, condition_results, junit_xml
from evalkit.reports.files import write_whole
from evalkit.reports.terminal import show
from evalkit.runs.folder import Run, find_runs


def add_ci_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group(
        "passing", "Any failed case fails the test, unless one of the first two is given."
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


class CiFlags:
    """Make it before any of the user's code runs, since that may change the working directory.

    Attributes:
        resume_flags: As they would be typed again. A run does not store them, so a resumed test needs them.
    """

    def __init__(self, args: argparse.Namespace) -> None:
        """Refuses a mistaken flag before any model request is paid for."""
        self._junit: Path | None = args.junit and args.junit.absolute()
        # This proves that the file can be written, and leaves no earlier pass to be read, even after a kill.
        self._write_error("the test did not finish")
        self._baseline_name: str | None = args.baseline
        with self.recording_errors():
            self._floors = _floors(args.fail_under)
            self._baselines = _find_baselines(args.baseline)
        self.resume_flags = [word for floor in args.fail_under for word in ("--fail-under", floor)]
        for flag, value in (("--baseline", args.baseline), ("--junit", args.junit)):
            if value:
                self.resume_flags += [flag, str(value)]

    def check_baseline(self, run: Run) -> None:
        """Refuse a baseline that cannot stand for this run's cases. Call it before the first turn."""
        baseline = self._baseline(run)
        if baseline is None:
            return
        if baseline.path.resolve() == run.path.resolve():
            raise BadInputError(f"--baseline {baseline.shown}: a run cannot be its own baseline")
        if problem := baseline_problem(baseline, run):
            raise BadInputError(f"--baseline {baseline.shown}: {problem}")

    def report(self, runs: list[Run], unfinished: str | None = None) -> int:
        """Print each case and the decision, write the JUnit file, and return the exit status.

        `unfinished` says what the command left undone, such as a vote of the judge's.
        """
        statuses = []
        suites = {}
        blocks: list[Block] = []
        for run in runs:
            self.check_baseline(run)  # another command may have changed it during the run
            decision = decide(run, self._floors, self._baseline(run), unfinished)
            cases = case_results(run)
            blocks += ci_blocks(decision, cases)
            suites[f"{run.info.suite}.{run.info.name}"] = cases + condition_results(decision)
            statuses.append(decision.status)
        if self._junit:
            write_whole(self._junit, junit_xml(suites))
        show(blocks)
        return min(filter(None, statuses), default=0)

    @contextmanager
    def recording_errors(self) -> Iterator[None]:
        """An error that ends the command is put in the JUnit file, where a CI service shows it."""
        try:
            yield
        except EvalkitError as error:
            self._write_error(redact(str(error)))
            raise

    def _write_error(self, cause: str) -> None:
        if self._junit:
            write_whole(self._junit, junit_xml({"evalkit": [TestResult("evalkit test", ["error"], [cause])]}))

    def _baseline(self, run: Run) -> Run | None:
        """In a folder of several runs, the one with this run's name."""
        if len(self._baselines) < 2:
            return next(iter(self._baselines), None)
        named = [other for other in self._baselines if other.info.name == run.info.name]
        if len(named) != 1:
            raise BadInputError(
                f"--baseline {self._baseline_name} holds several runs, but not one {run.info.name}; "
                "name its folder"
            )
        return named[0]


def _find_baselines(path: str | None) -> list[Run]:
    if path is None:
        return []
    if not path:  # as an unset variable gives
        raise BadInputError("--baseline is empty; name a run folder")
    try:
        return find_runs([path])
    except IncompleteError as error:  # resuming the test would not mend it
        raise BadInputError(f"--baseline {error}") from None


def _floors(flags: list[str]) -> dict[str, float]:
    names = ("passed", *STAGES)
    floors = {}
    for item in (item for flag in flags for item in flag.split(",")):
        stage, _, rate = (part.strip().lower() for part in item.rpartition("="))
        if stage and stage not in names:
            raise BadInputError(
                f"--fail-under {item}: no stage is called {stage}; did you mean {nearest(stage, names, 0)}?"
            )
        try:
            share = float(rate.removesuffix("%")) / (100 if rate.endswith("%") else 1)
        except ValueError:
            share = -1
        if not 0 <= share <= 1:
            raise BadInputError(f"--fail-under {item}: give a rate such as 0.9 or 90%, or STAGE=RATE")
        floors[stage or "passed"] = share
    return floors
