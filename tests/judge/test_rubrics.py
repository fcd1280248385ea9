import json
from pathlib import Path

import pytest

import evalkit
from evalkit.cli import main
from evalkit.judge.rubrics import read_votes
from evalkit.judge.transcript import Transcript
from tests.support.brain import Brain, finding
from tests.support.logs import lookup, write_log
from tests.support.shop import CASES, write_shop
from tests.support.turns import call, turn

PROMISE = "Your refund will arrive by Friday."
NO_DATES = "--rubric", "no_dates=Never promises a refund date."


class RubricBrain(Brain):
    """Holds every rubric broken by a turn that has these words."""

    def __init__(self, words="by Friday", quote=None, names=("no_dates", "polite")):
        self.words, self.quote, self.names = words, quote or words, names

    def vote(self, prompt, number):
        kept = self.words not in prompt.rpartition("The turn to check")[2]
        quote = None if kept else self.quote
        claims = [{"name": name, "why": "It says when.", "quote": quote, "kept": kept} for name in self.names]
        return json.dumps({"findings": [], "rubrics": claims})


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch, stand_in):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALKIT_HOME", str(tmp_path / "home"))
    stand_in.brain = RubricBrain()
    write_log(
        Path("log.jsonl"), {"id": "fine", "messages": lookup()}, {"id": "dated", "messages": lookup(PROMISE)}
    )


def score(capsys, *words):
    status = main(["score", *words, "--json"])
    out, err = capsys.readouterr()
    return status, [json.loads(line) for line in out.splitlines()], err


def judged(capsys, *words, trusted=True):
    trust = ["--trust-judge"] if trusted else []
    return score(capsys, "log.jsonl", "--judge-model", "m", "--out", "run", *NO_DATES, *trust, *words)


def outcomes(lines):
    return [line["rubrics"]["no_dates"]["outcome"] for line in lines]


def test_a_rubric_is_its_own_metric_and_no_stage(capsys, stand_in):
    status, lines, err = judged(
        capsys, "--rubric", "polite=Is polite.", "--fail-under", "rubric:no_dates=100%"
    )
    assert (status, outcomes(lines)) == (1, ["pass", "fail"])
    assert all(line["passed"] for line in lines)
    assert lines[1]["rubrics"]["no_dates"]["votes"] == ["broken"] * 3
    assert "Rubrics broken: no_dates in 1 turn" in err
    requests = [json.dumps(request) for request in stand_in.sent("chat/completions")]
    assert len(requests) == 4 and sum("refund date" in request for request in requests) == 2
    assert evalkit.to_frame(*evalkit.load_runs("run"))["rubric:no_dates"].tolist() == [1, 0]
    assert main(["inspect", "run", "dated"]) == 0
    assert "BROKEN" in capsys.readouterr().out


def test_a_judge_that_failed_its_exam_neither_fails_nor_passes_a_floor(capsys):
    status, lines, err = judged(capsys, "--fail-under", "rubric:no_dates=50%", trusted=False)
    assert (status, outcomes(lines)) == (2, ["unjudged"] * 2)
    assert "annotations alone" in err
    assert outcomes(score(capsys, "run", "--judge", "--trust-judge")[1]) == ["pass", "fail"]


def test_an_invented_quotation_neither_breaks_nor_keeps_a_rubric(capsys, stand_in):
    stand_in.brain = RubricBrain(quote="by Monday")
    status, lines, _ = judged(capsys, "--fail-under", "rubric:no_dates=100%")
    assert (status, outcomes(lines)) == (2, ["pass", "unjudged"])


def test_only_a_reworded_rubric_is_asked_about_again(capsys, stand_in):
    judged(capsys)
    assert outcomes(score(capsys, "run", "--judge", "--trust-judge")[1]) == ["pass", "fail"]
    assert len(stand_in.sent("chat/completions")) == 4
    score(capsys, "run", "--judge", "--trust-judge", "--rubric", "no_dates=Names no day.")
    assert len(stand_in.sent("chat/completions")) == 6


def test_nothing_is_sent_for_a_rubric_without_the_judge(capsys, stand_in):
    status, _, err = score(capsys, "log.jsonl", *NO_DATES)
    assert status == 2 and "--judge" in err and stand_in.count == 0


@pytest.mark.parametrize(
    ("claim", "reply", "label"),
    [
        ({"kept": False, "quote": "by friday"}, PROMISE, "broken"),
        ({"kept": False, "quote": "When is my refund"}, PROMISE, "invalid"),
        ({"kept": False, "quote": "When is my refund"}, "", "broken"),
        ({"kept": False, "quote": "paid on Tuesday"}, PROMISE, "invalid"),
        ({"kept": False, "quote": None}, PROMISE, "invalid"),
        ({"kept": "no"}, PROMISE, "invalid"),
        ({"kept": True, "name": "other"}, PROMISE, "invalid"),
        ({"kept": True}, PROMISE, "kept"),
    ],
)
def test_only_the_agents_own_words_break_a_rubric(claim, reply, label):
    subject = turn("When is my refund?", call("refund", {}, "paid on Tuesday"), reply=reply, tools=["refund"])
    answer = json.dumps({"rubrics": [{"name": "r", **claim}]})
    assert read_votes(answer, {"r": "No dates."}, Transcript(subject))["r"].label == label


def test_a_run_keeps_its_judge_and_another_votes_on_every_turn_anew(capsys, stand_in):
    def models():
        return [request["model"] for request in stand_in.sent("chat/completions")]

    limits = "--max-tokens", "1", "--concurrency", "1"
    assert score(capsys, "log.jsonl", "--judge-model", "m", "--trust-judge", "--out", "run", *limits)[0] == 3
    assert score(capsys, "run", "--judge", "--trust-judge")[0] == 0
    assert models() == ["m", "m"]
    status, lines, _ = score(capsys, "run", "--judge-model", "other", "--trust-judge", *limits)
    assert (status, [line["judge"] for line in lines]) == (3, ["correct", None])
    assert evalkit.load_runs("run")[0].info.provenance.judge_model == "other"


def test_a_dropped_finding_is_counted_and_clears_no_doubt(capsys, stand_in):
    stand_in.brain = Brain()
    stand_in.brain.findings = lambda *_: [finding("grounding", "unsupported", "words that it never said")]
    write_log(Path("log.jsonl"), {"messages": lookup("It has shipped, with tracking code ZX-99812.")})
    _, [line], err = score(capsys, "log.jsonl", "--judge-model", "m", "--trust-judge")
    assert (line["judge"], line["doubted"]) == ("correct", ["grounding"])
    assert "3 findings" in err


def test_a_build_fails_on_a_broken_rubric_at_one_request_a_turn(shop, stand_in):
    stand_in.brain = RubricBrain("cancelled")
    write_shop(shop.suite, CASES[:2], rubrics={"no_dates": "Never promises a date.", "polite": "Is polite."})
    assert shop("test", "--suite", shop.suite, "--out", shop.out, "--trust-judge") == 1
    assert "PASS where" in shop.stdout and "FAIL cancel" in shop.stdout and "rubric:polite" in shop.stdout
    assert sum("response_format" in request for request in stand_in.sent("chat/completions")) == 2
    [run] = evalkit.load_runs(shop.out)
    assert [scored.line()["judge"] for scored in run] == [None, None]
