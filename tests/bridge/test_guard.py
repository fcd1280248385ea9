"""What the bridge withholds from an agent, and what the model sees meanwhile."""

import pytest

import evalkit
from evalkit.wire import read_request
from tests.support.agents import Scripted, Shopkeeper, definitions
from tests.support.shop import CASES, write_shop

WAYS = [(api, stream) for api in ("chat", "responses", "chained") for stream in (False, True)]


@pytest.fixture
def play(stand_in, tmp_path):
    def play(agent, *steps, case=CASES[0], options=(), **suite):
        stand_in.brain = Scripted(*steps) if steps else stand_in.brain
        shop = write_shop(tmp_path / "shop", [case], **suite)
        [scored] = evalkit.run(shop, agent, out=tmp_path / "out", repetitions=1, **dict(options))
        return scored

    return play


@pytest.mark.parametrize(("api", "stream"), WAYS)
def test_the_model_sees_withheld_calls_and_the_agent_does_not(play, stand_in, api, stream):
    agent = Shopkeeper(api, stream)
    steps = ["cancel_order"], ["cancel_order", "order_status", "cancel_order"], ["order_status"]
    scored = play(agent, *steps, policy={"cancel_order": {"roles": ["manager"]}})

    assert agent.ran == ["order_status", "order_status"]
    assert [[call.name for call in step.calls] for step in scored.turn.steps] == [*steps, []]
    assert [call.result.status for call in scored.turn.calls] == ["denied", "denied", "ok", "denied", "ok"]
    assert scored.scores.stages["admission"].reason == "denied"
    assert scored.turn.reply == 'Result: {"order_id": "A-1001", "status": "shipped"}'
    last = stand_in.requests[-1][1]
    told = [(call.id, call.result.text) for call in read_request(last).calls]
    assert told == [(call.id, call.result.text) for call in scored.turn.calls]
    assert not last.keys() & {"stream", "previous_response_id"}


@pytest.mark.parametrize(
    ("suite", "labels", "source", "status"),
    [
        ({"execute": []}, {}, "placeholder", "ok"),
        ({"execute": [], "tool_results": {"order_status": {"status": "lost"}}}, {}, "canned", "ok"),
        ({}, {"tool_results": {"order_status": {"$error": "gateway timeout"}}}, "canned", "error"),
    ],
)
def test_the_bridge_answers_for_a_tool_that_may_not_run(play, suite, labels, source, status):
    agent = Shopkeeper()
    [call] = play(agent, case=CASES[0] | labels, **suite).turn.calls
    assert (agent.ran, call.result.source, call.result.status) == ([], source, status)


@pytest.mark.parametrize("offered", [("order_status", "wipe_orders"), ("wipe_orders",)])
def test_a_tool_that_the_suite_does_not_list_never_runs(play, offered):
    agent = Shopkeeper(tools=offered)
    turn = play(agent, ["wipe_orders"]).turn
    assert agent.ran == []
    assert turn.calls[0].result.source == "placeholder"
    assert turn.setup.tools_by_name["wipe_orders"].origin == "agent"


def test_a_tool_that_the_agent_lacks_is_not_offered(play):
    scored = play(Shopkeeper(tools=["cancel_order"]))
    assert scored.scores.stages["discovery"].reason == "not_offered"
    assert scored.turn.setup.system_prompt == "Mind the shop."
    assert (
        scored.turn.setup.tools_by_name["cancel_order"].parameters
        == (definitions("cancel_order")[0]["function"]["parameters"])
    )


def test_an_agent_with_no_tools_fails_discovery(play):
    def agent(messages, client):
        return client.chat.completions.create(model="m", messages=messages).choices[0].message.content

    assert play(agent).scores.stages["discovery"].reason == "not_offered"


def test_other_requests_pass_untouched_and_are_no_steps(play, stand_in):
    aside = {"model": "small", "messages": [{"role": "user", "content": "Is this polite?"}], "seed": 2}

    def agent(message, client):
        client.chat.completions.create(**aside)
        return Shopkeeper()(message, client)

    scored = play(agent, options={"variant": "always-enforced"})
    assert stand_in.sent("chat/completions")[0] == aside
    assert (len(scored.turn.steps), scored.scores.outcome) == (2, "pass")


def test_results_are_read_from_a_last_request_that_has_no_tools(play):
    def agent(messages, client):
        ask = client.chat.completions.create
        said = ask(model="m", messages=messages, tools=definitions("order_status")).choices[0].message
        result = {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": str({"error": "down"})}
        ask(model="m", messages=[*messages, said.model_dump(exclude_none=True), result])

    scored = play(agent)
    assert scored.scores.stages["execution"].reason == "tool_error"
    assert scored.turn.reply == scored.turn.steps[-1].text != ""


@pytest.mark.parametrize(("name", "choice"), [("final_result", "auto"), ("wrap_up", "auto")])
def test_an_output_tool_is_let_through_and_is_no_call(play, stand_in, name, choice):
    def agent(messages, client):
        tools = definitions("order_status", name)
        response = client.chat.completions.create(
            model="m", messages=messages, tools=tools, tool_choice=choice
        )
        assert [call.function.name for call in response.choices[0].message.tool_calls] == [name]

    turn = play(agent, ["order_status"], [name], execute=[], options={"output_tools": ["wrap_up"]}).turn
    assert [call.name for call in turn.calls] == ["order_status"]
    assert (turn.ending, turn.reply) == ("finished", '{"order_id": "A-1001"}')


def test_a_forced_call_that_is_withheld_is_not_forced_again(play):
    forced = {"type": "function", "function": {"name": "order_status"}}
    turn = play(Shopkeeper(tool_choice=forced), execute=[]).turn
    assert (turn.ending, len(turn.calls)) == ("finished", 1)


def test_a_server_that_repeats_call_ids(play, monkeypatch):
    monkeypatch.setattr("tests.support.wire_types._id", lambda: "call_0")
    steps = ["order_status"], ["cancel_order"], ["order_status"]
    turn = play(Shopkeeper(), *steps, execute=["order_status"]).turn
    assert [call.result.source for call in turn.calls] == ["tool", "placeholder", "tool"]


def test_a_tool_that_the_bridge_cannot_see_is_refused(play, stand_in):
    agent = Shopkeeper("responses")
    agent.request["tools"].append({"type": "local_shell"})
    with pytest.raises(evalkit.BadInputError, match="'local_shell'"):
        play(agent)
    assert not stand_in.requests


def test_delegation_is_hidden_from_the_agent(play, stand_in):
    class Delegating(Scripted):
        def step(self, conversation, choice):
            step = super().step(conversation, choice)
            if not conversation.steps:
                step.calls[0].raw_arguments = '{"group": "read"}'
            return step

    stand_in.brain, agent = Delegating(["delegate"], ["order_status"]), Shopkeeper()
    groups = {"read": {"tools": ["order_status", "wait_forever"]}, "write": {"tools": ["cancel_order"]}}
    scored = play(agent, groups=groups, options={"routing": {"shortlist": "delegate"}})
    assert (agent.ran, scored.scores.outcome) == (["order_status"], "pass")
