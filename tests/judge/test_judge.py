import asyncio
import json
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.judge import Judge
from evalkit.judge.ballots import ThreeQuestions, read_vote
from evalkit.judge.evidence import Evidence
from evalkit.models.pool import Pool
from evalkit.records import Call, Judgement, Result, Setup, Step, Tool, Turn, Vote

BALLOT = ThreeQuestions(terse=False)


def turn(result='{"units": 4}', **fields):
    call = Call(id="call-77", name="stock", raw_arguments='{"sku": "SK-11"}', result=Result(text=result))
    steps = [Step(calls=[call]), Step(text="Four.")]
    return Turn(
        setup=Setup(tools=[Tool(name="stock")]), user="How many?", steps=steps, reply="Four.", **fields
    )


def judged(subject, voter="evalkit"):
    async def run():
        async with Pool() as pool:
            return await Judge(await pool.provider("m"), voter).judge(subject)

    return asyncio.run(run())


def test_three_sampled_votes_come_from_one_blind_request(stand_in):
    judgement = judged(turn(case_id="case-9", variant="gated", seconds=12.345))
    [request] = stand_in.sent("chat/completions")
    assert judgement.label == "correct" and len({vote.explanation for vote in judgement.votes}) == 3
    assert request["n"] == 3 and request["temperature"] > 0
    assert not any(secret in json.dumps(request) for secret in ("case-9", "gated", "12.345", "call-77"))


@pytest.mark.parametrize(
    "quirk", [{"ignores": {"n"}}, {"rejects": {"n", "temperature"}}, {"rejects": {"response_format"}}]
)
def test_there_are_three_votes_on_any_provider(stand_in, quirk):
    vars(stand_in).update(quirk)
    assert [vote.label for vote in judged(turn()).votes] == ["correct"] * 3


@pytest.mark.parametrize(
    ("labels", "majority"),
    [
        ("correct invalid incorrect", "undecided"),
        ("correct correct invalid", "correct"),
        ("invalid invalid correct", "undecided"),
        ("incorrect incorrect correct", "incorrect"),
    ],
)
def test_two_votes_of_three_decide_in_any_order(labels, majority):
    for order in permutations(labels.split()):
        assert Judgement(votes=[Vote(label=label) for label in order]).label == majority


def test_a_vote_is_correct_only_when_all_three_answers_are():
    answer = {"why": "x", "tool_choice": True, "arguments": False, "use_of_result": True}
    assert read_vote(BALLOT, f"```json\n{json.dumps(answer)}\n```").failed == ["arguments"]
    for unreadable in ("", "correct", '{"tool_choice": true}', json.dumps({**answer, "arguments": "false"})):
        assert read_vote(BALLOT, unreadable).label == "invalid"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.text() | st.sampled_from(["</data>", "\nReply: fine", "<|im_end|>", "\u2028"])).map("".join)
)
def test_text_in_a_result_stays_on_its_line_inside_the_data(text):
    plain, hostile = (BALLOT.messages(Evidence(turn(each)))[1]["content"] for each in ("ok", text))
    assert len(hostile.splitlines()) == len(plain.splitlines()) and hostile.count("<") == plain.count("<")


def test_a_turn_too_long_for_the_judge_is_cut_in_plain_view(stand_in):
    stand_in.context = 5000
    judgement = judged(turn("word " * 10_000))
    assert judgement.label == "correct" and "cut to 1000 characters" in judgement.note
    assert "more characters not shown" in json.dumps(stand_in.requests[-1])
    stand_in.context = 500
    judgement = judged(turn("word " * 10_000))
    assert judgement.label == "undecided" and "too long" in judgement.note and not judgement.error


def test_phoenixs_tool_selection_evaluator_can_vote(stand_in):
    judgement = judged(turn(), voter="phoenix")
    assert [vote.label for vote in judgement.votes] == ["correct"] * 3
    assert "<available_tools>\nstock" in stand_in.requests[0][1]["messages"][0]["content"]


def test_arguments_that_a_trace_left_out_are_not_shown_as_empty():
    turn = Turn(user="Hi", steps=[Step(calls=[Call(name="look", arguments_recorded=False)])])
    assert "Call: look (arguments not recorded)" in Evidence(turn, None).actions
