"""Levels, `--strict` and the judge, on the running path."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

import evalkit
from evalkit.judge import Judge
from evalkit.runs.arms import ProviderDefaults
from evalkit.runs.folder import Run, find_runs
from evalkit.runs.settings import Settings
from tests.support.shop import cancelled, write_shop

CHECKS = """
from evalkit.stages import check, failed

@check("grounding", kind="heuristic")
def too_curt(context):
    if context.turn.case_id == "where":
        return failed("too_curt", "The reply is short.")
"""


@pytest.fixture
def doubting(shop, stand_in):
    """The shop, with a check that doubts the case `where`."""
    write_shop(shop.suite, checks="checks.py")
    (shop.suite / "checks.py").write_text(CHECKS)
    return shop


def run_test(shop, *flags):
    return shop(
        "test", "--suite", shop.suite, "--out", shop.out, "--case", "where", "--case", "cancel", *flags
    )


def by_case(path):
    return {scored.turn.case_id: scored for scored in Run(path)}


def votes_asked(stand_in):
    return [body for body in stand_in.sent("chat/completions") if "tools" not in body]


@pytest.mark.parametrize(
    ("flags", "outcome", "doubted"),
    [
        ([], "pass", ["grounding"]),
        (["--strict"], "fail", []),
        (["--scoring", "too_curt=fail"], "fail", []),
        (["--scoring", "too_curt=off", "--strict"], "pass", []),
    ],
)
def test_a_level_decides_what_a_finding_counts_as(doubting, flags, outcome, doubted):
    assert (
        doubting.experiment("--variant", "as-shipped", "--case", "where", "--no-judge", "--json", *flags) == 0
    )
    [line] = doubting.lines
    assert (line["outcome"], line["doubted"]) == (outcome, doubted)
    rules = Run(doubting.out / "as-shipped").info.scoring
    assert rules.fingerprint and rules.strict == ("--strict" in flags)


def test_a_level_for_no_check_is_refused_before_any_request(doubting, stand_in):
    assert run_test(doubting, "--scoring", "invented_valu=off") == 2
    assert "did you mean 'invented_value'" in doubting.stderr and stand_in.count == 0


def test_each_arm_of_a_study_has_its_own_checks_and_levels(doubting, tmp_path):
    write_shop(tmp_path / "plain")
    study = {
        "settings": {"suite": "shop", "repetitions": 1, "phoenix": False, "judge": False},
        "arms": [
            {"name": "raised", "scoring": {"too_curt": "fail"}},
            {"name": "usual"},
            {"name": "plain", "suite": "plain", "strict": True},
        ],
    }
    (tmp_path / "study.json").write_text(json.dumps(study))
    assert doubting("experiment", "--study", "study.json", "--out", "out", "--scoring", "retry_loop=off") == 0
    scores = {name: by_case(doubting.out / name)["where"].scores for name in ("raised", "usual", "plain")}
    assert [(each.outcome, each.doubted) for each in scores.values()] == [
        ("fail", []),
        ("pass", ["grounding"]),
        ("pass", []),
    ]
    assert Run(doubting.out / "raised").info.scoring.levels == {"retry_loop": "off", "too_curt": "fail"}


def test_the_python_api_takes_the_same_options(doubting):
    run = evalkit.run(doubting.suite, repetitions=1, scoring={"too_curt": "fail"})
    assert by_case(run.path)["where"].scores.failed_stage == "grounding"


def test_an_experiment_judges_every_turn_and_says_once_that_the_exam_was_failed(shop, stand_in):
    assert shop.experiment("--variant", "all") == 0
    assert shop.stderr.count("failed its exam") == 1
    judgements = [scored.judgement for run in find_runs([shop.out]) for scored in run]
    assert len(judgements) == 9 and not any(judgement.decides for judgement in judgements)


def test_the_exam_counts_against_the_budget(shop, stand_in):
    assert shop.experiment("--variant", "as-shipped", "--max-tokens", 50) == 3
    assert "budget" in shop.stderr and "sent 10 model requests" in shop.stdout


@pytest.mark.parametrize("flags", [[], ["--judge"], ["--judge-model", "other"]])
def test_a_test_with_no_doubt_asks_no_judge_and_sets_no_exam(shop, stand_in, flags):
    assert run_test(shop, *flags) == 0
    assert stand_in.count == 4 and not Run(shop.out / "as-shipped").info.provenance.judge_model


def test_a_test_judges_only_the_doubted_turn_and_so_does_its_resume(doubting, stand_in):
    stand_in.passes_exam = True
    assert run_test(doubting) == 0
    turns = by_case(doubting.out / "as-shipped")
    assert turns["where"].judgement.decides and not turns["where"].scores.doubted
    assert turns["cancel"].judgement is None and len(votes_asked(stand_in)) == 10 + 1
    sent = stand_in.count
    assert doubting("test", "--resume", doubting.out) == 0 and stand_in.count == sent


def test_a_test_can_judge_every_turn_or_none(doubting, stand_in):
    assert run_test(doubting, "--no-judge") == 0 and not votes_asked(stand_in)
    shutil.rmtree(doubting.out)
    assert run_test(doubting, "--judge-turns", "all", "--trust-judge") == 0
    assert len(votes_asked(stand_in)) == 2


def test_a_judge_that_nobody_asked_for_is_dropped_when_it_fails_its_exam(doubting, stand_in):
    assert run_test(doubting) == 0
    assert "failed its exam" in doubting.stderr and len(votes_asked(stand_in)) == 10
    assert by_case(doubting.out / "as-shipped")["where"].scores.doubted == ["grounding"]


def test_a_named_judge_that_does_not_exist_is_a_mistake(doubting):
    assert run_test(doubting, "--judge-model", "no-such-model") == 2
    assert "no-such-model" in doubting.stderr


def test_a_resume_with_other_levels_scores_the_stored_turns_again(doubting):
    flags = "--variant", "as-shipped", "--no-judge", "--concurrency", 1, "--max-tokens", 1
    assert doubting.experiment(*flags) == 3
    assert by_case(doubting.out / "as-shipped")["where"].scores.outcome == "pass"
    assert doubting("experiment", "--resume", doubting.out, "--strict", "--max-tokens", 10**6) == 0
    assert by_case(doubting.out / "as-shipped")["where"].scores.outcome == "fail"
    assert Run(doubting.out / "as-shipped").info.scoring.strict


def test_a_resumed_run_of_format_1_ends_with_one_set_of_rules(shop, stand_in, tmp_path):
    shutil.copytree(Path(__file__).with_name("format_1"), tmp_path, dirs_exist_ok=True)
    for file in tmp_path.rglob("run.json"):
        file.write_text(file.read_text().replace("/FOLDER", tmp_path.as_posix()))
    votes = tmp_path / "judged" / "gated" / "judgements.jsonl"
    votes.write_text(votes.read_text().splitlines(keepends=True)[0])
    stand_in.passes_exam = True
    assert shop("experiment", "--resume", "judged/gated") == 0
    run = Run("judged/gated")
    scorer = evalkit.load_suite(run.info.suite_path).scorer
    assert run.info.scoring == scorer.rules
    assert all(scored.checked == scorer.score(scored.turn, scored.case) for scored in run)
    assert {scored.judgement.decides for scored in run} == {False}


def test_an_outage_during_a_late_exam_costs_no_turn(doubting, stand_in, monkeypatch):
    async def outage(*_):
        raise evalkit.IncompleteError("the provider is down")

    with monkeypatch.context() as patch:
        patch.setattr(Judge, "prepare", outage)
        assert run_test(doubting, "--concurrency", 1) == 3
    assert by_case(doubting.out / "as-shipped")["cancel"].scores.outcome == "pass"
    stand_in.passes_exam = True
    assert doubting("test", "--resume", doubting.out) == 0
    assert by_case(doubting.out / "as-shipped")["where"].judgement.decides
    assert cancelled(doubting.suite) == ["A-1002"]


def test_a_keyless_test_starts_no_judge():
    settings = Settings(judge_turns="doubted", judge_optional=True)
    [applied] = asyncio.run(ProviderDefaults(pool=None).applied([settings]))
    assert not applied.judge
