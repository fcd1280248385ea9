"""Running, scoring and testing from Python."""

import asyncio
import dataclasses
import json
import subprocess
import sys
from contextlib import suppress
from types import SimpleNamespace

import pytest

import evalkit
from tests.support.agents import Shopkeeper
from tests.support.shop import CASES, cancelled, write_shop


@pytest.fixture
def suite(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_shop(tmp_path / "shop")


def test_every_name_loads():
    assert all(callable(getattr(evalkit, name)) for name in dir(evalkit))
    assert not hasattr(evalkit, "nothing")


def test_inside_a_running_event_loop(suite, stand_in):
    async def cell():
        return evalkit.run(evalkit.load_suite(str(suite)), repetitions=1)

    run = asyncio.run(cell())
    assert evalkit.to_frame(run).set_index("case_id")["failed_stage"].dropna().to_dict() == {
        "tricky": "selection"
    }
    assert evalkit.load_runs(run.path)[0].info.id == run.info.id


def test_an_unfinished_run_says_how_to_resume(suite, stand_in):
    with pytest.raises(evalkit.IncompleteError, match=r"evalkit\.resume\('out/as-shipped'\)"):
        evalkit.run(suite, out="out", repetitions=1, concurrency=1, max_tokens=1)
    [run] = evalkit.resume("out", max_tokens=10**6)
    assert len(list(run)) == 3 and cancelled(suite) == ["A-1002"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"treshold": 0.5}, "did you mean 'threshold'"),
        ({"threshold": 2}, "threshold 2"),
        ({"agent": 3}, "agent 3"),
    ],
)
def test_a_bad_option(suite, options, said):
    with pytest.raises(evalkit.BadInputError, match=said):
        evalkit.run(suite, **options)


def test_run_variants_does_not_ignore_a_variant(suite, stand_in):
    with pytest.raises(evalkit.BadInputError, match="no option 'variant'"):
        evalkit.run_variants(suite, variant="gated")


def test_a_loaded_suite_can_be_padded(suite, stand_in, tmp_path):
    (tmp_path / "more.json").write_text(json.dumps([{"name": "weather", "description": "Forecast rain."}]))
    run = evalkit.run(evalkit.load_suite(str(suite)), catalogue="more.json", tool_count=4, repetitions=1)
    assert {len(scored.turn.setup.tools) for scored in run} == {4}


def test_a_run_in_hand_sees_the_turns_of_a_resume(suite, stand_in):
    def agent(message, client):  # its prompt is recorded, and differs from turn to turn
        return Shopkeeper()(f"Hello. {message}", client)

    with pytest.raises(evalkit.IncompleteError):
        evalkit.run(suite, agent, out="out", repetitions=1, concurrency=1, max_tokens=1)
    [run] = evalkit.load_runs("out")
    assert len(list(run)) == 1
    evalkit.resume("out", agent, max_tokens=10**6)
    assert len(list(run)) == 3


def test_a_suite_changed_in_memory_is_not_run_as_if_it_were_not(suite, stand_in):
    loaded = evalkit.load_suite(str(suite))
    with pytest.raises(evalkit.BadInputError, match="differs from its files"):
        evalkit.run(dataclasses.replace(loaded, cases=loaded.cases[:1]))


def test_a_log_scores_alike_from_a_file_and_from_memory(suite, tmp_path):
    row = {
        "id": "where",
        "messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}],
    }
    (tmp_path / "log.jsonl").write_text(json.dumps(row))
    runs = [evalkit.score(log, cases=suite / "cases.yaml") for log in ("log.jsonl", iter([row]))]
    assert [scored.scores.stages["selection"].reason for run in runs for scored in run] == [
        "missing_call"
    ] * 2
    with pytest.raises(evalkit.BadInputError, match="nothing to score"):
        evalkit.score([])


def test_each_case_is_a_pytest_test(suite, stand_in, tmp_path):
    (tmp_path / "test_shop.py").write_text("import evalkit\ntest_shop = evalkit.case_tests('shop')")
    known = [{**CASES[2], "id": "known", "xfail": "not yet"}, {**CASES[0], "id": "mended", "xfail": "was"}]
    write_shop(suite, [*CASES, *known])
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-v", "-k", "not cancel"]
    said = subprocess.run([*command, "--basetemp", tmp_path / "temp"], capture_output=True, text=True).stdout
    assert "test_shop[where] PASSED" in said and "test_shop[tricky] FAILED" in said
    assert "test_shop[known] XFAIL (not yet)" in said and "test_shop[mended] XPASS" in said
    assert "selection (wrong_tool)" in said and "evalkit inspect" in said
    assert cancelled(suite) == []


def test_case_tests_keep_a_loaded_suites_profile(stand_in, tmp_path):
    test = evalkit.case_tests(evalkit.load_suite("handbook", "overlapping"), sample=1)
    [case_id] = test.pytestmark[0].args[1]
    worker = SimpleNamespace(config=SimpleNamespace(workerinput={}))
    with suppress(pytest.fail.Exception):
        test(case_id, worker, tmp_path)
    assert evalkit.load_runs(tmp_path)[0].info.provenance.profile == "overlapping"


def test_case_tests_need_no_key_for_a_tools_file_that_makes_a_client(suite):
    with (suite / "tools.py").open("a") as file:
        file.write("\nimport openai\nclient = openai.OpenAI()\n")
    assert evalkit.case_tests(suite, "shop/tools.py:order_status").pytestmark[0].args[1][0] == "where"


def test_a_case_whose_label_could_not_be_checked_fails_its_test(suite, stand_in, tmp_path):
    write_shop(suite, [{**CASES[0], "reply_contains": ["shipped"]}], execute=[])
    worker = SimpleNamespace(config=SimpleNamespace(workerinput={}))
    with pytest.raises(pytest.fail.Exception, match="cannot be checked"):
        evalkit.case_tests(suite)("where", worker, tmp_path)


def test_a_critical_case_whose_rubric_was_not_judged_fails_its_test(suite, stand_in, tmp_path):
    write_shop(suite, [{**CASES[0], "critical": True, "rubrics": {"kind": "Is kind."}}])
    worker = SimpleNamespace(config=SimpleNamespace(workerinput={}))
    with pytest.raises(pytest.fail.Exception, match="kind was not judged"):
        evalkit.case_tests(suite, judge=False)("where", worker, tmp_path)
