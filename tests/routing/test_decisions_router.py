import asyncio

import pytest
from openai.types import Decision

from evalkit.records import NO_TOOL, BadInputError, Tool
from evalkit.routing import make_router
from tests.support import wire_types
from tests.support.routing import NAMES, TOOLS, Scripted, called, earlier, library, narrow, talk

CHOICE = {
    "type": "choice",
    "choice": "get_book",
    "confidence": 0.77,
    "probabilities": [{"value": "get_book", "probability": 0.8}, {"value": NO_TOOL, "probability": 0.2}],
}


def ask(conversation, answer=CHOICE, tools=TOOLS):
    usage = {
        **dict.fromkeys(("input_tokens", "output_tokens", "total_tokens"), 0),
        "input_tokens_details": {"cache_write_tokens": 0, "cached_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    }
    reply = Decision.model_validate({"answers": [answer], "model": "gpt-6-luna", "usage": usage}).model_dump()
    provider = Scripted(lambda body: reply)
    return asyncio.run(make_router("decisions", provider).decide(conversation, tools)), provider.requests


def test_the_request_fits_the_sdk_types_and_pairs_each_output_with_its_call():
    history = [earlier("Any thrillers?", "BK-7.", called("search_books"))]
    setup = library(system_prompt="Be brief.")
    _, [(path, body)] = ask(talk("Tell me more", called("get_book"), history=history, setup=setup))
    wire_types.check_request("decisions", body)
    assert (path, body["model"]) == ("/decisions", "gpt-6-luna")
    assert [choice["value"] for choice in body["questions"][0]["choices"]] == [*NAMES, NO_TOOL]
    call = ["function_call", "function_call_output"]
    kinds = [item.get("role") or item["type"] for item in body["input"]]
    assert kinds == ["system", "user", *call, "assistant", "user", *call]
    first, its_output, second, output = (item["call_id"] for item in body["input"] if "call_id" in item)
    assert first == its_output != second == output


def test_the_answer_keeps_its_own_confidence_and_covers_every_option():
    decision, _ = ask(talk("BK-7?"))
    assert (decision.choice, decision.confidence, decision.usage.prompt_tokens) == ("get_book", 0.77, 7)
    assert decision.probabilities == dict.fromkeys(NAMES, 0) | {"get_book": 0.8, NO_TOOL: 0.2}


@pytest.mark.parametrize(
    "answer", [{"type": "refusal"}, CHOICE | {"choice": "not_offered"}, CHOICE | {"choice": True}]
)
def test_a_refusal_or_a_stray_answer_is_no_choice(answer):
    decision, _ = ask(talk("BK-7?"), answer)
    assert (decision.choice, decision.confidence) == (None, None)


def test_with_no_tools_nothing_is_sent():
    decision, requests = ask(talk("Hello"), tools=[])
    assert (decision.choice, requests) == (NO_TOOL, [])


def test_more_than_254_tools_are_shortlisted_first():
    tools = [Tool(name="gauge" + "_" * number, description="Read a gauge.") for number in range(255)] + TOOLS
    last = tools[254].name
    conversation = talk("Cancel LN-1", setup=library(tools=tools, always_offered=[last]))
    with pytest.raises(BadInputError, match="254"):
        ask(conversation, tools=tools)
    [shortlist] = narrow(conversation, router="decisions")
    assert (len(shortlist.kept), shortlist.cause) == (254, "not_routed")
    assert {"cancel_loan", last} <= set(shortlist.kept)
    assert narrow(conversation, router="embedding") == []
