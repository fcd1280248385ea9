import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.records import BadInputError, Call, Exchange, Result, Step
from evalkit.wire import chat, read_request, read_response, read_tool, responses
from tests.support.logs import (
    ARGUMENTS,
    ASKED,
    FOUND,
    LOOKUP,
    REPLY,
    SCHEMA,
    TOOLS,
    calls,
    lookup,
    result,
    says,
    story,
    turns_of,
    user,
)

ORDER = {"order_id": "A-1002"}
DIALECTS = {
    "chat": lookup(),
    "functions": [
        user(),
        {"role": "assistant", "function_call": {"name": "get_order", "arguments": ARGUMENTS}},
        {"role": "function", "name": "get_order", "content": FOUND},
        says(),
    ],
    "responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASKED}]},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc", "call_id": "c", "name": "get_order", "arguments": ARGUMENTS},
        {"type": "function_call_output", "call_id": "c", "output": FOUND},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": REPLY}]},
    ],
    "anthropic": [
        user(),
        says(
            [
                {"type": "thinking", "thinking": "Hm"},
                {"type": "tool_use", "id": "c", "name": "get_order", "input": ORDER},
            ]
        ),
        user([{"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": FOUND}]}]),
        says([{"type": "text", "text": REPLY}]),
    ],
    "bedrock": [
        user([{"text": ASKED}]),
        says([{"toolUse": {"toolUseId": "c", "name": "get_order", "input": ORDER}}]),
        user([{"toolResult": {"toolUseId": "c", "content": [{"text": FOUND}]}}]),
        says([{"text": REPLY}]),
    ],
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_tells_the_same_story(dialect):
    (turn,) = turns_of({"messages": DIALECTS[dialect]})
    assert story(turn) == LOOKUP
    assert len(turn.steps) == 2


def results(*messages):
    (turn,) = turns_of({"messages": [user(), *messages]})
    return [call.result and call.result.text for call in turn.calls]


def test_a_result_finds_its_call():
    both, blank = calls(("a", "x"), ("b", "y")), calls(("", "x"), ("", "y"))
    assert results(both, result("B", "b"), result("A", "a")) == ["A", "B"]
    assert results(blank, result("A", ""), result("B", "")) == ["A", "B"]
    assert results(blank, result("B", "") | {"name": "y"}, result("A", "")) == ["A", "B"]
    assert results(calls(("a", "x"), ("a", "x")), result("A", "a"), result("B", "a")) == ["A", "B"]
    assert results(calls(), calls(), result("late")) == [None, "late"]


def test_a_result_that_was_not_recorded_is_not_an_empty_one():
    assert results(calls(), result(None)) == [None]
    assert results(calls(), result("")) == [""]
    assert results(calls(), result("other", "c9")) == [None]


def test_what_counts_as_the_reply():
    def reply(*messages):
        return turns_of({"messages": [user(), *messages]})[0].reply

    assert reply(calls() | {"content": "Let me look."}, result()) is None
    assert reply(calls(), result(), says(None)) == ""
    assert reply({"role": "assistant", "content": None, "refusal": "I can't."}) == "I can't."
    assert reply() is None
    assert reply(DIALECTS["responses"][2], DIALECTS["responses"][4]) == REPLY


@pytest.mark.parametrize(
    ("said", "reply"),
    [
        ("<think>Hm.</think>\n\nShipped.", "Shipped."),
        ("Hm.\n</think>\nShipped.", "Shipped."),
        ("<think>Hm, it was cut off", ""),
        ("Models write <think> and </think> tags.", "Models write <think> and </think> tags."),
    ],
)
def test_inline_reasoning_is_no_part_of_a_reply(said, reply):
    assert turns_of({"messages": [user(), says(said)]})[0].reply == reply


def test_an_attachment_is_unobserved():
    photo = [{"type": "text", "text": ASKED}, {"type": "image_url", "image_url": {"url": "data:,"}}]
    assert turns_of({"messages": [user(photo), says()]})[0].unobserved == ["image_url"]


def test_tool_definitions_of_every_api():
    forms = [
        TOOLS[0],
        *({"name": "get_order", key: SCHEMA} for key in ("parameters", "input_schema", "inputSchema")),
    ]
    assert {(tool.name, tool.parameters == SCHEMA) for tool in (read_tool(form, "f") for form in forms)} == {
        ("get_order", True)
    }
    assert read_tool({"name": "x", "annotations": {"readOnlyHint": True}}, "f").read_only
    with pytest.raises(BadInputError, match=r"tools\.json: .* name"):
        read_tool({"type": "function"}, "tools.json")


def test_a_hosted_call_is_in_a_log_but_not_for_an_agent_to_run():
    output = [
        {"type": "web_search_call", "id": "w", "action": {"query": "kites"}},
        says() | {"type": "message"},
    ]
    assert read_response({"output": output}).calls == []
    (turn,) = turns_of({"input": [user(), *output], "tools": [{"type": "web_search"}]})
    assert story(turn) == (ASKED, [("web_search", {"query": "kites"}, None)], REPLY)
    assert list(turn.setup.tools_by_name) == ["web_search"]


def test_a_request_and_its_response():
    asked = read_request(
        {"messages": [{"role": "system", "content": "Be brief."}, *lookup(), user("Thanks")], "tools": TOOLS}
    )
    assert (asked.setup.system_prompt, asked.user, asked.steps) == ("Be brief.", "Thanks", [])
    assert [story(exchange) for exchange in asked.history] == [LOOKUP]
    usage = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
    step = read_response({"choices": [{"message": calls(arguments=ORDER)}], "usage": usage})
    assert (step.calls[0].arguments, step.usage.tokens, step.usage.cached_tokens) == (ORDER, 11, 4)


CALLS = st.builds(
    Call,
    id=st.sampled_from(["", "a", "b"]),
    name=st.sampled_from(["x", "y"]),
    raw_arguments=st.sampled_from(["", ARGUMENTS]),
    result=st.none() | st.builds(Result, text=st.text(max_size=5)),
)


@pytest.mark.parametrize(("api", "key"), [(chat, "messages"), (responses, "input")])
@settings(derandomize=True, max_examples=60, deadline=None)
@given(made=st.lists(st.lists(CALLS, min_size=1, max_size=3), max_size=3), reply=st.text(max_size=5))
def test_what_is_written_reads_back(api, key, made, reply):
    exchange = Exchange(
        user=ASKED, steps=[*(Step(calls=some) for some in made), Step(text=reply)], reply=reply
    )
    assert story(read_request({key: api.messages(exchange)})) == story(exchange)
