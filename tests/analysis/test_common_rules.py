"""Runs that were scored differently are compared under the same rules."""

import json

import pytest

from evalkit import compare, load_runs
from evalkit.records import ScoringRules
from tests.support.scored import scored, suite, write_run

CHECKS = """
import os
from evalkit.stages import check, failed

print("loaded")
os.chdir("..")

@check("grounding")
def polite(context):
    return failed("rude", "No thanks.")
"""


@pytest.fixture
def log(tmp_path):
    """Twelve turns whose reply gives a code that no result holds."""
    call = {"id": "1", "function": {"name": "order_status", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "Where is my order?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "shipped"},
        {"role": "assistant", "content": "It has shipped, with tracking code ZX-99812."},
    ]
    file = tmp_path / "log.jsonl"
    file.write_text("\n".join(json.dumps({"id": f"c{n}", "messages": messages}) for n in range(12)))
    return file


@pytest.mark.parametrize("flags", [["--strict"], ["--scoring", "unsupported_value=fail"]])
def test_a_change_of_level_is_no_change_of_agent(shop, log, flags):
    shop("score", log, "--out", "a")
    shop("score", log, "--out", "b", *flags)
    assert shop("compare", "a", "b") == 0
    assert "No winner" in shop.stdout
    assert "scored again in memory" in shop.stdout
    assert shop("report", "a", "b", "--markdown") == 0
    assert "scored again in memory" in shop.stdout
    [strict] = load_runs("b")
    assert {each.scores.outcome for each in strict} == {"fail"}


def test_a_check_that_one_run_lacks_is_left_out_and_named(shop, log, tmp_path, monkeypatch):
    (tmp_path / "checks.py").write_text(CHECKS)
    shop("score", log, "--out", "a")
    shop("score", log, "--out", "b", "--checks", "checks.py")
    monkeypatch.chdir(tmp_path)
    assert shop("report", "a", "b", "--out", "pr.md") == 0
    text = (tmp_path / "pr.md").read_text("utf-8")
    assert "No winner" in text
    assert "checks.py did not run" in text
    assert "loaded" not in shop.stdout


def test_a_run_of_format_1_is_scored_again_only_beside_a_newer_one(tmp_path):
    old, older = (write_run(tmp_path / name, suite(8, range(8)), scoring=ScoringRules()) for name in "ab")
    assert not compare(old, older).data()["scoring"]["rescored"]
    assert compare(old, write_run(tmp_path / "new", suite(8))).data()["scoring"]["rescored"]


def judged(count=10, **options):
    return suite(count, votes="ffc", decides=True, **options)


@pytest.mark.parametrize(
    ("before", "model", "why"),
    [
        (suite(10, votes="ccc", decides=True), "m", ""),
        (suite(10, votes="ccc", decides=True), "other", "different judges"),
        ([*suite(9, votes="ccc", decides=True), scored("c9", votes="ccc")], "m", ""),
        (suite(10), "", "did not decide in every run"),
        (suite(10, votes="ccc"), "m", "did not decide in every run"),
        ([*suite(9, votes="ccc", decides=True), scored("c9")], "m", "the same turns"),
    ],
)
def test_the_judge_decides_only_if_it_decided_both_runs_alike(tmp_path, before, model, why):
    a = write_run(tmp_path / "a", before, {"judge_model": model})
    found = compare(a, write_run(tmp_path / "b", judged(), {"judge_model": "m"}))
    assert found.metrics["passed"].b == (1 if why else 0)
    assert why in found.data()["scoring"]["judge_set_aside"]


def test_a_judge_that_settles_doubts_alone_decides_against_a_run_with_none(tmp_path):
    a = write_run(tmp_path / "a", suite(20))
    b = write_run(tmp_path / "b", judged(doubt=True) + suite(20)[10:], {"judge_model": "m"})
    assert compare(a, b).metrics["passed"].verdict == "worse"
