"""Each case of a suite as a pytest test."""

import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from evalkit.api.running import Agent, SuiteName, execute_for_python, lists_options, new_arms, read_suite
from evalkit.records import UNCHECKED_LABEL, EvalkitError, Json, ScoredTurn
from evalkit.reports.blocks import printable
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
    suite: SuiteName, agent: Agent = None, *, variant: VariantName = "as-shipped", **options: Any
) -> Callable[..., None]:
    """A test function with a parameter for each case. Assign it to a name that starts with `test_`.

    The cases that pytest selected run together, when the first of them is reached. A case fails when a stage
    fails or errs, or when one of its labels could not be checked.

    Args:
        suite: A suite's folder, a bundled suite's name, or a loaded `Suite`.
        agent: A function, or a command as `--agent` takes it. By default the built-in agent.
        variant: `as-shipped`, `always-enforced`, `gated` or `narrowed`.
        options: Those listed below. Here `repetitions` is 1 and `judge_turns` is `doubted` unless given.
    """
    agent_spec: Any = checked_settings({"agent": agent}).agent  # found from here, wherever the tests run
    loaded = suite if isinstance(suite, Suite) else read_suite(str(suite), options.get("profile"), agent_spec)
    source = suite if isinstance(suite, Suite) else loaded.path
    sample = options.get("sample")
    cases = loaded.sample(sample) if isinstance(sample, int) else loaded.cases
    settings: Json = {"repetitions": 1, "judge_turns": "doubted", **options, "sample": "all"}
    results: dict[str, _CaseResult] = {}

    def run_cases(case_ids: list[str], out: Path) -> None:
        try:
            execution = execute_for_python(
                partial(new_arms, source, agent_spec, [variant], out, settings, case_ids)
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
        _report(case_id, results[case_id])

    return test_case


def _selected(request: pytest.FixtureRequest, test: object) -> Iterator[str]:
    for item in request.session.items:
        if isinstance(item, pytest.Function) and item.function is test:
            yield str(item.callspec.params["case_id"])


def _report(case_id: str, result: _CaseResult) -> None:
    """Fail or skip the current test, or return when the case passed."""
    if result.run is None or len(result.turns) < result.run.info.repetitions:
        pytest.fail(f"not run: {result.trouble}", pytrace=False)
    lines = [printable(line) for scored in result.turns for line in _problems(scored)]
    if lines:
        command = shlex.join(["evalkit", "inspect", str(result.run.path), case_id])
        pytest.fail("\n".join([*lines, f"See: {command}"]), pytrace=False)
    if all(scored.scores.outcome == "skip" for scored in result.turns):
        pytest.skip("no stage had anything to judge")


def _problems(scored: ScoredTurn) -> Iterator[str]:
    if scored.turn.ending == "error":
        yield f"error: {scored.turn.cause}"
        return
    for stage, verdict in scored.scores.stages.items():
        if verdict.verdict in ("fail", "error") or verdict.reason == UNCHECKED_LABEL:
            yield f"{stage} ({verdict.reason or verdict.verdict}): {verdict.explanation}"
