import argparse
from xml.etree import ElementTree

import pytest

from evalkit.cli.ci_flags import CiFlags, add_ci_flags
from evalkit.records import STAGES, BadInputError
from tests.support.scored import scored, suite, write_run
from tests.support.shop import cancelled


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
        ([*suite(9), scored(unchecked=True)], [], 2),
        ([*suite(9), scored(unchecked=True)], ["--fail-under", "0"], 2),
        ([*suite(9), scored(doubt=True)], [], 0),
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
    assert ci(suite(100, failing, seconds=9), "--baseline", tmp_path / "runs", "--replays", 0) == status


@pytest.mark.parametrize(("failing", "status"), [(4, 0), (5, 1)])
def test_a_suite_too_small_to_test_fails_when_nothing_passes_any_more(ci, tmp_path, failing, status):
    write_run(tmp_path / "old", suite(5))
    assert ci(suite(5, range(failing)), "--baseline", tmp_path / "old", "--replays", 0) == status


def planned(cases):
    """What a run stores about the cases that it sets out to do."""
    return {"case_ids": [f"c{n}" for n in range(cases)], "cases": [each.case for each in suite(cases)]}


@pytest.mark.parametrize(
    ("turns", "info", "message"),
    [
        (suite(1), planned(40), "incomplete: 39 of its turns did not run"),
        ([*suite(39), scored("c39", error=True)], planned(40), "1 of its turns erred"),
        ([*suite(39), scored("c39", unchecked=True)], planned(40), "a label could not be checked in 1"),
        (suite(35), {**planned(35), "cases": planned(40)["cases"]}, "without 5 of these cases"),
        ([scored("other")], {}, "only 0 of these 40"),
        (suite(20), planned(20), "only 20 of these 40"),
        (suite(40, labels={"reply_contains": ["x"]}), {}, "only 0 of these 40"),
        (suite(40, skip=STAGES), planned(40), "no judged turn"),
        (
            [*suite(39, votes="ccc", decides=True), scored("c39")],
            {**planned(40), "settings": {"judge_turns": "all"}},
            "the judge has yet to vote",
        ),
    ],
    ids=[
        "interrupted",
        "erred",
        "unchecked",
        "sampled",
        "disjoint",
        "half",
        "relabelled",
        "unjudged",
        "judge",
    ],
)
def test_a_baseline_with_gaps_is_refused_before_the_first_turn(tmp_path, turns, info, message):
    old = write_run(tmp_path / "old", turns, **info)
    with pytest.raises(BadInputError, match=message):
        flags("--baseline", old.path).check_run(write_run(tmp_path / "new", [], **planned(40)))


@pytest.mark.parametrize(("new_failures", "status"), [(0, 0), (5, 0), (6, 1)])
def test_new_cases_that_fail_are_held_to_the_bar_of_old_ones(ci, tmp_path, capsys, new_failures, status):
    old = write_run(tmp_path / "old", suite(30), **planned(30))
    assert ci(suite(40, range(30, 30 + new_failures)), "--baseline", old.path, **planned(40)) == status
    assert ("new or relabelled since the baseline" in capsys.readouterr().out) == bool(new_failures)


def test_the_command_sends_nothing_against_a_sampled_baseline(shop, stand_in):
    assert shop("test", "--suite", shop.suite, "--case", "where", "--case", "tricky", "--out", "old") == 1
    assert shop("test", "--suite", shop.suite, "--baseline", "old", "--junit", "junit.xml") == 2
    assert cancelled(shop.suite) == []
    assert "without 1 of these cases" in ElementTree.parse("junit.xml").find(".//error").get("message")


def test_an_unchecked_label_is_an_error_in_junit(ci, tmp_path):
    ci([scored("a"), scored("b", unchecked=True)], "--junit", tmp_path / "junit.xml")
    error = ElementTree.parse(tmp_path / "junit.xml").find(".//testcase[@name='b']/error")
    assert "cannot be checked" in error.get("message")


def test_work_left_undone_passes_neither_the_test_nor_junit(tmp_path):
    ci = flags("--junit", tmp_path / "junit.xml")
    assert ci.report([write_run(tmp_path / "new", suite(2))], "the judge could not be reached") == 3
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "1"


def test_junit_is_an_error_until_the_end_and_stays_where_it_was_named(tmp_path, monkeypatch):
    write_run(tmp_path / "old", suite(2))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "junit.xml").write_text("an earlier pass")
    ci = flags("--junit", "junit.xml", "--baseline", "old")
    assert ElementTree.parse("junit.xml").getroot().get("errors") == "1"
    run = write_run(tmp_path / "new", suite(2))
    monkeypatch.chdir(run.path)
    assert ci.report([run]) == 0
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "0"
    assert sorted(file.name for file in tmp_path.iterdir()) == ["junit.xml", "new", "old"]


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
        (["--baseline", ""], "is empty"),
    ],
)
def test_a_mistaken_flag_is_refused_before_the_run(words, message):
    with pytest.raises(BadInputError, match=message):
        flags(*words)


@pytest.mark.parametrize(
    ("labels", "words", "status"),
    [
        ({"xfail": "no refunds yet"}, [], 0),
        ({"xfail": "no refunds yet"}, ["--fail-under", "100%"], 0),
        ({"critical": True}, ["--fail-under", "0.5"], 1),
        ({"tags": ["Safety"]}, ["--fail-under", "tag:Safety=100%"], 1),
        ({"tags": ["Safety"]}, ["--fail-under", "tag:Safety=1", "--fail-under", "tag:Safety=0"], 1),
        ({"tags": ["other"]}, ["--fail-under", "tag:other=0,0.9"], 0),
    ],
)
def test_what_a_failed_case_says_of_itself_decides_the_build(ci, labels, words, status):
    assert ci([*suite(9), scored("odd", "selection", labels=labels)], *words) == status


@pytest.mark.parametrize(("labels", "status"), [({"xfail": "known"}, 0), ({"critical": True}, 1), ({}, 3)])
def test_a_case_that_got_worse_needs_replays_unless_it_is_marked(ci, tmp_path, labels, status):
    old = write_run(tmp_path / "old", suite(10, repetitions=10), repetitions=10)
    assert ci([*suite(9), scored("c9", "selection", labels=labels)], "--baseline", old.path) == status


def test_junit_skips_a_known_failure_but_never_its_error(ci, tmp_path):
    known = {"labels": {"xfail": "no refunds yet"}}
    turns = [
        scored("fails", "selection", **known),
        scored("passes", **known),
        scored("errs", error=True, **known),
    ]
    assert ci(turns, "--junit", tmp_path / "junit.xml") == 3
    root = ElementTree.parse(tmp_path / "junit.xml").getroot()
    assert [[child.tag for child in case] for case in root.iter("testcase")] == [["skipped"], [], ["error"]]
    assert root.find(".//skipped").get("message") == "known to fail: no refunds yet"


def test_the_judges_failures_count_against_a_baseline_that_it_never_saw(ci, tmp_path, capsys):
    old = write_run(tmp_path / "old", suite(8))
    assert ci(suite(8, votes="fff", decides=True), "--baseline", old.path) == 1
    assert "record it again" in " ".join(capsys.readouterr().out.split())


@pytest.mark.parametrize("words", [[], ["--fail-under", "0.5"]])
@pytest.mark.parametrize(
    ("critical", "fail", "status"), [(True, None, 2), (True, "selection", 1), (False, None, 0)]
)
def test_a_critical_case_cannot_pass_with_an_unjudged_rubric(ci, tmp_path, words, critical, fail, status):
    turn = scored("odd", fail, labels={"critical": critical, "rubrics": {"kind": "Is kind."}})
    assert ci([*suite(3), turn], *words, "--junit", tmp_path / "junit.xml") == status
    error = ElementTree.parse(tmp_path / "junit.xml").find(".//testcase[@name='odd']/error")
    assert (error is not None) == (status == 2)


@pytest.mark.parametrize(
    ("floor", "warns"), [("grounding=1", True), ("1", True), ("grounding=0.8", False), ("admission=1", False)]
)
def test_a_floor_says_when_it_rests_on_doubts(ci, capsys, floor, warns):
    assert ci([*suite(4), scored(doubt=True)], "--fail-under", floor) == 0
    assert ("missed if doubts were failures: 1 of the 5" in capsys.readouterr().out) == warns
