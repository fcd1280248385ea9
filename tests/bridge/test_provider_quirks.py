"""What providers put in their answers, and expect to get back, survives the bridge."""

import json

import openai
import pytest

import evalkit
from tests.support.agents import definitions
from tests.support.shop import CASES, write_shop
from tests.support.vendors import Vendors

ORDER = '{"order_id": "A-1001"}'
STATUS, CANCEL = definitions("order_status", "cancel_order", api="responses")
SHOP = {"type": "namespace", "name": "shop", "description": "Orders.", "tools": [STATUS, CANCEL]}
SEARCH = [
    {"type": "tool_search_call", "call_id": "s", "execution": "client", "arguments": {}},
    {"type": "tool_search_output", "call_id": "s", "execution": "client", "tools": [SHOP]},
]
OFFERS = {
    "namespace": ([SHOP], []),
    "additional_tools": ([], [{"type": "additional_tools", "role": "developer", "tools": [STATUS, CANCEL]}]),
    "tool_search_output": ([{"type": "tool_search"}], SEARCH),
}


class Playback(Vendors):
    """Gives `answers` in turn."""

    def _handle(self, url, headers, body):
        self.requests.append(body)
        return 200, json.dumps(self.answers.pop(0))


@pytest.fixture
def provider(stand_in):
    with Playback() as server:
        server.client = openai.OpenAI(base_url=server.url, api_key="made-up")
        yield server


def play(agent, tmp_path, **options):
    shop = write_shop(tmp_path / "shop", CASES[:1], policy={"cancel_order": {"roles": ["manager"]}})
    [scored] = evalkit.run(shop, agent, out=tmp_path / "out", repetitions=1, **options)
    return scored


def call(name):
    return {"type": "function_call", "call_id": name, "name": name, "namespace": "shop", "arguments": ORDER}


def says(text, phase):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": text, "role": "assistant", "phase": phase, "content": content}


def on_responses(client, tools, items, ran):
    def agent(message):
        said = [{"role": "user", "content": message}, *items]
        while True:
            response = client.responses.create(model="m", input=said, tools=tools)
            calls = [item for item in response.output if item.type == "function_call"]
            if not calls:
                return response
            ran.extend((each.namespace, each.name) for each in calls)
            said += [item.to_dict() for item in response.output]
            said += [
                {"type": "function_call_output", "call_id": it.call_id, "output": "Shipped."} for it in calls
            ]

    return agent


@pytest.mark.parametrize("offer", OFFERS)
def test_tools_outside_the_plain_list_are_known_and_guarded(provider, tmp_path, offer):
    first = [says("Let me look.", "commentary"), call("cancel_order"), call("order_status")]
    last = [says("Nearly there.", "commentary"), says("Shipped.", "final_answer")]
    provider.answers, ran = [{"id": "1", "output": first}, {"id": "2", "output": last}], []
    turn = play(on_responses(provider.client, *OFFERS[offer], ran), tmp_path).turn
    assert ran == [("shop", "order_status")]
    assert [each.result.status for each in turn.calls] == ["denied", "ok"]
    assert turn.reply == "Shipped."
    sent = provider.requests[-1]["input"][-5:]
    assert sent[:3] == first and [item["call_id"] for item in sent[3:]] == ["cancel_order", "order_status"]
    assert str(provider.requests[-1]).count("'text': 'Let me look.'") == 1


@pytest.mark.parametrize("offer", OFFERS)
def test_a_variant_narrows_tools_where_they_are(provider, tmp_path, offer):
    provider.answers = [{"output": [call("order_status")]}, {"output": [says("Shipped.", "final_answer")]}]
    agent = on_responses(provider.client, *OFFERS[offer], [])
    assert play(agent, tmp_path, variant="narrowed", threshold=0.01).scores.outcome == "pass"
    first = json.dumps(provider.requests[0])
    assert first.count("Find where an order is.") == 1 and "cancel_order" not in first
    assert ('"namespace"' in first) == (offer != "additional_tools")


def test_two_tools_of_one_name_are_refused(provider, tmp_path):
    with pytest.raises(evalkit.BadInputError, match="in different namespaces"):
        play(on_responses(provider.client, [SHOP, SHOP | {"name": "bank"}], [], []), tmp_path)
    assert not provider.requests


def test_extra_content_comes_back_with_calls_whose_ids_were_replaced(provider, tmp_path):
    def signed(name):
        extra = {"google": {"thought_signature": f"for {name}"}}
        return {
            "id": "",
            "type": "function",
            "function": {"name": name, "arguments": ORDER},
            "extra_content": extra,
        }

    def agent(message):
        said, tools = [{"role": "user", "content": message}], definitions("order_status", "cancel_order")
        while True:
            answer = provider.client.chat.completions.create(model="m", messages=said, tools=tools)
            message = answer.choices[0].message
            if not message.tool_calls:
                return message.content
            said += [
                message,
                {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Shipped."},
            ]

    steps = [[signed("cancel_order"), signed("order_status")], [signed("order_status")], None]
    provider.answers = [
        {"choices": [{"message": {"role": "assistant", "content": "Shipped.", "tool_calls": calls}}]}
        for calls in steps
    ]
    play(agent, tmp_path)
    sent = [each for message in provider.requests[-1]["messages"] for each in message.get("tool_calls", [])]
    assert len({each["id"] for each in sent}) == 3
    assert [each | {"id": ""} for each in sent] == steps[0] + steps[1]
