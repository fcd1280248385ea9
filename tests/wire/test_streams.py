import json

import pytest

from evalkit.logs import read_rows
from evalkit.records import BadInputError
from evalkit.wire.apis import RESPONSES
from tests.support.logs import ASKED, story, turns_of, user

WORDS, FIRST, SECOND = "Let me\u2028look.", {"order_id": "A-1"}, {"order_id": "A-2"}
STORY = (ASKED, [("get_order", FIRST, None), ("get_order", SECOND, None)], None)


def chunk(delta, finish=None, index=0):
    return {"id": "r", "choices": [{"index": index, "delta": delta, "finish_reason": finish}]}


def piece(index, arguments, key=None):
    function = {"name": key and "get_order", "arguments": arguments}
    return chunk({"tool_calls": [{"index": index, "id": key, "function": function}]})


def block(index, start, kind, field, *pieces):
    yield {"type": "content_block_start", "index": index, "content_block": start}
    for text in pieces:
        yield {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: text}}
    yield {"type": "content_block_stop", "index": index}


def tool_block(index, *pieces):
    start = {"type": "tool_use", "id": f"c{index}", "name": "get_order", "input": {}}
    return block(index, start, "input_json_delta", "partial_json", *pieces)


def response_events():
    made = [
        {"type": "function_call", "call_id": f"c{n}", "name": "get_order", "arguments": json.dumps(given)}
        for n, given in enumerate((FIRST, SECOND))
    ]
    said = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": WORDS}]}
    text = "".join(
        RESPONSES.events({}, {"output": [said, *made], "usage": {"input_tokens": 5, "output_tokens": 2}})
    )
    return [json.loads(line[6:]) for line in text.split("\n") if line.startswith("data: ")]


STREAMS = {
    "chat": [
        chunk({"role": "assistant", "content": WORDS[:4]}),
        chunk({"content": "Another choice"}, index=1),
        chunk({"content": WORDS[4:]}),
        piece(0, '{"order_id"', "c1"),
        piece(1, "", "c2"),
        piece(0, ': "A-1"}'),
        piece(1, json.dumps(SECOND)),
        chunk({}, "tool_calls"),
        {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 2}},
    ],
    "chat with every call at index 0": [
        chunk({"content": WORDS}),
        piece(0, json.dumps(FIRST), "c1"),
        piece(0, '{"order_id"', "c2"),
        piece(0, ': "A-2"}', "c2"),
        chunk({}, "stop") | {"usage": {"prompt_tokens": 5, "completion_tokens": 2}},
    ],
    "responses": response_events(),
    "anthropic": [
        {"type": "message_start", "message": {"role": "assistant", "usage": {"input_tokens": 5}}},
        {"type": "ping"},
        *block(0, {"type": "thinking", "thinking": ""}, "thinking_delta", "thinking", "Hm"),
        *block(1, {"type": "text", "text": ""}, "text_delta", "text", WORDS[:4], WORDS[4:]),
        *tool_block(2, "", '{"order_id"', ': "A-1"}'),
        *tool_block(3, json.dumps(SECOND)),
        {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 2}},
        {"type": "message_stop"},
    ],
}


def sse(events):
    lines = (f"event: next\r\ndata: {json.dumps(event, ensure_ascii=False)}\r\n\r\n" for event in events)
    return ": keep-alive\r\n\r\n" + "".join(lines) + "data: [DONE]\r\n\r\n"


FORMS = {
    "objects": list,
    "text": sse,
    "text under body": lambda events: {"status_code": 200, "body": sse(events)},
    "JSON text": json.dumps,
    "JSON texts": lambda events: [*map(json.dumps, events), "[DONE]"],
    "lines": lambda events: sse(events).split("\r\n"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("api", STREAMS)
def test_a_recorded_stream_is_joined(api, form):
    response = FORMS[form](STREAMS[api])
    for row in ({"request": {"messages": [user()]}}, {"messages": [user()]}):
        (turn,) = turns_of(row | {"response": response})
        (step,) = turn.steps
        assert (story(turn), step.text, step.usage.tokens, turn.ending) == (STORY, WORDS, 7, "finished")


@pytest.mark.parametrize("api", STREAMS)
@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ([], "the recorded stream stops"),
        ([{"type": "error", "error": {"message": "overloaded"}}], "overloaded"),
    ],
)
def test_a_stream_that_broke_off_is_not_the_agents_failure(api, last, cause):
    (turn,) = turns_of({"request": {"messages": [user()]}, "response": STREAMS[api][:4] + last})
    assert (turn.ending, turn.steps) == ("error", [])
    assert cause in turn.cause


@pytest.mark.parametrize("response", ["Hello!", [{"text": "Hello!"}], 'data: {"choices": [', 7])
def test_a_response_that_is_neither_a_body_nor_a_stream_is_refused(response):
    with pytest.raises(BadInputError, match="log:1: `response`"):
        list(read_rows([{"request": {"messages": [user()]}, "response": response}], "log"))


def test_a_conversation_may_have_a_response_key_of_its_own():
    assert len(turns_of(*({"messages": [user()], "response": own} for own in ("Hello!", ["a"], [{}])))) == 3
