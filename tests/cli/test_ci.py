import argparse
from xml.etree import ElementTree

import pytest

from evalkit.cli.ci_flags import CiFlags, add_ci_flags
from evalkit.records import STAGES, BadInputError
from tests.support.scored import scored, suite, write_run


def flags(*words):
    parser = argparse.ArgumentParser()
    add_ci_flags(parser)
    return CiFlags(parser.parse_args(map(str, words)))


@pytest.fixture
def ci(tmp_path):
    def status(turns, *words, **info):
        return flags(*words).report([write_run(tmp_path / "new", turns, **info)])

    return status


@pytest.mark.parametrize(
    ("turns", "words", "status"),
    [
        (suite(10), [], 0),
        (suite(10, [3]), [], 1),
        ([], [], 2),
        ([], ["--fail-under", "0"], 2),
        (suite(2, skip=STAGES), [], 2),
        ([*suite(9), scored(error=True)], [], 3),
        ([*suite(9), scored(error=True)], ["--fail-under", "0.5"], 3),
        ([*suite(9, [0]), scored(error=True)], [], 1),
        (suite(2, error=True), ["--fail-under", "selection=0.5"], 3),
        (suite(10, [3]), ["--fail-under", "0.9"], 0),
        (suite(10, [3]), ["--fail-under", "selection=91%"], 1),
        (suite(10, [3]), ["--fail-under", "arguments=1, Selection=0.9"], 0),
        (suite(10, skip=["admission"]), ["--fail-under", "admission=0.5"], 1),
    ],
)
def test_the_exit_status(ci, turns, words, status):
    assert ci(turns, *words) == status


def test_a_run_that_stopped_early_never_passes(ci, capsys):
    assert ci(suite(1), case_ids=["c0", "c1"]) == 3
    assert "ERROR c1" in capsys.readouterr().out


def test_each_case_has_a_line_with_its_mismatch_and_the_kind_of_fix(ci, capsys):
    ci([scored("b"), scored("a", "arguments"), scored("a", repetition=2)], case_ids=["a", "b"])
    assert [line.strip() for line in capsys.readouterr().out.splitlines()[2:6]] == [
        "FAIL a (1 of 2 turns)",
        "arguments/wrong_value: arguments went wrong",
        "fix in the schema: describe the parameter and its format, or correct the label",
        "PASS b",
    ]


@pytest.mark.parametrize(("failing", "status"), [(range(13), 0), (range(30), 1), ([], 0)])
def test_a_baseline_fails_only_a_regression_beyond_noise(ci, tmp_path, failing, status):
    write_run(tmp_path / "runs/new", suite(100, range(10)))
    write_run(tmp_path / "runs/other", suite(100))
    assert ci(suite(100, failing, seconds=9), "--baseline", tmp_path / "runs") == status


@pytest.mark.parametrize(("failing", "status"), [(4, 0), (5, 1)])
def test_a_suite_too_small_to_test_fails_when_nothing_passes_any_more(ci, tmp_path, failing, status):
    write_run(tmp_path / "old", suite(5))
    assert ci(suite(5, range(failing)), "--baseline", str(tmp_path / "old")) == status


def test_a_baseline_that_judged_none_of_these_cases_passes_nothing(ci, tmp_path):
    old = write_run(tmp_path / "old", [scored("c0", error=True), scored("other")])
    assert ci(suite(1, [0]), "--baseline", old.path) == 2


def test_junit_holds_every_case_and_condition_whatever_their_text(ci, tmp_path):
    turns = [scored("ok"), scored('<b a="1">\x00\ud800', "selection"), scored("down", error=True)]
    ci(turns, "--junit", tmp_path / "out/junit.xml", "--fail-under", "0.9")
    root = ElementTree.parse(tmp_path / "out/junit.xml").getroot()
    assert [root.get(key) for key in ("tests", "failures", "errors")] == ["4", "2", "1"]
    assert {case.get("name"): [child.get("message") for child in case] for case in root.iter("testcase")} == {
        "ok": [],
        '<b a="1">\\x00\\ud800': ["selection/wrong_tool: selection went wrong"],
        "down": ["the provider answered 503"],
        "passed at least 90%": ["1/2 (50%)"],
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fail-under", "selecton=0.9"], "did you mean selection"),
        (["--fail-under", "90"], "such as 0.9 or 90%"),
        (["--fail-under", "nan"], "such as 0.9 or 90%"),
        (["--baseline", "nowhere"], "no run folder"),
    ],
)
def test_a_mistaken_flag_is_refused_before_the_run(words, message):
    with pytest.raises(BadInputError, match=message):
        flags(*words)
