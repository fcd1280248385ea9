import asyncio
import math

import pytest

from evalkit.models.errors import RejectedError
from evalkit.records import NO_TOOL, BadInputError
from evalkit.routing import make_router
from evalkit.routing.routers.logprobs.token_probabilities import name_probabilities
from tests.support import wire_types
from tests.support.routing import TOOLS, Scripted, called, library, talk


def token(chances):
    """The first entry is the token that was written."""
    entries = [{"token": text, "logprob": math.log(chance)} for text, chance in chances.items()]
    return {**entries[0], "top_logprobs": entries}


def completion(*tokens):
    return {"choices": [{"message": {"content": "text"}, "logprobs": {"content": list(tokens)}}]}


def decide(answer, *steps):
    provider = Scripted(answer)
    return asyncio.run(
        make_router("logprobs", provider).decide(talk("BK-7?", *steps), TOOLS)
    ), provider.requests


@pytest.mark.parametrize(
    ("tokens", "shares"),
    [
        ([{"get": 0.8, "reply": 0.1, "The": 0.1}, {"_user": 0.75, "_order": 0.25}], [0.1, 0.1, 0.6, 0.1]),
        ([{"`": 1}, {"Reply": 0.7, "get": 0.3}], [0.1, 0.1, 0.1, 0.7]),
        ([{"get": 1}, {"_order": 1}, {"\n": 0.9, "s": 0.1}], [0.9, 0.1, 0, 0]),
        ([{"get": 1}, {"_order": 1}], [1, 0, 0, 0]),
        ([{"I": 0.9, " reply": 0.1}, {" think": 1}], [0, 0, 0, 0.1]),
    ],
)
def test_probability_follows_the_names_token_by_token(tokens, shares):
    names = ["get_order", "get_orders", "get_user", "reply"]
    found = name_probabilities([token(chances) for chances in tokens], names)
    assert [found.get(name, 0) for name in names] == pytest.approx(shares)


def test_a_decision_from_a_request_that_fits_the_sdk_types():
    decision, [*_, (_, body)] = decide(
        lambda body: completion(token({"get": 0.6, "reply": 0.2, "Sure": 0.2}))
    )
    wire_types.check_request("chat/completions", body)
    assert (decision.choice, decision.probabilities[NO_TOOL]) == ("get_book", pytest.approx(0.25))


def test_an_answer_that_names_no_option_is_a_refusal():
    assert decide(lambda body: completion(token({"Sorry": 1})))[0].choice is None


def test_a_call_made_twice_is_not_picked_again():
    twice = [called("get_book", id="BK-7")] * 2
    assert decide(lambda body: completion(token({"get": 1})), *twice)[0].choice == NO_TOOL


def test_it_adapts_to_a_servers_limits():
    def answer(body):
        if "max_tokens" in body:
            raise RejectedError("Use 'max_completion_tokens' instead.", 400, "max_tokens")
        if body["top_logprobs"] > 5:
            raise RejectedError("must be at most 5", 400, "top_logprobs")
        return completion(token({"get": 1}))

    assert decide(answer)[0].choice == "get_book"


def test_a_server_without_logprobs_stops_the_run():
    with pytest.raises(BadInputError, match="no logprobs"):
        decide(lambda body: {"choices": [{"message": {"content": "get_book"}}]})


def test_a_favourite_answer_is_discounted():
    def answer(body):
        about_a_book = "BK-7" in body["messages"][-1]["content"]
        return completion(token({"search": 0.6, "get": 0.4} if about_a_book else {"search": 0.9, "get": 0.1}))

    tools, provider = TOOLS[:2], Scripted(answer)
    router, conversation = make_router("logprobs", provider), talk("BK-7?", setup=library(tools=tools))
    assert [asyncio.run(router.decide(conversation, tools)).choice for _ in range(2)] == ["get_book"] * 2
    assert len(provider.requests) == 3 + 2
