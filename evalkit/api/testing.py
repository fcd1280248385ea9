"""Each case of a suite as a pytest test."""

import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Unpack

import pytest

from evalkit._util.threads import wait_for
from evalkit.api.running import Agent, Options, SuiteName, play, read_suite
from evalkit.records import EvalkitError, Json, ScoredTurn
from evalkit.reports.blocks import printable
from evalkit.runs.folder import Run
from evalkit.runs.settings import VariantName
from evalkit.suites import Suite


def case_tests(
    suite: SuiteName, agent: Agent = None, *, variant: VariantName = "as-shipped", **options: Unpack[Options]
) -> Callable[..., None]:
    """A test function with a parameter for each case. Assign it to a name that starts with `test_`.

    The cases that pytest selected run together, when the first of them is reached.
    """
    loaded = suite if isinstance(suite, Suite) else read_suite(str(suite), options.get("profile"), agent)
    source = suite if isinstance(suite, Suite) else loaded.path  # a path that holds from any directory
    sample = options.get("sample")
    cases = loaded.sample(sample) if isinstance(sample, int) else loaded.cases
    settings: Json = {"repetitions": 1, **options, "sample": "all"}
    results: dict[str, tuple[Run | None, list[ScoredTurn], str]] = {}

    def run_cases(names: list[str], out: Path) -> None:
        try:
            [run], ending = wait_for(play(source, agent, [variant], out, settings, names))
        except EvalkitError as error:
            results.update({name: (None, [], str(error)) for name in names})
            return
        results.update({name: (run, [], ending.unfinished or "") for name in names})
        for scored in run:
            results[scored.turn.case_id][1].append(scored)

    @pytest.mark.parametrize("case_id", [case.id for case in cases])
    def test_case(case_id: str, request: pytest.FixtureRequest, tmp_path: Path) -> None:
        if case_id not in results:
            alone = hasattr(request.config, "workerinput")  # an xdist worker does not know its share
            run_cases([case_id] if alone else list(_selected(request, test_case)), tmp_path)
        run, turns, trouble = results[case_id]
        if run is None or len(turns) < run.info.repetitions:
            pytest.fail(f"not run: {trouble}", pytrace=False)
        if problems := [line for scored in turns for line in _problems(scored)]:
            look = f"evalkit inspect {shlex.quote(str(run.path))} {shlex.quote(case_id)}"
            pytest.fail("\n".join([*map(printable, problems), f"See: {look}"]), pytrace=False)
        if all(scored.scores.outcome == "skip" for scored in turns):
            pytest.skip("no stage had anything to judge")

    return test_case


def _selected(request: pytest.FixtureRequest, test: object) -> Iterator[str]:
    for item in request.session.items:
        if isinstance(item, pytest.Function) and item.function is test:
            yield str(item.callspec.params["case_id"])


def _problems(scored: ScoredTurn) -> Iterator[str]:
    if scored.turn.ending == "error":
        yield f"error: {scored.turn.cause}"
        return
    for stage, verdict in scored.scores.stages.items():
        if verdict.verdict in ("fail", "error"):
            yield f"{stage} ({verdict.reason or verdict.verdict}): {verdict.explanation}"
