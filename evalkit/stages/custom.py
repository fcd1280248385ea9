"""Users' own matchers and checks."""

import runpy
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from evalkit.records import STAGES, BadInputError, Stage, Verdict
from evalkit.stages.matchers import BUILT_IN, MATCHERS, Matcher
from evalkit.stages.trial import Trial

Check = Callable[[Trial], Verdict | None]


class OwnCheck(NamedTuple):
    stage: Stage
    run: Check
    from_file: bool = False


CHECKS: list[OwnCheck] = []


def matcher(function: Matcher) -> Matcher:
    """Make `function(value, operand) -> bool` usable in labels as `{$function: operand}`."""
    name = f"${function.__name__}"
    if name in BUILT_IN:
        raise BadInputError(f"{name} is a built-in matcher; give the function another name")
    MATCHERS[name] = function
    return function


def check(stage: Stage) -> Callable[[Check], Check]:
    """Add `function(trial) -> Verdict | None` to a stage, whose verdict is then the worst of its checks'."""
    if stage not in STAGES:
        raise BadInputError(f'write @check("STAGE"), where STAGE is one of {", ".join(STAGES)}')

    def register(function: Check) -> Check:
        CHECKS.append(OwnCheck(stage, function))
        return function

    return register


def load_checks(*paths: str | Path | None) -> None:
    """Run these Python files. Their checks replace those of files loaded before, so suites never mix."""
    kept = [own for own in CHECKS if not own.from_file]
    CHECKS.clear()
    try:
        for path in dict.fromkeys(Path(path).resolve() for path in paths if path):
            _run_file(path)
        kept += [own._replace(from_file=True) for own in CHECKS]
    finally:
        CHECKS[:] = kept


def _run_file(path: Path) -> None:
    if not path.is_file():
        raise BadInputError(f"{path}: no such file of checks")
    try:
        runpy.run_path(str(path), run_name="evalkit_checks")
    except (Exception, SystemExit) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        line = frames[-1].lineno if frames else getattr(error, "lineno", 1)
        raise BadInputError(f"{path}, line {line}: {type(error).__name__}: {error}") from error
