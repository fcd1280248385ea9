"""Scoring recorded conversations and traces, as a stream."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Self

from evalkit import logs
from evalkit._util.hashing import digest
from evalkit._util.secrets import Redactor
from evalkit.records import (
    BadInputError,
    Case,
    Exchange,
    History,
    Json,
    Level,
    Provenance,
    RunInfo,
    ScoredTurn,
    Setup,
    Turn,
)
from evalkit.stages import Scorer
from evalkit.stages.heuristics import cues_for
from evalkit.suites import load_cases, load_policy, load_tools, read_inline_labels
from evalkit.suites.conversations import case_for_turn

File = Path | str
Report = Callable[[str], None]
_LOG_NAME = re.compile(r"[^.].*\.((nd)?jsonl?(\.gz)?|parquet)", re.IGNORECASE)


@dataclass(frozen=True)
class ScoringOptions:
    """What to score by. `evalkit.score` describes each; None leaves a stored run's own in force."""

    tools: File | None = None
    cases: File | None = None
    policy: File | None = None
    checks: File | None = None
    language: str | None = None
    scoring: Mapping[str, Level] = field(default_factory=dict)
    strict: bool | None = None
    rubrics: Mapping[str, str] = field(default_factory=dict)

    def absolute(self) -> Self:
        """The same options, safe from a user's code that changes the working directory."""
        files = {name: getattr(self, name) for name in ("tools", "cases", "policy", "checks")}
        changes: Json = {name: Path(file).absolute() for name, file in files.items() if file}
        return replace(self, **changes)


class LogScorer:
    """Reads logs and scores their turns. A log's own tools, labels and policy win over the options'.

    `warn` is told of what is scored in part, such as content that is not understood.
    A record that cannot be read is described to `on_broken` and passed over; with no `on_broken` it raises.
    """

    def __init__(self, options: ScoringOptions, warn: Report, on_broken: Report | None = None) -> None:
        self._warn = warn
        self._on_broken = on_broken
        self._directory = Path.cwd()
        self._rubrics = options.rubrics
        self._cases_file = options.absolute().cases
        tools = load_tools(options.tools) if options.tools else None
        policy = load_policy(self._find(options.policy)) if options.policy else {}
        self._setup = Setup(tools=tools, policy=policy, language=options.language or "en")
        if cues_for(self._setup.language) is None:
            warn(f"there are no wording cues for the language {self._setup.language!r}, so those checks skip")
        checks = [self._find(options.checks)] if options.checks else []
        self._scorer = Scorer(checks, options.scoring, bool(options.strict))
        self.cases: list[Case] = []
        if options.cases:
            warnings: list[str] = []
            self.cases = load_cases(self._find(options.cases), tools, warnings, self._scorer)
            for warning in warnings:
                warn(warning)
        self._by_id = {case.id: case for case in self.cases}
        self._unused = dict.fromkeys(self._by_id)
        self._read_labels = partial(read_inline_labels, scorer=self._scorer)

    def files(self, paths: Iterable[File]) -> Iterator[ScoredTurn]:
        """The turns of log or span files."""
        return self._scored(
            logs.read_log(
                map(self._find, paths),
                self._setup,
                self._by_id,
                self._on_broken,
                self._read_labels,
                self._warn,
            )
        )

    def rows(self, rows: Iterable[Json], name: str = "log") -> Iterator[ScoredTurn]:
        """The turns of conversations, bodies or spans that are already in memory."""
        return self._scored(
            logs.read_rows(
                rows, name, self._setup, self._by_id, self._on_broken, self._read_labels, self._warn
            )
        )

    @property
    def unused_cases(self) -> list[str]:
        """The cases that no turn so far was scored by."""
        return list(self._unused)

    def info(self, name: str) -> RunInfo:
        """What a run folder records about this scoring."""
        from importlib.metadata import version  # slow to import

        setup = self._setup.data()
        provenance = Provenance(
            evalkit=version("evalkit"),
            cases_hash=cases_hash(self.cases),
            schema_hash=digest(setup["tools"]) if "tools" in setup else "",
            policy_hash=digest(setup["policy"]) if "policy" in setup else "",
        )
        settings: Json = {"cases": str(self._cases_file)} if self._cases_file else {}
        if self._rubrics:
            settings["rubrics"] = dict(self._rubrics)
        return RunInfo(
            suite=name,
            variant=logs.LOG,
            name=name,
            provenance=provenance,
            scoring=self._scorer.rules,
            settings=settings,
        )

    def _find(self, file: File) -> Path:
        """The path as it was typed, unless the user's tools or checks have changed the working directory."""
        return Path(file) if Path.cwd() == self._directory else self._directory / file

    def _scored(self, turns: Iterable[tuple[Turn, Case | None]]) -> Iterator[ScoredTurn]:
        redactor = Redactor()
        for turn, labels in turns:
            self._unused.pop(turn.case_id, None)
            case = with_rubrics(case_for_turn(labels, turn) if labels else None, turn, self._rubrics)
            scored = ScoredTurn(turn=turn, case=case, checked=self._scorer.score(turn, case))
            yield redacted(scored, redactor)


def with_rubrics(case: Case | None, turn: Turn, rubrics: Mapping[str, str]) -> Case | None:
    """The turn's case, with a command's rubrics over its own. A turn with no case gets one for them."""
    if not rubrics:
        return case
    case = case or Case(id=turn.case_id)
    return case.but(rubrics={**case.rubrics, **rubrics})


def log_files(paths: Iterable[Path]) -> list[Path]:
    """Each file once, a folder standing for the logs in it. A missing one stops the command at once."""
    files = []
    for path in paths:
        if not path.exists():
            raise BadInputError(f"{path}: No such file or directory")
        if not path.is_dir():
            files.append(path)
            continue
        found = sorted(file for file in path.iterdir() if _LOG_NAME.fullmatch(file.name))
        if not found:
            raise BadInputError(f"{path}: this folder holds no run and no .json, .jsonl or .parquet file")
        files += found
    return list({file.resolve(): file for file in files}.values())


def cases_hash(cases: list[Case]) -> str:
    return digest([case.data() for case in cases]) if cases else ""


def redacted(scored: ScoredTurn, redactor: Redactor) -> ScoredTurn:
    """The turn without any known secret, at a cost that does not grow with its history."""
    history = scored.turn.history
    clean_history = history.indexed(_RedactedHistory).of(history, redactor) if history else history
    if clean_history is history and not _may_hold_secret(scored, redactor):
        return scored
    clean = redactor.data(scored.but(turn=scored.turn.but(history=History())))
    return clean.but(turn=clean.turn.but(history=clean_history))


def _may_hold_secret(scored: ScoredTurn, redactor: Redactor) -> bool:
    """One search of the turn as JSON takes a tenth of the time of a walk over its fields."""
    try:
        text = scored.model_dump_json(exclude={"turn": {"history"}})
    except ValueError:  # half a surrogate pair
        return True
    return redactor.text(text) is not text


class _RedactedHistory:
    """A conversation's exchanges, each redacted once for all its turns."""

    def __init__(self) -> None:
        self._waiting: list[Exchange] = []
        self._clean = History()
        self._differs = False

    def add(self, position: int, exchange: Exchange) -> None:
        self._waiting.append(exchange)

    def of(self, history: History, redactor: Redactor) -> History:
        for exchange in self._waiting:
            clean = redactor.data(exchange)
            self._differs = self._differs or clean is not exchange
            self._clean = self._clean.then(clean)
        self._waiting.clear()
        return self._clean.first(len(history)) if self._differs else history
