"""Scoring logs and stored runs, and reading results. `evalkit score` takes this path too.

Nothing here loads a model client unless the judge is asked for.
"""

import logging
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

from evalkit._util.text import count
from evalkit.records import BadInputError, IncompleteError, Json, Level, ScoredTurn
from evalkit.reports.terminal import print_results
from evalkit.reports.words import some
from evalkit.runs.folder import Run, check_free, find_runs, fresh_folder, holds_runs
from evalkit.runs.rescoring import Rescoring
from evalkit.runs.scoring import File, LogScorer, ScoringOptions, log_files
from evalkit.runs.settings import Settings, checked_settings

if TYPE_CHECKING:
    from evalkit.phoenix.links import Filter

MAX_WARNINGS = 10
_log = logging.getLogger(__name__)


def score(
    log: File | Run | Iterable[File] | Iterable[Json],
    *,
    tools: File | None = None,
    cases: File | None = None,
    policy: File | None = None,
    checks: File | None = None,
    language: str | None = None,
    scoring: Mapping[str, Level] | None = None,
    strict: bool | None = None,
    rubrics: Mapping[str, str] | None = None,
    judge: bool = False,
    judge_model: str | None = None,
    voter: Literal["evalkit", "phoenix"] | None = None,
    trust_judge: bool = False,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    out: File | None = None,
) -> Run:
    """Score recorded conversations, or score a stored run again. Only the judge sends anything anywhere.

    Args:
        log: Log or span files, or a folder of them; conversations in memory, each shaped like a line of a
            log; or one stored run.
        tools: The tools that the model saw, where the log does not say.
        cases: Labels, matched to conversations by id.
        policy: Rules by tool, or a `suite.yaml` that has them.
        checks: A Python file of your own checks and matchers.
        language: The language of the replies; by default `en`.
        scoring: `fail`, `doubt` or `off`, by the name of a check.
        strict: Make every doubt a failure. By default a stored run stays as it was, and a log is not strict.
        rubrics: Sentences that every turn of a log is held to, by name. They need the judge.
        judge: Also ask the judge. Naming a `judge_model` or a `voter` does that too.
        judge_model: By default the provider's model or, with no provider, the local judge.
        voter: Whose prompt the judge uses.
        trust_judge: Let the judge decide stages without taking its exam.
        max_tokens: Ask the judge about no more turns after this many tokens.
        max_cost: Ask the judge about no more turns after this many dollars.
        out: The run folder. By default a log gets a new one under `evalkit-runs`, and a stored run is
            changed in place.

    Raises:
        BadInputError: A file, a record or an option is wrong.
        IncompleteError: The judge left turns out. The run is stored, and scoring it again goes on.
    """
    given = {
        "scoring": dict(scoring or {}),
        "judge": bool(judge or judge_model or voter),
        "judge_model": judge_model,
        "voter": voter,
        "trust_judge": trust_judge,
        "max_tokens": max_tokens,
        "max_cost": max_cost,
    }
    settings = checked_settings({name: value for name, value in given.items() if value is not None})
    options = ScoringOptions(tools, cases, policy, checks, language, settings.scoring, strict, rubrics or {})
    observer = ScoringObserver()
    session = ScoringSession(options, settings, observer, Path(out) if out else None)

    if isinstance(log, Run):
        log = log.path
    items: Iterator[Any] = iter([log] if isinstance(log, Path | str | dict) else log)
    first = next(items, None)
    if first is None:
        raise BadInputError("there is nothing to score")
    if isinstance(first, Path | str):
        paths = [Path(path) for path in (first, *items)]
        if all(map(holds_runs, paths)) and len(find_runs(paths)) > 1:
            raise BadInputError(f"{first}: score one run at a time; `load_runs` lists them")
        [run] = session.score_paths(paths)
    else:
        [run] = session.score_rows(chain([first], items))

    for warning in observer.warnings[:MAX_WARNINGS]:
        warnings.warn(warning, stacklevel=2)
    if session.unjudged:
        raise IncompleteError(session.unjudged)
    return run


def load_runs(*folders: File) -> list[Run]:
    """The runs in these folders, oldest first within each; a folder of runs stands for all of them."""
    return find_runs(folders)


def show(*runs: Run, full: bool = True) -> None:
    """Print each run's summary, and how the later ones differ from the first.

    Args:
        runs: The runs, the baseline first.
        full: Print every table. Otherwise only the answer, as the commands do.
    """
    print_results(runs, full=full)


class ScoringObserver:
    """What a session tells its caller. This one keeps the warnings; the command's prints everything."""

    on_broken: Callable[[str], None] | None = None
    """Given each record that cannot be read. Without it, the first one raises."""
    reads_turns = False
    """Whether `turn` is worth reading a stored run for."""

    def __init__(self) -> None:
        self.warnings: list[str] = []

    @property
    def has_left(self) -> bool:
        """Whether nobody reads the turns any more."""
        return False

    def warn(self, text: str) -> None:
        self.warnings.append(text)

    def judging(self, text: str) -> None:
        """The judge's estimate, and the result of its exam."""
        _log.info(text)

    def turn(self, scored: ScoredTurn) -> None:
        """A turn with its final verdicts."""

    def done(self, title: str, run: Run | None, changed: int | None = None) -> None:
        """The end of one log or run. `changed` counts the turns of a stored run whose verdicts changed."""


class ScoringSession:
    """One command's or call's scoring: read, score, store, judge.

    Attributes:
        unjudged: Why the judge left turns out, if it did.
    """

    def __init__(
        self,
        options: ScoringOptions,
        settings: Settings,
        observer: ScoringObserver,
        out: Path | None = None,
        keep: bool = True,
    ) -> None:
        """`settings` are the judge's. With no `out`, a log is stored only if `keep` or the judge needs it."""
        if out:
            check_free(out)
        if options.rubrics and not settings.judge:
            raise BadInputError("a rubric needs --judge, which sends each turn to a model")
        self.unjudged: str | None = None
        self._options = options
        self._settings = settings
        self._observer = observer
        self._out = out
        self._keep = keep or settings.judge
        # A user's checks may change the working directory.
        self._directory = Path.cwd()

    def score_paths(self, paths: Sequence[Path]) -> list[Run]:
        """Run folders, or logs, of which several files are one. Returns the runs that it kept."""
        others = [path for path in paths if not holds_runs(path)]
        if not others:
            return self._score_runs(find_runs(paths))
        if len(others) < len(paths):
            raise BadInputError(f"{others[0]} is no run folder; score logs and runs in separate commands")
        files = log_files(paths)
        name = paths[0].absolute().name.partition(".")[0] or "log"
        scorer = self._log_scorer()
        return self._score_log(scorer, scorer.files(files), name, some([str(path) for path in paths], 3))

    def score_rows(self, rows: Iterable[Json]) -> list[Run]:
        scorer = self._log_scorer()
        return self._score_log(scorer, scorer.rows(rows), "log", "the conversations")

    def score_project(self, name: str, since: datetime | None, write: bool) -> list["Filter"]:
        """A Phoenix project's traces. With `write` the verdicts go on its spans, and links to them return."""
        from evalkit.phoenix import project
        from evalkit.phoenix.server import connect

        scorer = self._log_scorer()
        server = connect()
        turns = project_turns(scorer, name, since)
        period = f" since {since:%Y-%m-%d %H:%M %Z}" if since else ""
        title = f"the project {name}{period}, evalkit's own traces apart"
        if not write:
            self._score_log(scorer, turns, name, title)
            return []
        if self._out or self._keep:
            [run] = self._score_log(scorer, turns, name, title)
            return project.write_verdicts(server, name, run)
        with TemporaryDirectory() as scratch:
            run = Run.write(Path(scratch), scorer.info(name), [], self._observed(_not_empty(turns, title)))
            self._end_log(scorer, title, None)
            return project.write_verdicts(server, name, run)

    def _log_scorer(self) -> LogScorer:
        return LogScorer(self._options, self._observer.warn, self._observer.on_broken)

    def _score_log(self, scorer: LogScorer, turns: Iterator[ScoredTurn], name: str, title: str) -> list[Run]:
        turns = _not_empty(turns, title)
        if not (self._out or self._keep):
            for scored in turns:
                self._observer.turn(scored)
                if self._observer.has_left:
                    return []
            self._end_log(scorer, title, None)
            return []
        out = self._out or fresh_folder(name)
        if not self._settings.judge:  # the verdicts are final, so they are shown as they come
            turns = self._observed(turns)
        run = Run.write(self._directory / out, scorer.info(name), scorer.cases, turns, out)
        if self._settings.judge:
            with _discarded_if_refused([run]):
                self._judge([run])
            self._read_out(run)
        self._end_log(scorer, title, run)
        return [run]

    def _end_log(self, scorer: LogScorer, title: str, run: Run | None) -> None:
        self._observer.done(title, run)
        if unused := scorer.unused_cases:
            self._observer.warn(f"No conversation has the id of {count(len(unused), 'case')}: {some(unused)}")

    def _score_runs(self, stored: list[Run]) -> list[Run]:
        """Every run's options are checked before any is written."""
        if self._options.rubrics and (live := next((run for run in stored if run.info.suite_path), None)):
            raise BadInputError(f"{live.shown} is a run of a suite, so put the rubric in its suite.yaml")
        targets = self._targets(stored)
        options = self._options.absolute()
        rescorings = [Rescoring(run, options) for run in stored]
        for warning in dict.fromkeys(warning for each in rescorings for warning in each.warnings):
            self._observer.warn(warning)
        copies: list[Run] = []
        with _discarded_if_refused(copies):
            if targets:
                for rescoring, target in zip(rescorings, targets, strict=True):
                    copies.append(rescoring.copy_to(self._directory / target, target))
            runs = copies or [rescoring.in_place() for rescoring in rescorings]
            if self._settings.judge:
                self._judge(runs)
        for run, rescoring in zip(runs, rescorings, strict=True):
            self._read_out(run)
            self._observer.done(f"{run.info.suite}: {run.info.name}", run, rescoring.changed)
        return runs

    def _targets(self, stored: list[Run]) -> list[Path]:
        """Where the copies go; nowhere when the runs are scored in place."""
        if self._out is None:
            return []
        if len(stored) == 1:
            return [self._out]
        targets = [self._out / run.path.name for run in stored]
        for target in targets:
            if targets.count(target) > 1:
                raise BadInputError(f"two runs would both be copied to {target}; score them one at a time")
            check_free(target)
        return targets

    def _judge(self, runs: list[Run]) -> None:
        from evalkit._util.threads import wait_for
        from evalkit.runs.judging import judge_runs

        self.unjudged = wait_for(judge_runs(runs, self._settings, self._observer.judging))

    def _observed(self, turns: Iterable[ScoredTurn]) -> Iterator[ScoredTurn]:
        for scored in turns:
            self._observer.turn(scored)
            yield scored

    def _read_out(self, run: Run) -> None:
        if self._observer.reads_turns:
            for scored in run:
                self._observer.turn(scored)


def project_turns(scorer: LogScorer, name: str, since: datetime | None) -> Iterator[ScoredTurn]:
    """The scored turns of a Phoenix project, oldest first."""
    from evalkit.phoenix import project
    from evalkit.phoenix.server import connect

    traces = filter(_is_foreign, project.read_traces(connect(), name, since))
    return scorer.rows(({"spans": trace} for trace in traces), name)


@contextmanager
def _discarded_if_refused(new_runs: list[Run]) -> Iterator[None]:
    """A wrong option, key or model leaves no folder in the way of the corrected command. Votes are kept."""
    try:
        yield
    except BadInputError:
        if not any(run.has_votes for run in new_runs):
            for run in new_runs:
                run.discard()
            if len(new_runs) > 1:
                with suppress(OSError):
                    new_runs[0].path.parent.rmdir()
        raise


def _not_empty(turns: Iterator[ScoredTurn], title: str) -> Iterator[ScoredTurn]:
    first = list(islice(turns, 1))
    if not first:
        raise BadInputError(f"nothing to score: found no turn in {title}")
    return chain(first, turns)


def _is_foreign(trace: list[Json]) -> bool:
    """The traces of evalkit's own runs have verdicts already, reached with labels that they do not carry."""
    ours = {"metadata.run", "metadata.variant", "metadata.case"}
    return not any(span["attributes"].keys() >= ours for span in trace)
