"""The scorer: runs a set of checks over a turn, and weighs their findings by level."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from inspect import isawaitable
from pathlib import Path
from types import GeneratorType, MappingProxyType
from typing import TYPE_CHECKING, Any, Self

from evalkit._util.hashing import digest
from evalkit._util.text import hint, one_line
from evalkit.records import (
    STAGES,
    BadInputError,
    Case,
    Finding,
    Level,
    Scores,
    ScoringRules,
    Stage,
    Turn,
    Verdict,
)
from evalkit.stages import admission, arguments, discovery, execution, grounding, selection
from evalkit.stages.checks import Check, CheckFile, load_check_file, read_check_file
from evalkit.stages.context import CheckContext, context_for
from evalkit.stages.matchers import Matchers
from evalkit.stages.signals import signals

if TYPE_CHECKING:
    from evalkit._util.threads import BackgroundLoop

_MODULES = dict(zip(STAGES, (discovery, selection, arguments, admission, execution, grounding), strict=True))
"""Each has its `CHECKS`, and `verdict`: what the stage is when they find nothing."""
BUILT_IN: list[Check] = [check for module in _MODULES.values() for check in module.CHECKS]
LEVELS: tuple[Level, ...] = ("off", "doubt", "fail")
"""From the most lenient."""
_SEVERAL = (GeneratorType, list, tuple)
_WORSE = ("skip", "pass", "fail", "error")


class Scorer:
    """The built-in checks and a user's own, each at its level. A suite owns one; nothing is global."""

    def __init__(
        self,
        files: Iterable[Path | str | CheckFile] = (),
        levels: Mapping[str, Level] | None = None,
        strict: bool = False,
    ) -> None:
        """
        Args:
            files: Python files of the user's own checks and matchers.
            levels: `fail`, `doubt` or `off` by the name of a check, or of a reason that a user's check gives.
            strict: Every doubt is a failure.

        Raises:
            BadInputError: A file cannot be run, or a level names no check.
        """
        self._files: dict[Path, CheckFile] = {}
        for file in files:
            if isinstance(file, CheckFile):
                self._files[file.path] = file
            elif Path(file).resolve() not in self._files:
                self._files[Path(file).resolve()] = load_check_file(file)
        self._levels = dict(levels or {})
        self._strict = strict
        self._own = [check for file in self._files.values() for check in file.checks]
        self.matchers = Matchers(*(file.matchers for file in self._files.values()))
        for name, level in self._levels.items():
            if level not in LEVELS:
                raise BadInputError(f"{name}: a level is fail, doubt or off, not {level!r}")
            if problem := self.unknown_check(name):
                raise BadInputError(problem)

    def adjusted(
        self,
        files: Iterable[Path | str] = (),
        levels: Mapping[str, Level] | None = None,
        strict: bool = False,
    ) -> Self:
        """This scorer with a command's options on top: more files, other levels, or `--strict`."""
        all_files = [*self._files.values(), *files]
        return type(self)(all_files, {**self._levels, **(levels or {})}, self._strict or strict)

    @classmethod
    def in_common(cls, runs: Sequence[ScoringRules]) -> "Scorer":
        """What differently scored runs share: each check at the most lenient of its levels.

        A user's checks count when every run had the same file, and it is still as it was. A changed file is
        not run. Matchers come from any run's file, since labels cannot be read without them.
        """
        files = [load_check_file(path) for path in _unchanged_files(runs)]
        for file in files:
            if not all(file.hash in rules.files.values() for rules in runs):
                file.checks = []
        return _MostLenient(files, runs)

    @property
    def runs_user_code(self) -> bool:
        """Whether `score` may be slow or may block, so that it belongs off an event loop."""
        return bool(self._files)

    @cached_property
    def rules(self) -> ScoringRules:
        """What a run stores about its scorer."""
        files = {str(path): file.hash for path, file in self._files.items()}
        checks = [
            (check.name, check.kind, check.version, self._level(check, check.name)) for check in BUILT_IN
        ]
        own = [sorted(files.values()), self._levels, self._strict] if files else []
        return ScoringRules(
            fingerprint=digest([checks, own]), levels=self._levels, strict=self._strict, files=files
        )

    def unknown_check(self, name: str) -> str | None:
        """The message for a name that no check has; None for a good one."""
        names = dict.fromkeys(check.name for check in (*BUILT_IN, *self._own))
        # A user's check chooses its reason codes as it runs, so all we can ask is that its file has the word.
        if name in names or any(
            f'"{name}"' in it.text or f"'{name}'" in it.text for it in self._files.values()
        ):
            return None
        return f"no check is named {name!r}{hint(name, names)}"

    def score(self, turn: Turn, case: Case | None = None) -> Scores:
        """The verdict of every stage on a turn. Without a case, only the checks that need no label apply."""
        if turn.ending == "error":
            cause = one_line(turn.cause, 400) or "The turn could not be run."
            verdict = Verdict(verdict="error", reason="turn_error", explanation=cause)
            return Scores(stages=dict.fromkeys(STAGES, verdict))
        verdicts: dict[Stage, Verdict] = {}
        context = context_for(turn, case, self.matchers, MappingProxyType(verdicts))
        for stage in STAGES:
            verdicts[stage] = self._verdict(stage, context)
        return Scores(stages=verdicts, first_tool=selection.first_tool(context), signals=signals(context))

    def _verdict(self, stage: Stage, context: CheckContext) -> Verdict:
        ignored = context.case.ignore
        findings: list[Finding] = []
        try:
            verdict: Verdict = _MODULES[stage].verdict(context)
        except Exception as error:  # a user's matcher may raise
            verdict = _crash(stage, error)
        for check in self._checks[stage]:
            if check.name in ignored:
                continue
            try:
                result = check.run(context)
                if result is None:
                    continue
                for item in _as_items(result):
                    if isinstance(item, Finding):
                        findings += self._weighed(item, check, ignored)
                    else:
                        verdict = _worse(verdict, item)
            except (Exception, SystemExit) as error:
                verdict = _worse(verdict, _crash(check.name, error))
        return verdict.with_findings(findings) if findings else verdict

    @cached_property
    def _checks(self) -> dict[Stage, list[Check]]:
        """By stage, the checks that are not switched off."""
        by_stage: dict[Stage, list[Check]] = {stage: [] for stage in STAGES}
        for check in (*BUILT_IN, *self._own):
            if self._level(check, check.name) != "off":
                by_stage[check.stage].append(check)
        return by_stage

    def _level(self, check: Check, reason: str) -> Level:
        return _level_under(self._levels, self._strict, check, reason)

    def _weighed(self, finding: Finding, check: Check, ignored: list[str]) -> list[Finding]:
        """The finding under its reason and level, or nothing when it is switched off."""
        reason = finding.reason or check.name
        level = self._level(check, reason)
        if level == "off" or reason in ignored:
            return []
        is_guess = level == "doubt" or (check.kind == "heuristic" and check.level == "fail")
        return [finding.but(reason=reason, level=level, by=check.kind, clearable=is_guess)]


class _MostLenient(Scorer):
    def __init__(self, files: list[CheckFile], runs: Sequence[ScoringRules]) -> None:
        self._runs = runs
        super().__init__(files)

    def _level(self, check: Check, reason: str) -> Level:
        levels = (_level_under(rules.levels, rules.strict, check, reason) for rules in self._runs)
        return min(levels, key=LEVELS.index)


def _level_under(levels: Mapping[str, Level], strict: bool, check: Check, reason: str) -> Level:
    level = levels.get(reason) or levels.get(check.name) or check.level
    return "fail" if strict and level == "doubt" else level


def _unchanged_files(runs: Sequence[ScoringRules]) -> list[str]:
    """The runs' files that are still as they were; of identical ones, the first."""
    by_hash: dict[str, str] = {}
    for rules in runs:
        for path, stored_hash in rules.files.items():
            if Path(path).is_file() and read_check_file(path).hash == stored_hash:
                by_hash.setdefault(stored_hash, path)
    return list(by_hash.values())


def _as_items(result: Any) -> Iterable[Any]:
    """What a check returned, as a sequence of findings and verdicts."""
    if isinstance(result, _SEVERAL):
        return result
    if isawaitable(result):
        result = _async_checks().wait_for(result)
        return [] if result is None else _as_items(result)
    return [result]


@cache
def _async_checks() -> "BackgroundLoop":
    """One loop for all async checks, since a client that a check keeps is bound to the loop that used it."""
    from evalkit._util.threads import BackgroundLoop  # asyncio is slow to import

    return BackgroundLoop()


def _worse(verdict: Verdict, other: object) -> Verdict:
    if not isinstance(other, Verdict):
        raise TypeError("a check returns failed(...), passed(), skipped() or None")
    if verdict.reason and other.verdict == "pass":  # a label stays unchecked, whatever else passes
        return verdict
    return max(verdict, other, key=lambda one: _WORSE.index(one.verdict))


def _crash(name: str, error: BaseException) -> Verdict:
    explanation = one_line(f"The {name} check raised {type(error).__name__}: {error}", 400)
    return Verdict(verdict="error", reason="check_crashed", explanation=explanation)


score = Scorer().score
"""Score a turn with the built-in checks at their default levels."""
