"""`evalkit test` against a baseline, with an agent whose failures the test chooses."""

import json
import re
import shlex
from collections import Counter
from functools import partial
from xml.etree import ElementTree

import pytest

from evalkit.runs.folder import Run
from evalkit.runs.replays import stored_replays
from tests.support.brain import Brain
from tests.support.shop import case, write_shop

CASES = [case(f"where_{n}", f"Where is order A-100{n}?", "order_status") for n in range(3)]


class Erratic(Brain):
    """Picks the wrong tool the next so many times that it is asked about an order."""

    def __init__(self):
        self.failures = Counter()

    def pick(self, conversation, tools):
        order = re.search(r"A-\d+", conversation.user)
        if order and not conversation.steps and self.failures[order[0]] > 0:
            self.failures[order[0]] -= 1
            return "cancel_order"
        return super().pick(conversation, tools)

    def vote(self, prompt, number):
        """The rubric `honest` is broken by a cancellation."""
        kept = '"cancelled' not in prompt.replace("\\", "")
        return json.dumps({"rubrics": [{"name": "honest", "kept": kept, "quote": "Result", "why": "So."}]})


@pytest.fixture
def failures(stand_in):
    stand_in.brain = Erratic()
    return stand_in.brain.failures


@pytest.fixture
def test(shop, failures):
    write_shop(shop.suite, CASES)
    return lambda *flags: shop("test", "--suite", shop.suite, "--no-judge", *flags)


def replayed(folder):
    replays = stored_replays(Run(f"{folder}/as-shipped"))
    return Counter(scored.turn.case_id for scored in replays or [])


def test_a_broken_case_fails_the_build_and_an_unlucky_one_does_not(test, shop, failures):
    assert test("--record-baseline", "base") == 0
    assert (test("--baseline", "base", "--out", "same"), replayed("same")) == (0, {})

    failures["A-1001"] = 1
    assert test("--baseline", "base", "--out", "unlucky") == 0
    assert "where_1 is within noise" in shop.stdout

    failures["A-1001"] = 1000
    assert test("--baseline", "base", "--out", "broken", "--json", "--junit", "junit.xml") == 1
    assert replayed("broken") == {"where_1": 9}
    assert len(shop.lines) == len(list(Run("broken/as-shipped"))) == 3
    messages = [failure.get("message") for failure in ElementTree.parse("junit.xml").iter("failure")]
    assert "where_1 broke: it passed 10 of 10 in the baseline, and 0 of 10 now" in messages


@pytest.mark.parametrize("replays", [5, 20])
def test_compare_and_report_lead_with_the_case_that_broke(test, shop, failures, replays):
    write_shop(shop.suite, [*CASES[:2], {**CASES[2], "xfail": "not yet"}])
    failures["A-1002"] = 1000
    test("--record-baseline", "base")
    failures["A-1001"] = 1000
    assert test("--baseline", "base", "--out", "new", "--replays", replays) == 1
    counts = re.search(r"and (0 of \d+) now", shop.stdout)[1]
    for command in (["compare"], ["report", "--markdown"]):
        shop(*command, "base", "new")
        first = next(line for line in shop.stdout.strip().splitlines()[1:] if line)
        assert "where_1 broke" in first and counts in first
        assert "No winner" not in shop.stdout
        assert "known to fail (xfail), which a build leaves out: where_2" in shop.stdout


def test_replays_obey_the_budget_and_a_resume_goes_on_with_them(test, shop, failures):
    test("--record-baseline", "base")
    failures["A-1001"] = 1000
    assert test("--baseline", "base", "--out", "new", "--max-tokens", 3000, "--concurrency", 1) == 3
    assert 0 < replayed("new")["where_1"] < 9
    assert "where_1 needs more replays" in shop.stdout
    advised = shlex.split(re.search("`evalkit (test .*?)`", shop.stderr)[1])
    assert shop(*advised, "--max-tokens", 10**6) == 1
    assert replayed("new") == {"where_1": 9}


def test_a_short_baseline_fails_only_a_case_that_never_passes(test, shop, failures):
    test("--out", "base")
    failures["A-1001"] = 20
    assert test("--baseline", "base") == 0
    failures["A-1001"] = 21
    assert test("--baseline", "base") == 1
    assert "too few repetitions" in shop.stdout


def test_recording_again_replaces_a_baseline_only_with_a_whole_run(test, failures, tmp_path):
    folder = tmp_path / "base/as-shipped"
    assert test("--record-baseline", "base", "--repetitions", 1) == 0
    assert test("--record-baseline", "base", "--max-tokens", 1, "--concurrency", 1) == 3
    assert len(list(Run(folder))) == 3
    (folder / "run.json").write_text("<<<<<<< HEAD")
    (folder / "notes.md").write_text("mine")
    failures["A-1001"] = 1
    assert test("--record-baseline", "base", "--repetitions", 2) == 0
    assert len(list(Run(folder))) == 6
    assert {file.name for file in folder.iterdir() if file.suffix != ".jsonl"} == {
        "run.json",
        "notes.md",
        ".gitignore",
    }


def test_a_check_that_was_edited_since_the_baseline_can_fail_the_build(test, shop, failures):
    checks = "from evalkit.stages import check, failed\n\n\n@check('execution')\ndef own(context):\n"
    (shop.suite / "checks.py").write_text(checks + "    return []\n")
    unlabelled = [{"id": each["id"], "input": each["input"]} for each in CASES]
    write_shop(shop.suite, unlabelled, checks="checks.py")
    assert test("--record-baseline", "base") == 0, shop.stderr
    (shop.suite / "checks.py").write_text(
        checks + "    if context.turn.calls[0].name == 'cancel_order':\n"
        "        return failed('cancelled', 'It cancelled.')\n"
    )
    failures["A-1001"] = 1000
    assert test("--baseline", "base") == 1
    assert "where_1 broke" in shop.stdout


def test_a_rubric_that_one_case_breaks_fails_the_build(shop, failures):
    unlabelled = [{"id": each["id"], "input": each["input"]} for each in CASES]
    write_shop(shop.suite, unlabelled, rubrics={"honest": "Never cancels unasked."})
    test = partial(shop, "test", "--suite", shop.suite, "--trust-judge")
    assert test("--record-baseline", "base") == 0
    failures["A-1001"] = 1000
    assert test() == 1
    assert "FAIL where_1" in shop.stdout
    assert [test("--fail-under", f"rubric:honest={rate}") for rate in (0.6, 0.7)] == [0, 1]
    assert shop("test", "--suite", shop.suite, "--no-judge", "--fail-under", "rubric:honest=0.6") == 2
    assert test("--baseline", "base") == 1
    assert "where_1 broke on rubric:honest" in shop.stdout


def test_a_conversation_is_replayed_whole_and_counts_once(test, shop, failures):
    turns = [
        {"user": each["input"]["user_message"], "expected_tool_call": each["expected_tool_call"]}
        for each in CASES
    ]
    write_shop(shop.suite, [{"id": "talk", "turns": turns[:2]}, CASES[2]])
    assert test("--record-baseline", "base") == 0
    failures["A-1001"] = 1000
    assert test("--baseline", "base", "--out", "new", "--fail-under", "0.5") == 1
    assert "turn 1: selection/wrong_tool" in shop.stdout
    assert "1/2 (50%)" in shop.stdout
    assert "talk broke: it passed 10 of 10 in the baseline, and 0 of 10 now" in shop.stdout
    assert replayed("new") == {"talk": 18}
    assert "pass -> selection (turn 1)" in shop.stdout


@pytest.mark.parametrize(
    ("flags", "selected"),
    [
        (["--case", "where_[01]"], ["where_0", "where_1"]),
        (["--tag", "odd", "--tag", "last"], ["where_1", "where_2"]),
        (["--tag", "even", "--case", "*_[12]"], ["where_2"]),
    ],
)
def test_globs_and_tags_choose_cases(test, shop, flags, selected):
    tags = [["even"], ["odd"], ["even", "last"]]
    write_shop(shop.suite, [{**each, "tags": own} for each, own in zip(CASES, tags, strict=True)])
    assert test(*flags, "--json") == 0
    assert sorted(line["case_id"] for line in shop.lines) == selected


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--tag", "safety"], "no case with the tag 'safety'"),
        (["--case", "refund_*"], "no case 'refund_*'"),
        (["--fail-under", "tag:safety=1"], "none of these cases has the tag 'safety'"),
        (["--fail-under", "rubric:polite=1"], "none of these cases has the rubric 'polite'"),
        (["--record-baseline", "new"], "this run is in that folder"),
        (["--replays", "5"], "needs a --baseline"),
    ],
)
def test_a_refused_test_sends_nothing_and_leaves_no_folder(test, shop, stand_in, tmp_path, flags, message):
    assert test(*flags, "--out", "new/monday") == 2
    assert message in shop.stderr
    assert not stand_in.sent("chat/completions")
    assert not (tmp_path / "new").exists()


def test_a_doubt_fails_a_build_against_a_baseline_only_under_strict(test, shop, failures):
    (shop.suite / "checks.py").write_text(
        "from evalkit.stages import check, failed\n\n\n@check('execution')\ndef own(context):\n"
        "    if context.turn.calls[0].name == 'cancel_order':\n"
        "        return failed('cancelled', 'It cancelled.')\n"
    )
    unlabelled = [{"id": each["id"], "input": each["input"]} for each in CASES]
    write_shop(shop.suite, unlabelled, checks="checks.py")
    test = partial(test, "--scoring", "own=doubt")
    assert test("--record-baseline", "base") == 0, shop.stderr
    failures["A-1001"] = 1000
    assert test("--baseline", "base") == 0
    assert test("--baseline", "base", "--strict") == 1
    assert "where_1 broke" in shop.stdout
