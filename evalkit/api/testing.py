"""Each case of a suite as a pytest test."""

import shlex
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from evalkit.api.running import (
    Agent,
    SuiteName,
    case_filter,
    execute_for_python,
    lists_options,
    new_arms,
    read_suite,
)
from evalkit.records import UNCHECKED_LABEL, EvalkitError, Json, ScoredTurn
from evalkit.reports.blocks import printable
from evalkit.reports.ci import unjudged_rubrics
from evalkit.runs.arms import CaseFilter
from evalkit.runs.folder import Run
from evalkit.runs.settings import VariantName, checked_settings
from evalkit.suites import Suite


@dataclass
class _CaseResult:
    run: Run | None
    trouble: str
    """Why some of its turns may be missing."""
    turns: list[ScoredTurn] = field(default_factory=list)


@lists_options
def case_tests(
    suite: SuiteName,
    agent: Agent = None,
    *,
    variant: VariantName = "as-shipped",
    tags: Collection[str] = (),
    **options: Any,
) -> Callable[..., None]:
    """A test function with a parameter for each case. Assign it to a name that starts with `test_`.

    The cases that pytest selected run together, when the first of them is reached. A case fails when a stage
    fails or errs, when it breaks a rubric, or when one of its labels could not be checked. A case with
    `xfail` that fails is an expected failure. A `critical` case also fails when a rubric was not judged.

    Args:
        suite: A suite's folder, a bundled suite's name, or a loaded `Suite`.
        agent: A function, or a command as `--agent` takes it. By default the suite's, or else the built-in.
        variant: `as-shipped`, `always-enforced`, `gated` or `narrowed`.
        tags: Make tests only of the cases that have one of these.
        options: Those listed below. Here `repetitions` is 1 and `judge_turns` is `doubted` unless given.
    """
    agent_spec: Any = checked_settings({"agent": agent}).agent  # found from here, wherever the tests run
    loaded = suite if isinstance(suite, Suite) else read_suite(str(suite), options.get("profile"), agent_spec)
    source = suite if isinstance(suite, Suite) else loaded.path
    sample = options.get("sample")
    cases = loaded.sample(sample) if isinstance(sample, int) else loaded.cases
    if tags:
        tagged = {case.id for case in case_filter((), tags).select(loaded)}
        cases = [case for case in cases if case.id in tagged]
    xfails = {case.id: case.xfail for case in cases}
    critical = {case.id for case in cases if case.critical}
    settings: Json = {"repetitions": 1, "judge_turns": "doubted", **options, "sample": "all"}
    results: dict[str, _CaseResult] = {}

    def run_cases(case_ids: list[str], out: Path) -> None:
        try:
            execution = execute_for_python(
                partial(new_arms, source, agent_spec, [variant], out, settings, CaseFilter(case_ids))
            )
        except EvalkitError as error:
            results.update({case_id: _CaseResult(None, str(error)) for case_id in case_ids})
            return
        [run] = execution.runs
        trouble = execution.problem(lambda _: "running the tests again") or ""
        results.update({case_id: _CaseResult(run, trouble) for case_id in case_ids})
        for scored in run:
            results[scored.turn.case_id].turns.append(scored)

    @pytest.mark.parametrize("case_id", [case.id for case in cases])
    def test_case(case_id: str, request: pytest.FixtureRequest, tmp_path: Path) -> None:
        if case_id not in results:
            alone = hasattr(request.config, "workerinput")  # an xdist worker does not know its share
            run_cases([case_id] if alone else list(_selected(request, test_case)), tmp_path)
        result = results[case_id]
        if xfails[case_id] and _is_settled(result):  # an error is never the expected failure
            request.applymarker(pytest.mark.xfail(reason=printable(xfails[case_id])))
        _report(case_id, result, case_id in critical)

    return test_case


def _selected(request: pytest.FixtureRequest, test: object) -> Iterator[str]:
    for item in request.session.items:
        if isinstance(item, pytest.Function) and item.function is test:
            yield str(item.callspec.params["case_id"])


def _is_complete(result: _CaseResult) -> bool:
    ended = sum(not scored.turn.continues for scored in result.turns)
    return result.run is not None and ended >= result.run.info.repetitions


def _is_settled(result: _CaseResult) -> bool:
    """Whether every turn ran and could be scored."""
    scores = [scored.scores for scored in result.turns]
    return _is_complete(result) and not any(each.outcome == "error" or each.unchecked for each in scores)


def _report(case_id: str, result: _CaseResult, is_critical: bool) -> None:
    """Fail or skip the current test, or return when the case passed."""
    if result.run is None or not _is_complete(result):
        pytest.fail(f"not run: {result.trouble}", pytrace=False)
    lines = []
    for scored in result.turns:
        place = f"turn {scored.turn.index}: " if scored.turn.session_id else ""
        lines += [printable(place + line) for line in _problems(scored)]
    if lines:
        command = shlex.join(["evalkit", "inspect", str(result.run.path), case_id])
        pytest.fail("\n".join([*lines, f"See: {command}"]), pytrace=False)
    unjudged = sorted({printable(text) for scored in result.turns for text in unjudged_rubrics(scored)})
    if unjudged and is_critical:
        pytest.fail("\n".join([*unjudged, "A critical case cannot pass until it is."]), pytrace=False)
    for text in unjudged:
        warnings.warn(text, stacklevel=1)
    if all(scored.scores.outcome == "skip" for scored in result.turns):
        pytest.skip("no stage had anything to judge")


def _problems(scored: ScoredTurn) -> Iterator[str]:
    if scored.turn.ending == "error":
        yield f"error: {scored.turn.cause}"
        return
    for stage, verdict in scored.scores.stages.items():
        if verdict.verdict in ("fail", "error") or verdict.reason == UNCHECKED_LABEL:
            yield f"{stage} ({verdict.reason or verdict.verdict}): {verdict.explanation}"
    for name, result in scored.rubrics.items():
        if result.outcome == "fail":
            yield f'rubric:{name}: {result.explanation} It said "{result.quote}"'
