import asyncio
import math

import pytest

from evalkit.judge import Judge
from evalkit.models.sharing import Answer
from evalkit.records import ScoredTurn, Usage
from evalkit.stages import score
from tests.support.turns import broken, call, turn

SURE = {"Yes": 0.9, "No": 0.01, "faith": 0.9, "fault": 0.01}


class SmallModel:
    """Gives each question the tokens and probabilities that are listed for a phrase in it."""

    model, local, endpoint = "local", True, "local"

    def __init__(self, answers):
        self.answers = answers
        self.questions = []

    async def post(self, path, body):
        question = body["messages"][-1]["content"].splitlines()[-1]
        self.questions.append(question)
        tokens = next((tokens for phrase, tokens in self.answers.items() if phrase in question), SURE)
        top = [{"token": token, "logprob": math.log(share)} for token, share in tokens.items()]
        return Answer({"choices": [{"logprobs": {"content": [{"top_logprobs": top}]}}]}, Usage(requests=1))


def judged(model, *calls):
    subject = turn("Is A-1 late?", *calls, tools=["order"])
    return asyncio.run(Judge(model, trusted=True).judge(ScoredTurn(turn=subject, checked=score(subject))))


@pytest.mark.parametrize(("fault", "failing"), [(0.1, 0), (0.4, 1), (0.6, 2), (0.9, 3)])
def test_the_votes_follow_the_models_probability_and_decide_no_stage(fault, failing):
    model = SmallModel({"faithful": {"Fault": fault / 2, " faith": (1 - fault) / 2, "The": 0.3, "fa": 0.2}})
    judgement = judged(model, call("order", {"id": "A-1"}))
    assert sum(vote.failed == ["use_of_result"] for vote in judgement.votes) == failing
    assert not judgement.decides and judgement.usage.requests == 3


def test_after_a_failed_call_the_reply_need_only_admit_it():
    model = SmallModel({"faithful": {"fault": 1}})
    assert judged(model, broken("order")).label == "correct"
    assert "admit" in model.questions[-1]


def test_a_call_that_was_needed_and_not_made_fails_tool_choice():
    assert judged(SmallModel({"Should": {"Yes": 1}})).votes[0].failed == ["tool_choice"]


@pytest.mark.parametrize("calls", [[], [call("order", {"id": "A-1"})], [broken("order")]])
def test_a_weak_model_that_says_yes_to_everything_fails_no_turn(calls):
    model = SmallModel({"": {"Yes": 1}})
    model.model = "weak.gguf"
    assert judged(model, *calls).label == "correct"


def test_an_answer_that_is_neither_word_is_no_vote():
    assert judged(SmallModel({"Should": {"Perhaps": 1}})).label == "undecided"
