"""Scoring recorded conversations and traces, as a stream."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from evalkit import logs, stages
from evalkit._util.hashing import digest
from evalkit.records import (
    BadInputError,
    Case,
    Json,
    Provenance,
    Rule,
    RunInfo,
    ScoredTurn,
    Setup,
    Tool,
    Turn,
)
from evalkit.runs.folder import Run, check_free
from evalkit.stages.heuristics import cues_for
from evalkit.stages.labels import label_problems
from evalkit.suites import load_cases, load_tools
from evalkit.suites.files import Plain, Report, read_file, settle, validate

File = Path | str

T = TypeVar("T")


class Scorer:
    """The tools, labels and policy to score by. A log's own win over these.

    A line that cannot be read is described to `on_broken` and passed over; with no `on_broken` it raises.
    """

    def __init__(
        self,
        *,
        tools: File | None = None,
        cases: File | None = None,
        policy: File | None = None,
        checks: File | None = None,
        language: str = "en",
        on_broken: Callable[[str], None] | None = None,
    ) -> None:
        self.warnings: list[str] = []
        named = {"cases": cases, "checks": checks}
        self._files = {part: str(Path(file).absolute()) for part, file in named.items() if file}
        self._scorer = stages.Scorer([checks] if checks else [])
        if cues_for(language) is None:
            self.warnings.append(
                f"there are no wording cues for the language {language!r}, so those checks skip"
            )
        known = load_tools(tools) if tools else None
        self._setup = Setup(
            tools=known, policy=_load_policy(Path(policy)) if policy else {}, language=language
        )
        self.cases = load_cases(cases, known, self.warnings, self._scorer) if cases else []
        self._by_id = {case.id: case for case in self.cases}
        self._unused = dict.fromkeys(self._by_id)
        self._on_broken = on_broken

    def log(self, paths: File | Iterable[File]) -> Iterator[ScoredTurn]:
        """The turns of log or span files."""
        return self._scored(
            logs.read_log(
                paths, self._setup, self._by_id, self._on_broken, partial(_read_inline_labels, self._scorer)
            )
        )

    def rows(self, rows: Iterable[Json], name: str = "log") -> Iterator[ScoredTurn]:
        """The turns of conversations, bodies or spans that are already in memory."""
        return self._scored(
            logs.read_rows(
                rows,
                name,
                self._setup,
                self._by_id,
                self._on_broken,
                partial(_read_inline_labels, self._scorer),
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
        return RunInfo(suite=name, variant=logs.LOG, name=name, provenance=provenance, settings=self._files)

    def _scored(self, turns: Iterable[tuple[Turn, Case | None]]) -> Iterator[ScoredTurn]:
        return _in_bursts(self._score(turn, case) for turn, case in _in_bursts(turns))

    def _score(self, turn: Turn, case: Case | None) -> ScoredTurn:
        self._unused.pop(turn.case_id, None)
        return ScoredTurn(turn=turn, case=case, checked=self._scorer.score(turn, case))


def _in_bursts(items: Iterable[T], size: int = 48) -> Iterator[T]:
    """The same items. Reading many, then scoring many, keeps each part's code in the processor's caches."""
    burst: list[T] = []
    try:
        for item in items:
            burst.append(item)
            if len(burst) == size:
                yield from burst
                burst = []
    except Exception:
        yield from burst  # what was read before a failure is not lost
        raise
    yield from burst


def keep(
    turns: Iterable[ScoredTurn], out: Path, info: RunInfo, cases: Iterable[Case]
) -> Iterator[ScoredTurn]:
    """The same turns, each written to a new run folder as it passes. With no turn, no folder is made."""
    check_free(out)
    run = None
    for scored in turns:
        run = run or Run.create(out, info, cases)
        run.append(scored)
        yield scored


def cases_hash(cases: list[Case]) -> str:
    return digest([case.data() for case in cases]) if cases else ""


def _load_policy(path: Path) -> dict[str, Rule]:
    """Rules by tool, alone in the file or under `policy`, as a suite has them."""
    report, policy = Report(), {}
    if node := read_file(path, report):
        is_suite = isinstance(node.value, dict) and node.value.keys() >= {"tools", "cases"}
        rules = node.at("policy") if is_suite or node.at("policy").value is not None else node
        if isinstance(rules.value, dict):
            policy = {str(name): validate(Rule, rules.at(name), report) or Rule() for name in rules.value}
        else:
            report.error(rules, "expected rules by tool, such as {refund: {roles: [manager]}}")
    report.finish()
    return policy


def _read_inline_labels(scorer: stages.Scorer, case: Case, setup: Setup) -> None:
    """As in a cases file, a label is read by its tool's schema, and a malformed matcher is refused."""
    for call in case.expected_calls or ():
        tool = setup.tools_by_name.get(call.name)
        if call.arguments and tool and not _is_plain_text(call.arguments, tool):
            call.arguments = settle(_unquoted(call.arguments), tool.parameters, label=True)
        if "$" in repr(call.arguments):
            for problem in label_problems(call, None, scorer.matchers):
                if problem.severity == "error":
                    raise BadInputError(f"case: {problem.message}")


def _is_plain_text(arguments: Json, tool: Tool) -> bool:
    """The usual label, text for text parameters, needs no reading."""
    schemas = tool.parameters.get("properties")
    return isinstance(schemas, dict) and all(
        isinstance(value, str)
        and isinstance(schemas.get(name), dict)
        and schemas[name].get("type") == "string"
        for name, value in arguments.items()
    )


def _unquoted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _unquoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_unquoted, value))
    return Plain(value) if type(value) in (int, float) else value
