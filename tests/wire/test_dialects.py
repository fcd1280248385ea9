"""Each dialect, written by its own library where one is installed."""

import json

import pytest

from evalkit.logs import read_rows
from evalkit.records import UNOBSERVED_CALLS
from evalkit.wire import read_request, read_response, responses
from evalkit.wire.bodies import join_stream
from tests.support.logs import (
    ARGUMENTS,
    ASKED,
    FOUND,
    LOOKUP,
    ORDER,
    REPLY,
    SCHEMA,
    TOOLS,
    calls,
    result,
    says,
    story,
    turns_of,
    user,
)


def test_langchain_in_each_of_its_serialisations():
    from langchain_core import messages as m
    from langchain_core.load import dumpd

    said = [
        m.HumanMessage(ASKED),
        m.AIMessage("", tool_calls=[{"name": "get_order", "args": ORDER, "id": "c"}]),
        m.ToolMessage(FOUND, tool_call_id="c", id="its-own", status="error"),
        m.AIMessageChunk([{"type": "reasoning", "reasoning": "Hm"}, {"type": "text", "text": REPLY}]),
    ]
    for written in ([it.model_dump() for it in said], m.messages_to_dict(said), dumpd(said)):
        (turn,) = turns_of(written)
        assert (story(turn), turn.calls[0].failed, turn.unobserved) == (LOOKUP, True, [])


def test_langchain_calls_that_did_not_parse_or_that_only_the_provider_wrote():
    invalid = {"name": "get_order", "args": "{oops", "id": "c"}
    (turn,) = turns_of([user(), {"type": "ai", "content": "", "invalid_tool_calls": [invalid]}])
    assert (turn.calls[0].name, turn.calls[0].arguments) == ("get_order", None)
    old = {"type": "ai", "content": "", "additional_kwargs": {"tool_calls": calls()["tool_calls"]}}
    assert story(turns_of([user(), old, result(), says()])[0]) == LOOKUP


def test_a_pydantic_ai_run_with_a_retry_and_an_output_tool():
    from pydantic_ai import Agent, ModelRetry
    from pydantic_ai.models.test import TestModel

    agent = Agent(TestModel(custom_output_args=[7]), output_type=list[int], instructions="Be brief.")
    tries = []

    @agent.tool_plain
    def get_order(order_id: str) -> str:
        tries.append(order_id)
        if len(tries) == 1:
            raise ModelRetry("Not that one.")
        return FOUND

    (turn,) = turns_of(json.loads(agent.run_sync(ASKED).all_messages_json()))
    assert [(call.name, call.failed) for call in turn.calls] == [("get_order", True), ("get_order", False)]
    assert (turn.user, json.loads(turn.reply), turn.unobserved) == (ASKED, {"response": [7]}, [])
    assert "Be brief." in turn.setup.system_prompt


@pytest.mark.parametrize("by_alias", [True, False])
def test_gemini_bodies_in_either_case(by_alias):
    types = pytest.importorskip("google.genai.types")

    def dump(value):
        return value.model_dump(mode="json", by_alias=by_alias)

    contents = [
        types.UserContent(ASKED),
        types.ModelContent(types.Part.from_function_call(name="get_order", args=ORDER)),
        types.UserContent(types.Part.from_function_response(name="get_order", response=json.loads(FOUND))),
    ]
    schema = types.Schema(type="OBJECT", properties={"type": types.Schema(type="STRING", nullable=True)})
    declared = types.Tool(function_declarations=[{"name": "get_order", "parameters": schema}])
    config = types.GenerateContentConfig(system_instruction="Be brief.", tools=[declared])
    answer = types.ModelContent([types.Part(text="Hm", thought=True), types.Part(text=REPLY)])
    usage = {"prompt_token_count": 9, "candidates_token_count": 2, "total_token_count": 30}
    response = types.GenerateContentResponse(candidates=[{"content": answer}], usage_metadata=usage)
    request = {"contents": list(map(dump, contents)), "config": dump(config)}
    (turn,) = turns_of({"request": request, "response": dump(response)})
    assert (story(turn), turn.setup.system_prompt, turn.usages[0].tokens) == (LOOKUP, "Be brief.", 30)
    assert turn.setup.tools[0].parameters["properties"] == {"type": {"type": ["string", "null"]}}


TEXT = {"type": "text", "text": REPLY}
CALLED = {"toolCallId": "c", "toolName": "get_order"}
INVOCATION = {**CALLED, "state": "result", "args": ORDER, "result": json.loads(FOUND)}
STEP = {"type": "step-start"}
AI_SDK = {
    "model messages": [
        says([{"type": "tool-call", **CALLED, "input": ORDER}]),
        result([{"type": "tool-result", **CALLED, "output": {"type": "text", "value": FOUND}}], None),
        says([TEXT]),
    ],
    "core messages of version 4": [
        says([{"type": "tool-call", **CALLED, "args": ORDER}]),
        result([{"type": "tool-result", **CALLED, "result": FOUND}], None),
        says(),
    ],
    "UI message": [
        {
            "role": "assistant",
            "parts": [
                STEP,
                {"type": "text", "text": "Let me look."},
                {"type": "tool-get_order", "toolCallId": "c", "state": "output-available"}
                | {"input": ORDER, "output": FOUND},
                STEP,
                {"type": "data-spinner", "data": {}},
                TEXT,
            ],
        }
    ],
    "UI message of version 4": [says() | {"toolInvocations": [INVOCATION]}],
    "Mastra": [
        says({"format": 2, "parts": [{"type": "tool-invocation", "toolInvocation": INVOCATION}, TEXT]})
    ],
}


@pytest.mark.parametrize("form", AI_SDK)
def test_the_ai_sdk(form):
    (turn,) = turns_of([user(), *AI_SDK[form]])
    assert (story(turn), len(turn.steps), turn.unobserved) == (LOOKUP, 2, [])


@pytest.mark.parametrize(
    "output", [{"type": "error-text", "value": "down"}, {"type": "execution-denied", "reason": "no"}]
)
def test_an_ai_sdk_result_that_failed(output):
    answer = result([{"type": "tool-result", **CALLED, "output": output}], None)
    assert turns_of([user(), AI_SDK["model messages"][0], answer])[0].calls[0].failed


def test_ollama_results_pair_by_name():
    named = {"role": "tool", "tool_name": "y", "content": "Y"}
    (turn,) = turns_of([user(), calls(("", "x"), ("", "y")), named])
    assert [call.result and call.result.text for call in turn.calls] == [None, "Y"]


PIECES = ['{"order_id"', ': "A-1002"}']
STREAMS = {
    "gemini": [
        {"candidates": [{"content": {"parts": [{"text": "Let me "}]}}]},
        {"candidates": [{"content": {"parts": [{"text": "look."}]}}]},
        {"candidates": [{"content": {"parts": [{"functionCall": {"name": "get_order", "args": ORDER}}]}}]},
        {"candidates": [{"finishReason": "STOP"}]},
    ],
    "bedrock": [
        {"messageStart": {"role": "assistant"}},
        {"contentBlockDelta": {"contentBlockIndex": 0, "delta": {"text": "Let me look."}}},
        {"contentBlockStart": {"contentBlockIndex": 1, "start": {"toolUse": {"name": "get_order"}}}},
        *(
            {"contentBlockDelta": {"contentBlockIndex": 1, "delta": {"toolUse": {"input": it}}}}
            for it in PIECES
        ),
        {"messageStop": {"stopReason": "tool_use"}},
    ],
    "ollama": [
        {"message": says("Let me "), "done": False},
        {"message": calls(arguments=ORDER) | {"content": "look."}, "done": False},
        {"message": says(""), "done": True},
    ],
}


@pytest.mark.parametrize("api", STREAMS)
def test_streams_of_the_other_providers(api):
    step = read_response(join_stream("\n".join(map(json.dumps, STREAMS[api]))))
    assert (step.text, [call.arguments for call in step.calls]) == ("Let me look.", [ORDER])
    assert "error" in join_stream(STREAMS[api][:-1])


def test_whole_calls_streamed_at_one_index_without_ids_stay_apart():
    piece = {"index": 0, "function": {"name": "get_order", "arguments": ARGUMENTS}}
    chunk = {"choices": [{"delta": {"tool_calls": [piece]}, "finish_reason": "tool_calls"}]}
    assert [call.arguments for call in read_response(join_stream([chunk, chunk])).calls] == [ORDER, ORDER]


def test_responses_tools_in_a_namespace_or_added_later():
    def function(name):
        return {"type": "function", "name": name, "parameters": SCHEMA}

    request = {
        "tools": [{"type": "namespace", "name": "shop", "tools": [function("a")]}],
        "input": [
            {"type": "additional_tools", "role": "developer", "tools": [function("b")]},
            user(),
            {"type": "tool_search_call", "call_id": "s", "arguments": {}},
            {"type": "tool_search_output", "call_id": "s", "tools": [function("c")]},
            says(),
        ],
    }
    for conversation in (read_request(request), *turns_of(request)):
        assert (list(conversation.setup.tools_by_name), conversation.calls) == (["a", "b", "c"], [])


def test_commentary_is_no_reply():
    commentary = says("Looking.") | {"type": "message", "phase": "commentary"}
    final = says() | {"type": "message", "phase": "final_answer"}
    assert read_response({"output": [commentary, final]}).text == REPLY
    assert turns_of([user(), commentary, final])[0].reply == REPLY
    assert turns_of([user(), commentary])[0].reply is None


def test_a_response_chain_spells_out_a_request_until_it_forgets(monkeypatch):
    chain = responses.ResponseChain()
    chain.remember({"input": ASKED}, {"id": "r1", "output": [says("One")]})
    chain.remember({"input": "More", "previous_response_id": "r1"}, {"id": "r2", "output": [says("Two")]})
    request = {"input": "Last", "previous_response_id": "r2"}
    assert chain.expand(request) == {"input": [user(), says("One"), user("More"), says("Two"), user("Last")]}
    monkeypatch.setattr(responses, "MAX_CHAIN_SIZE", 100)
    chain.remember({"input": ASKED}, {"id": "r3", "output": []})
    assert chain.expand(request) is None


def test_a_hosted_search_among_anthropic_blocks():
    blocks = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "kites"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"encrypted_content": "AAAA"}]},
        TEXT,
    ]
    (turn,) = turns_of([user(), says(blocks)])
    assert (turn.calls[0].name, turn.calls[0].result.complete, turn.reply) == ("web_search", False, REPLY)
    step = read_response(says(blocks))
    assert (step.calls, step.text) == ([], REPLY)


@pytest.mark.parametrize(
    ("rest", "named"),
    [
        ({"messages": [user(), says([{"type": "plugin-run"}])]}, "`plugin-run`"),
        ({"messages": [user(), says([{"pluginRun": {}}])]}, "`pluginRun`"),
        ({"messages": [user(), says() | {"tool_calls": [{"plugin": "x"}]}]}, "`plugin`"),
        ({"messages": [user(), {"type": "plugin_run"}, says()]}, "`plugin_run`"),
        ({"messages": [user(), says() | {"pluginCalls": [{"name": "x"}]}]}, "`pluginCalls`"),
        ({"messages": [user(), {"role": "assistant", "body": "Hello"}]}, "`body`"),
        ({"messages": [user(), calls(), user([{"type": "plugin-answer"}]), says()]}, "`plugin-answer`"),
        ({"messages": [user(), says()], "tool_calls": [{"name": "x"}]}, "`tool_calls`"),
        ({"messages": [user()], "output": {"said": "Hello"}}, "`output`"),
        ({"request": {"messages": [user()]}, "response": {"said": "Hello"}}, "`said`"),
    ],
)
def test_what_may_be_a_call_is_reported_once_and_leaves_the_calls_unobserved(rest, named):
    unread = []
    turns = [turn for turn, _ in read_rows([rest | {"case": {}}] * 2, "log", on_unread=unread.append)]
    assert [UNOBSERVED_CALLS in turn.unobserved for turn in turns] == [True, True]
    assert all(turn.reply != "" for turn in turns)
    (sentence,) = unread
    assert sentence.startswith("log:1: ")
    assert named in sentence


def test_a_logs_own_keys_hide_nothing():
    noted = {"timestamp": "2027-01-02", "latency": 3, "metadata": {"user": "sam"}, "tool_choice": "auto"}
    messages = [message | noted for message in (user(), calls(), result(), says())]
    (turn,) = turns_of({"messages": messages, "tools": TOOLS, "team": "support"})
    assert (story(turn), turn.unobserved) == (LOOKUP, [])


def test_a_result_whose_call_is_missing_shows_that_calls_were_lost():
    assert turns_of([user(), says("One moment."), result(), says()])[0].unobserved == [UNOBSERVED_CALLS]
