"""The gate inside Anthropic's and Azure's clients."""

import asyncio

import anthropic
import openai
import pytest

import evalkit
from evalkit.records import NO_TOOL, Decision
from evalkit.routing import Router
from tests.support.agents import DESCRIPTIONS, SCHEMA, Shopkeeper
from tests.support.brain import Brain
from tests.support.vendors import KEYS, Vendors

WHERE = "Where is order A-1001?"
REQUEST = {
    "model": "claude",
    "max_tokens": 2000,
    "messages": [{"role": "user", "content": WHERE}],
    "tools": [{"name": name, "description": it, "input_schema": SCHEMA} for name, it in DESCRIPTIONS.items()],
}


class Contrary(Brain):
    def route(self, conversation, tools):
        return NO_TOOL if conversation.steps else "cancel_order", 0.9


class Cancelling(Router):
    name = "embedding"

    async def decide(self, conversation, tools):
        choice, _ = Contrary().route(conversation, tools)
        return Decision(router=self.name, choice=choice, confidence=0.9)


@pytest.fixture
def vendors():
    with Vendors() as server:
        server.brain = Contrary()
        yield server


@pytest.fixture
def gated(vendors, monkeypatch):
    """Makes a gated Anthropic client, whose router picks what its chat model would not."""
    monkeypatch.setattr("evalkit.api.gating.make_router", lambda name, provider: Cancelling())

    def gated(kind=anthropic.Anthropic, key=KEYS["anthropic"]):
        return evalkit.gate(kind(base_url=vendors.url, api_key=key), threshold=0.5)

    return gated


@pytest.mark.parametrize("extra", [{}, {"thinking": {"type": "enabled", "budget_tokens": 1024}}])
def test_anthropic_is_held_to_the_pick_even_while_it_thinks(gated, vendors, extra):
    client = gated()
    with client.messages.stream(**REQUEST, **extra) as events:
        answer = events.get_final_message()
    call = answer.content[-1]
    assert (call.name, call.input) == ("cancel_order", {"order_id": "A-1001"})
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "Cancelled."}
    said = [{"role": "assistant", "content": answer.content}, {"role": "user", "content": [result]}]
    request = REQUEST | extra | {"messages": REQUEST["messages"] + said}
    with client.messages.stream(**request) as events:
        assert "Cancelled." in events.get_final_text()
    assert [body.get("stream") for body in (vendors.requests[0], vendors.requests[-1])] == [None, True]


def test_an_async_anthropic_client(gated):
    answer = asyncio.run(gated(anthropic.AsyncAnthropic).messages.create(**REQUEST))
    assert answer.content[-1].name == "cancel_order"


def test_anthropic_s_errors_and_other_requests_are_its_own(gated):
    with pytest.raises(anthropic.AuthenticationError):
        gated(key="wrong").messages.create(**REQUEST)
    counted = gated().messages.count_tokens(
        model="claude", messages=REQUEST["messages"], tools=REQUEST["tools"]
    )
    assert counted.input_tokens == 7


@pytest.mark.parametrize("deployment", [None, "gpt"])
def test_azure_s_router_is_asked_under_v1(vendors, deployment):
    client = openai.AzureOpenAI(
        azure_endpoint=vendors.url,
        azure_deployment=deployment,
        api_key=KEYS["azure"],
        api_version="2025-04-01",
    )
    agent = Shopkeeper(model="gpt")
    agent(WHERE, evalkit.gate(client, threshold=0.5))
    assert agent.ran == ["cancel_order"]
    chat = "/openai/deployments/gpt/chat/completions?api-version=2025-04-01"
    assert vendors.urls == ["/openai/v1/decisions?api-version=v1", chat] * 2


def test_a_pin_that_gets_a_404_does_not_reach_the_caller(gated, vendors, monkeypatch):
    handle = vendors._handle

    def refusing(url, headers, body):
        return handle("/no-endpoints" if "tool_choice" in body else url, headers, body)

    monkeypatch.setattr(vendors, "_handle", refusing)
    assert gated().messages.create(**REQUEST).content[-1].name == "cancel_order"


def test_what_the_gate_cannot_steer_is_refused(vendors):
    with pytest.raises(evalkit.BadInputError, match="got object"):
        evalkit.gate(object(), threshold=0.5)
    client = anthropic.Anthropic(base_url=vendors.url, api_key=KEYS["anthropic"])
    with pytest.raises(evalkit.BadInputError, match="does not serve the decisions router"):
        evalkit.gate(client, threshold=0.5, router="decisions")
