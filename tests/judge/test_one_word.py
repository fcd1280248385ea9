import asyncio
import math

import pytest

from evalkit.judge import Judge
from evalkit.models.sharing import Answer
from evalkit.records import ScoredTurn, Tool, Usage
from evalkit.stages import score
from tests.support.turns import call, turn

TOOLS = [
    Tool(name="order", parameters={"properties": {"id": {}, "unit": {}}, "required": ["id"]}),
    Tool(name="help"),
]
LOOKUP = call("order", {"id": "A-1"}, "late")


class SmallModel:
    """Gives each question the tokens and probabilities that are listed for a word in it."""

    model, local, endpoint = "local", True, "local"

    def __init__(self, **answers):
        self.answers = answers
        self.prompts = []

    async def post(self, path, body):
        self.prompts.append(body["messages"][-1]["content"])
        question = self.prompts[-1].splitlines()[-1]
        listed = (tokens for word, tokens in self.answers.items() if word in question)
        tokens = next(listed, {"A": 0.5, "Yes": 0.5})
        top = [{"token": token, "logprob": math.log(share)} for token, share in tokens.items()]
        return Answer({"choices": [{"logprobs": {"content": [{"top_logprobs": top}]}}]}, Usage(requests=1))


def judged(model, *calls, tools=TOOLS):
    subject = turn("Is A-1 late?", *calls, tools=tools)
    return asyncio.run(Judge(model, trusted=True).judge(ScoredTurn(turn=subject, checked=score(subject))))


@pytest.mark.parametrize(("fault", "failing"), [(0.1, 0), (0.4, 1), (0.6, 2), (0.9, 3)])
def test_the_votes_follow_the_models_probability_and_decide_no_stage(fault, failing):
    judgement = judged(SmallModel(agree={"No": fault / 2, " yes": (1 - fault) / 2, "The": 0.5}), LOOKUP)
    assert sum(vote.failed == ["use_of_result"] for vote in judgement.votes) == failing
    assert not judgement.decides and judgement.usage.requests == 2


def test_the_model_chooses_a_tool_before_it_sees_the_agents_choice():
    model = SmallModel(letter={"C": 0.99, "A": 0.01})
    assert judged(model, LOOKUP).votes[0].failed == ["tool_choice"]
    assert "C. No tool" in model.prompts[0] and "Call:" not in model.prompts[0]


def test_the_agents_choice_stands_when_the_model_only_leans_to_another():
    assert judged(SmallModel(letter={"B": 0.8, "A": 0.2}), LOOKUP).label == "correct"


@pytest.mark.parametrize(("mentioned", "failed"), [("Yes", ["tool_choice"]), ("No", [])])
def test_a_call_is_missing_only_if_the_user_gave_what_it_needs(mentioned, failed):
    assert judged(SmallModel(specific={mentioned: 1})).votes[0].failed == failed


@pytest.mark.parametrize(
    ("arguments", "failed"),
    [({"id": "Z-9"}, ["arguments"]), ({"id": "a-1", "unit": "days"}, []), ({"id": "the late one"}, [])],
)
def test_only_a_required_word_with_no_source_is_questioned(arguments, failed):
    assert judged(SmallModel(mention={"No": 1}), call("order", arguments)).votes[0].failed == failed


def test_a_called_tool_is_among_the_options_however_many_tools_there_are():
    model = SmallModel(letter={"S": 1})
    many = [Tool(name=f"tool_{number}") for number in range(50)]
    assert judged(model, call("tool_49"), tools=many).label == "correct"
    assert "S. tool_49()" in model.prompts[0] and "T. No tool" in model.prompts[0]


def test_an_answer_that_is_no_option_is_no_vote():
    assert judged(SmallModel(letter={"Perhaps": 1})).label == "undecided"
