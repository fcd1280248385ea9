"""No call and no failure in a record goes by unseen: it is read, or the calls are unobserved."""

import json

import pytest

from evalkit.logs import read_rows
from evalkit.records import UNOBSERVED_CALLS, Case
from tests.support.logs import (
    ASKED,
    FOUND,
    LOOKUP,
    ORDER,
    REPLY,
    TOOLS,
    calls,
    llm_attributes,
    lookup,
    lookup_trace,
    result,
    says,
    span,
    story,
    turns_of,
    user,
)

REFUND = {"name": "refund", "arguments": ORDER}


def read(*rows, cases=None):
    """Whether each turn's calls are unobserved, and the warnings."""
    warnings = []
    turns = [turn for turn, _ in read_rows(rows, "log", cases=cases, on_unread=warnings.append)]
    return [UNOBSERVED_CALLS in turn.unobserved for turn in turns], warnings


def codex(*events, output=FOUND):
    asked = [user(), {"type": "function_call", "call_id": "c1", "name": "run", "arguments": "{}"}]
    answered = [{"type": "function_call_output", "call_id": "c1", "output": output}, says()]
    groups = [("response_item", asked), ("event_msg", events), ("response_item", answered)]
    return [{"type": kind, "payload": payload} for kind, payloads in groups for payload in payloads]


def mcp_end(call_id, outcome):
    invocation = {"server": "shop", "tool": "refund", "arguments": ORDER}
    return {"type": "mcp_tool_call_end", "call_id": call_id, "invocation": invocation, "result": outcome}


def sharegpt(*said):
    rows = [("human", ASKED), *said, ("gpt", REPLY)]
    return {"conversations": [{"from": speaker, "value": value} for speaker, value in rows]}


@pytest.mark.parametrize(
    "extra",
    [
        {"tool_calls": [REFUND]},
        {"tools_used": ["refund"]},
        {"steps": [{"action": "refund"}]},
        {"debug": {"agent": [{"tool": "refund"}]}},
        {"audit": json.dumps([REFUND])},
        {"worker": {"messages": [calls(("c9", "refund"))]}},
    ],
)
def test_a_call_under_a_key_that_is_not_read_is_reported_once(extra):
    conversation = {"messages": lookup()} | extra
    body = {"request": {"messages": [user()]}, "response": {"choices": [{"message": says()}]}} | extra
    unobserved, (warning,) = read(conversation, body)
    assert unobserved == [True, True]
    assert warning.startswith(f"log:1: the record's `{next(iter(extra))}`")


def test_copies_of_the_calls_and_definitions_and_labels_hide_nothing():
    extra = {"tools_used": ["get_order"], "expected_calls": [REFUND], "config": {"tools": TOOLS}}
    assert read({"messages": lookup(), "customer": {"name": "Ada"}} | extra) == ([False], [])


def test_a_result_with_no_call_is_reported_once():
    row = sharegpt(("gpt", "ACTION refund"), ("tool", FOUND))
    unobserved, (warning,) = read(row, row)
    assert unobserved == [True, True]
    assert "a result has no call" in warning


def test_an_unknown_event_that_names_a_tool_hides_calls():
    assert read(*codex({"type": "plugin_ran", "tool": "refund"}))[0] == [True]
    assert read(*codex({"type": "plugin_ran", "tool": "refund", "call_id": "c1"}))[0] == [False]


def test_a_plain_span_may_be_a_call():
    plain = span("refund", "root", 1, 2, {"input.value": "A-1002"})
    root, *_ = trace = lookup_trace()
    toolless = span("chat", "root", 3, 4, llm_attributes([user()], [says()], tools=[]))
    assert read(root, plain, toolless)[0] == [True]
    assert read(*trace, plain) == ([False], [])
    assert read(*trace, plain, cases={"ab" * 16: Case(must_not_call=["refund"])})[0] == [True]


def test_calls_that_an_sdk_ran_itself_are_read():
    asked = {"role": "user", "parts": [{"text": ASKED}]}
    history = [
        asked,
        {"role": "model", "parts": [{"functionCall": {"name": "get_order", "args": ORDER}}]},
        {
            "role": "user",
            "parts": [{"functionResponse": {"name": "get_order", "response": json.loads(FOUND)}}],
        },
    ]
    candidates = [{"content": {"role": "model", "parts": [{"text": REPLY}]}}]
    gemini = {"candidates": candidates, "automaticFunctionCallingHistory": history}
    call = {"toolCallId": "c1", "toolName": "get_order", "args": ORDER}
    steps = [
        {"toolCalls": [call], "toolResults": [call | {"result": FOUND}]},
        {"text": REPLY, "toolCalls": []},
    ]
    rows = [gemini, {"request": {"contents": [asked]}, "response": gemini}]
    rows.append({"messages": [user()], "steps": steps})
    rows.append(sharegpt(("gpt", '[get_order(order_id="A-1002")]'), ("tool", FOUND)))
    assert [story(turn) for turn in turns_of(*rows)] == [LOOKUP] * 4
    assert read(*rows)[1] == []


def test_a_call_that_codexs_code_made_is_read():
    (turn,) = turns_of(*codex(mcp_end("inner", {"Ok": {"content": [{"type": "text", "text": "paid"}]}})))
    assert story(turn)[1:] == ([("run", {}, FOUND), ("mcp__shop__refund", ORDER, "paid")], REPLY)


@pytest.mark.parametrize(
    ("rows", "failed"),
    [
        (codex(mcp_end("c1", {"Err": "no server"})), True),
        (codex(mcp_end("c1", {"Ok": {"content": [], "isError": True}})), True),
        (codex({"type": "patch_apply_end", "call_id": "c1", "success": False}), True),
        (
            codex({"type": "dynamic_tool_call_response", "call_id": "c1", "tool": "run", "success": False}),
            True,
        ),
        (codex({"type": "exec_command_end", "call_id": "c1", "exit_code": 127}), True),
        (codex({"type": "exec_command_end", "call_id": "c1", "exit_code": 0}), False),
        (codex(output="Exit code: 2\nWall time: 1 seconds\nOutput:\n"), True),
        (codex(output="Exit code: 0\nWall time: 1 seconds\nOutput:\n"), False),
        (codex(output="Chunk ID: 9f\nWall time: 1 seconds\nProcess exited with code 1\n"), True),
        (codex(output='{"output": "", "metadata": {"exit_code": 1}}'), True),
    ],
)
def test_codex_says_how_a_call_ended(rows, failed):
    assert [call.failed for call in turns_of(*rows)[0].calls] == [failed]


def test_a_failure_is_read_wherever_its_format_flags_it():
    step = {"source": "agent", "tool_calls": [{"function_name": "refund"}], "extra": {"is_error": True}}
    step["observation"] = {"results": [{"content": "closed"}]}
    atif = {"schema_version": "ATIF-v1.5", "steps": [{"source": "user", "message": ASKED}, step]}
    ran = {"state": "result", "toolCallId": "c1", "toolName": "refund", "result": "closed", "isError": True}
    mastra = {"messages": [user(), {"role": "assistant", "content": "", "toolInvocations": [ran]}]}
    parallel = sharegpt(("function_call", json.dumps([REFUND] * 2)), ("observation", '[1, {"error": "no"}]'))
    failures = [[call.failed for call in turn.calls] for turn in turns_of(atif, mastra, parallel)]
    assert failures == [[True], [True], [False, True]]


@pytest.mark.parametrize("conversations", [1, 501])
def test_requests_that_are_logged_newest_first_are_joined(conversations):
    rows = []
    for number in range(conversations):
        asked = user(f"Order {number}?")
        for sent, answer in (([asked], calls()), ([asked, calls(), result()], says())):
            row = {"call_type": "completion", "startTime": 1.8e9 + len(rows), "messages": sent}
            rows.append(row | {"response": {"choices": [{"message": answer}]}})
    assert [story(turn)[1:] for turn in turns_of(*reversed(rows))] == [LOOKUP[1:]] * conversations


def test_a_reply_that_the_provider_cut_names_the_cause():
    response = {"choices": [{"message": says("Order"), "finish_reason": "length"}]}
    (turn,) = turns_of({"request": {"messages": [user()]}, "response": response})
    assert turn.steps[-1].cut == "length"
