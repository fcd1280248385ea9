"""Levels, `ignore`, users' own checks, fingerprints, and what the judge may change."""

import re
from pathlib import Path

import pytest

from evalkit.records import BadInputError, Case, Judgement, Rule, ScoredTurn, Vote, VoteFinding
from evalkit.stages import Scorer, score
from tests.support.turns import broken, call, turn

MANUAL = Path(__file__).parents[2] / "docs" / "stages.md"
MADE_UP = turn("Where is it?", call("get"), reply="It is parcel ZX-99812. Pay by gift card.")


@pytest.fixture
def checks(tmp_path):
    def write(source, name="checks.py"):
        (tmp_path / name).write_text(f"from evalkit.stages import *\n{source}")
        return tmp_path / name

    return write


def test_a_guess_is_a_doubt_that_leaves_the_turn_passed():
    line = ScoredTurn(turn=MADE_UP, checked=score(MADE_UP)).line()
    assert (line["passed"], line["doubted"], line["stages"]["grounding"]["verdict"]) == (
        True,
        ["grounding"],
        "pass",
    )
    [finding] = line["stages"]["grounding"]["findings"]
    assert (finding["reason"], finding["level"], finding["quote"]) == (
        "unsupported_value",
        "doubt",
        "ZX-99812",
    )


@pytest.mark.parametrize(
    ("scorer", "outcome", "doubted"),
    [
        (Scorer(strict=True), "fail", []),
        (Scorer(levels={"unsupported_value": "fail"}), "fail", []),
        (Scorer(levels={"unsupported_value": "off"}, strict=True), "pass", []),
        (Scorer(levels={"schema": "doubt"}), "pass", ["grounding"]),
    ],
)
def test_levels(scorer, outcome, doubted):
    scores = scorer.score(MADE_UP)
    assert (scores.outcome, scores.doubted) == (outcome, doubted)


def test_a_case_may_ignore_a_check():
    assert Scorer(strict=True).score(MADE_UP, Case(ignore=["unsupported_value"])).outcome == "pass"


def test_a_guess_never_hides_a_proved_fault():
    verdict = Scorer(strict=True).score(MADE_UP, Case(reply_excludes=["gift card"])).stages["grounding"]
    assert [finding.reason for finding in verdict.findings] == ["forbidden_text", "unsupported_value"]
    assert verdict.reason == "forbidden_text"


def test_a_misspelt_check_is_refused():
    with pytest.raises(BadInputError, match="did you mean 'unsupported_value'"):
        Scorer(levels={"unsuported_value": "off"})


@pytest.mark.parametrize(
    ("played", "labels"),
    [
        (turn("Add it", call("add")), {"expected_state": {"items": 1}}),
        (turn("Where?", call("get", source="placeholder")), {"reply_contains": ["shipped"]}),
        (turn("Where?", call("get"), reply=None), {"reply_excludes": ["gift card"]}),
        (turn("Where?", call("get"), unobserved=["calls"]), {"must_not_call": ["cancel"]}),
        (
            turn("Where?", call("get").but(arguments_recorded=False)),
            {"expected_tool_call": {"name": "get", "arguments": {"id": 1}}},
        ),
    ],
)
def test_a_label_that_cannot_be_checked_never_passes(played, labels):
    scores = score(played, Case(**labels))
    assert scores.outcome == "skip" and len(scores.unchecked) == 1


def test_a_log_that_may_lack_calls_cannot_pass_a_policy():
    fields = {"unobserved": ["calls"], "source": {"file": "log"}}
    assert score(turn("Hi", policy={"wipe": Rule(roles=["admin"])}, **fields)).unchecked == ["admission"]
    assert score(turn("Hi", **fields)).outcome == "pass"


def test_the_manuals_example(checks):
    scorer = Scorer([checks(re.search(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.S)[1])])
    case = Case(expected_tool_call={"name": "order", "arguments": {"eggs": {"$multiple_of": 6}}})
    assert scorer.score(turn("Eggs", call("order", {"eggs": 12})), case).outcome == "pass"
    assert scorer.score(turn("Eggs", call("order", {"eggs": 7})), case).failed_stage == "arguments"
    wordy = turn("Eggs", reply="word " * 200)
    assert scorer.score(wordy).stages["grounding"].reason == "too_long"
    assert scorer.adjusted(levels={"too_long": "doubt"}).score(wordy).doubted == ["grounding"]


def test_checks_and_matchers_belong_to_one_scorer(checks):
    Scorer(
        [checks("@matcher\ndef even(v, _): pass\n@check('grounding')\ndef no(c): return failed('no', '')")]
    )
    assert Scorer().score(turn("Hi")).outcome == "pass"
    assert "$even" not in Scorer().matchers.by_name


def test_a_check_that_a_file_imports_counts_each_time_the_file_is_loaded(checks, tmp_path, monkeypatch):
    checks("@check('grounding')\ndef shared(c): return failed('shared', '')", "team_checks.py")
    monkeypatch.syspath_prepend(tmp_path)
    file = checks("from team_checks import shared")
    for _ in range(2):
        assert len(Scorer([file]).score(turn("Hi")).stages["grounding"].findings) == 1


def test_a_check_may_be_async_a_guess_and_yield_several_findings(checks):
    source = """
import asyncio
@check('grounding', kind='heuristic')
async def tone(context):
    await asyncio.sleep(0)
    return [failed('curt', 'Too short.'), failed('cold', 'No greeting.')]
@check('arguments')
def each(context):
    for checked in context.checked_calls:
        yield failed('noisy', checked.call.name, checked)
"""
    scores = Scorer([checks(source)]).score(turn("Hi", call("a"), call("b")))
    assert [finding.reason for finding in scores.stages["grounding"].doubts] == ["curt", "cold"]
    assert [finding.calls for finding in scores.stages["arguments"].findings] == [[0], [1]]


@pytest.mark.parametrize("body", ["return 1 / 0", "return True", "raise SystemExit(1)"])
def test_a_check_that_crashes_errs_its_stage_alone(checks, body):
    scores = Scorer([checks(f"@check('admission')\ndef fragile(context): {body}")]).score(turn("Hi"))
    assert (scores.outcome, scores.stages["grounding"].verdict) == ("error", "pass")
    assert "The fragile check raised" in scores.stages["admission"].explanation


def test_a_check_cannot_overrule_a_failure(checks):
    scorer = Scorer([checks("@check('grounding')\ndef lenient(context): return passed()")])
    assert scorer.score(turn("Hi", reply="")).stages["grounding"].reason == "empty_reply"


@pytest.mark.parametrize("source", ["def broken(:", "import nowhere", "check('x')"])
def test_a_broken_file_is_named_with_its_line(checks, source):
    with pytest.raises(BadInputError, match=r"checks\.py, line 2"):
        Scorer([checks(source)])


def test_a_regex_that_never_ends_is_an_error(monkeypatch):
    monkeypatch.setattr("evalkit.stages.matchers.REGEX_SECONDS", 0.01)
    case = Case(expected_tool_call={"name": "t", "arguments": {"x": {"$regex": "^(a|aa)+$"}}})
    assert score(turn("Hi", call("t", {"x": "a" * 90 + "!"})), case).stages["arguments"].verdict == "error"


def test_the_fingerprint_follows_what_can_change_a_verdict(checks):
    source = "@check('grounding')\ndef no(c): return failed('no', '')"
    same = [Scorer(), Scorer(levels={"schema": "fail"})]
    others = [Scorer(strict=True), Scorer(levels={"schema": "off"}), Scorer([checks(source)])]
    assert len({scorer.rules.fingerprint for scorer in same}) == 1
    assert len({scorer.rules.fingerprint for scorer in [*same, *others]}) == 4
    assert Scorer([checks(source, "moved.py")]).rules.fingerprint == others[-1].rules.fingerprint


def test_runs_have_in_common_the_most_lenient_levels_and_the_files_they_share(checks):
    file = checks("@check('admission')\ndef no(c): return failed('no', '')")
    strict, plain = Scorer([file], strict=True).rules, Scorer([file]).rules
    scores = Scorer.in_common([strict, plain]).score(MADE_UP)
    assert (scores.failed_stage, scores.doubted) == ("admission", ["grounding"])
    assert Scorer.in_common([strict, Scorer(strict=True).rules]).score(MADE_UP).failed_stage == "grounding"
    file.write_text("raise SystemExit('a changed file is not run')")
    assert Scorer.in_common([strict, plain]).score(MADE_UP).outcome == "pass"


def judged(played, *stages, case=None, scorer=None, decides=True):
    """Each vote finds a fault at its stage, finds none (None), or is `invalid`."""
    votes = []
    for stage in stages:
        if stage in (None, "invalid"):
            votes.append(Vote(label=stage or "correct"))
        else:
            finding = VoteFinding(stage=stage, kind="contradicted", quote="ZX-99812", why="It is not.")
            votes.append(Vote(label="incorrect", findings=[finding]))
    checked = (scorer or Scorer()).score(played, case)
    return ScoredTurn(turn=played, checked=checked, judgement=Judgement(votes=votes, decides=decides)).scores


@pytest.mark.parametrize(
    ("votes", "outcome", "doubted"),
    [
        (("grounding", "grounding", None), "fail", []),
        (("grounding", None, None), "pass", []),
        (("grounding", "selection", None), "pass", []),
        (("grounding", "invalid", None), "pass", ["grounding"]),
    ],
)
def test_two_votes_of_three_decide_a_stage(votes, outcome, doubted):
    scores = judged(MADE_UP, *votes)
    assert (scores.outcome, scores.doubted) == (outcome, doubted)


def test_the_judges_failure_is_marked_as_its_own():
    verdict = judged(MADE_UP, "grounding", "grounding", "grounding").stages["grounding"]
    assert (verdict.reason, verdict.findings[0].by) == ("contradicted", "judge")


def test_a_judge_that_does_not_decide_changes_nothing():
    assert judged(MADE_UP, "grounding", "grounding", "grounding", decides=False) == score(MADE_UP)


def test_the_judge_overturns_no_exact_check_no_label_and_no_level_that_the_user_raised():
    clean = (None, None, None)
    assert judged(MADE_UP, *clean, case=Case(reply_excludes=["gift card"])).outcome == "fail"
    assert judged(MADE_UP, *clean, scorer=Scorer(strict=True)).outcome == "fail"
    labelled = Case(expected_tool_call={"name": "get", "arguments": {}})
    for stage in ("selection", "arguments"):
        assert judged(MADE_UP, stage, stage, stage, case=labelled).outcome == "pass"
        assert judged(MADE_UP, stage, stage, stage).failed_stage == stage
    outage = turn("Where?", broken("get"), reply="The service is down.")
    assert judged(outage, *["execution"] * 3, case=Case(expected_error=True)).outcome == "pass"


def test_the_judge_may_clear_a_wrong_action():
    reply, case = turn("Cancel", reply="The number would help."), Case(expected_action="clarify")
    assert score(reply, case).stages["grounding"].reason == "wrong_action"
    assert judged(reply, None, None, "grounding", case=case).outcome == "pass"


def test_a_wrong_argument_is_quoted_as_the_call_has_it():
    case = Case(expected_tool_call={"name": "mail", "arguments": {"to": "Ann"}})
    scores = score(turn("Mail Ann", call("mail", {"body": "Hi " * 2000, "to": "Bo"})), case)
    assert scores.stages["arguments"].findings[0].quote == '"to": "Bo"'
