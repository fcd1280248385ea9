"""Scoring logs and reading results from Python. Nothing here loads a model client."""

import warnings
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from evalkit.records import BadInputError, Json
from evalkit.reports.terminal import print_comparison, print_summary
from evalkit.runs.folder import Run, find_runs, fresh_folder
from evalkit.runs.scoring import File, Scorer, keep


def score(
    log: File | Iterable[File] | Iterable[Json],
    *,
    tools: File | None = None,
    cases: File | None = None,
    policy: File | None = None,
    checks: File | None = None,
    language: str = "en",
    out: File | None = None,
) -> Run:
    """Score log or span files, or conversations in memory, each shaped like a line of a log."""
    scorer = Scorer(tools=tools, cases=cases, policy=policy, checks=checks, language=language)
    for warning in scorer.warnings[:10]:
        warnings.warn(warning, stacklevel=2)
    items: Any = iter([log] if isinstance(log, Path | str | dict) else log)
    if (first := next(items, None)) is None:
        raise BadInputError("there is nothing to score")
    if isinstance(first, Path | str):
        name, turns = Path(first).name.partition(".")[0] or "log", scorer.log([first, *items])
    else:
        name, turns = "log", scorer.rows(chain([first], items))
    folder = Path(out) if out else fresh_folder(name)
    if not sum(1 for _ in keep(turns, folder, scorer.info(name), scorer.cases)):
        raise BadInputError(f"{name}: there is no turn to score")
    return Run(folder)


def load_runs(*folders: File) -> list[Run]:
    """The runs in these folders; a folder of runs stands for all of them."""
    return find_runs(folders)


def show(*runs: Run) -> None:
    """Print each run's summary, and how the later ones differ from the first."""
    for each in runs:
        print_summary(each)
    if len(runs) > 1:
        print_comparison(runs)
