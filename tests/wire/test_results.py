import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import types

from evalkit.wire import read_result

FOUND = '{"depot": "Malmö"}'


def envelope(text, **more):
    return {"content": [{"type": "text", "text": text}], **more}


@pytest.mark.parametrize(
    "content",
    [
        "Error: no such order",
        "Error executing tool get_order: offline",
        "An error occurred while running the tool.",
        "Tool 'get_order' timed out after 5 seconds.",
        "No such order.\n\nFix the errors and try again.",
        "I encountered an error while trying to use the tool. This was the error: offline.",
        "Encountered error: offline",
        "<tool_use_error>File does not exist.</tool_use_error>",
        'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 3',
        "ValueError: no such order",
        '"Error: quoted"',
        {"error": {"code": 500}},
        {"status": "error", "error_message": "offline"},
        {"result": "Error: offline"},
        "{'error': 'offline'}",
        json.dumps(json.dumps({"error": "offline"})),
        envelope("offline", isError=True),
        envelope('{"error": "offline"}'),
        {"content": [], "isError": True},
    ],
)
def test_a_proved_failure_is_an_error_unless_the_protocol_says_otherwise(content):
    assert read_result(content).status == "error"
    assert read_result(content, flagged=False).status == "ok"


@pytest.mark.parametrize(
    "content",
    [
        "Errors are rare with this model.",
        "Error rate: 2%",
        "Error handling in Python",
        "ERROR 2027-01-02 10:00 disk full",
        "The log ends with\nTraceback (most recent call last):",
        '{"error": null, "n": 1}',
        '{"error": 0.03}',
        '{"rows": [{"error": "x"}]}',
        {"status": "failed"},
        {"success": False},
        {"status": 404},
        {"output": "Error: printed by the script", "error": None},
        envelope("ERROR: a line of the log", isError=False),
        [],
    ],
)
def test_anything_less_is_no_error_unless_it_is_flagged(content):
    assert read_result(content).status == "ok"
    assert read_result(content, flagged=True).status == "error"


ANSWER = types.CallToolResult(content=[types.TextContent(type="text", text=FOUND)])


@pytest.mark.parametrize(
    "content",
    [
        FOUND,
        json.dumps(json.loads(FOUND)),
        json.dumps(FOUND),
        str(json.loads(FOUND)),
        {"result": FOUND},
        [{"json": json.loads(FOUND)}],
        json.dumps({"type": "text", "text": FOUND}),
        ANSWER.model_dump_json(by_alias=True),
        str(ANSWER),
        repr(ANSWER),
        str(ANSWER.content),
        {"result": envelope(FOUND)},
        {"content": [], "structuredContent": json.loads(FOUND)},
        envelope(FOUND, structuredContent=json.loads(FOUND)),
    ],
)
def test_wrappers_and_escapes_come_off(content):
    assert read_result(content).text == FOUND


def test_structured_content_that_the_text_leaves_out_is_kept():
    assert read_result(envelope("Done.", structuredContent={"id": 7})).text == 'Done.\n{"id": 7}'


def test_an_attachment_makes_a_result_incomplete():
    result = read_result([{"type": "text", "text": "A chart"}, {"type": "image", "data": "AAAA"}])
    assert (result.text, result.complete) == ("A chart\n[image]", False)


@pytest.mark.parametrize(
    "data",
    [
        [{"type": "file", "name": "a.txt"}],
        [{"type": "text", "text": "hello", "message_id": 17}],
        [{"type": "image", "bytes": 4096}],
        {"result": "heads"},
    ],
)
def test_a_tools_own_data_stays_whole(data):
    assert json.loads(read_result(data).text) == data


KEYS = st.sampled_from(
    ["content", "type", "text", "result", "error", "status", "resource", "isError", "json"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.sampled_from(["text", "resource", "image", "", "{'", '"']),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(VALUES)
def test_any_data_can_be_read_and_as_text_has_the_same_status(data):
    assert read_result(data).status == read_result(json.dumps(data)).status
