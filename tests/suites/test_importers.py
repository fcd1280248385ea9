"""Other tools' test files as cases."""

import csv
import io
import json

import pytest

from evalkit.suites import load_cases, load_suite
from tests.support.suites import mistakes, with_cases

ORDER = {"name": "get_order", "arguments": {"order_id": "7"}}


def load(folder, data, name="cases.json"):
    suite = load_suite(with_cases(folder, data if isinstance(data, str) else json.dumps(data), name))
    return suite.cases, "\n".join(suite.warnings)


def calls(case):
    return [call.data() for call in case.expected_calls]


def content(text):
    return {"parts": [{"text": text, "thought": None}]}


def test_each_turn_of_an_adk_conversation_is_a_case(tmp_path):
    events = [
        {"content": {"parts": [{"functionCall": {"name": "get_order", "args": {"order_id": 7}}}]}},
        {"content": {"parts": [{"functionResponse": {"name": "get_order", "response": {"paid": 9}}}]}},
    ]
    conversation = [
        {
            "userContent": content("Order 7?"),
            "finalResponse": content("Paid."),
            "intermediateData": {"invocationEvents": events},
        },
        {"user_content": content("Refund it"), "intermediate_data": {"tool_uses": [{"name": "refund"}]}},
    ]
    listed = [
        {"evalId": "refund", "conversation": conversation, "sessionInput": {"state": {"vip": True}}},
        {"eval_id": "simulated", "conversation_scenario": {"starting_prompt": "Hi"}},
    ]
    (first, last), warnings = load(tmp_path, {"evalSetId": "shop", "evalCases": listed})
    assert (first.id, calls(first), first.match_mode, first.order) == (
        "refund-1",
        [ORDER],
        "exact",
        "in_order",
    )
    assert (last.id, calls(last)) == ("refund", [{"name": "refund"}])
    assert [message.get("content") for message in last.input.history] == [
        "Order 7?",
        None,
        '{"paid": 9}',
        "Paid.",
    ]
    assert "state (1), final_response (1)" in warnings
    assert "left out: 'simulated'" in warnings


@pytest.mark.parametrize("is_set", [False, True])
def test_adk_files_from_before_its_first_release(tmp_path, is_set):
    use = {"tool_name": "get_order", "tool_input": {"order_id": "7"}}
    turns = [{"query": "Order 7?", "expected_tool_use": [use], "reference": "Paid."}]
    (case,), warnings = load(
        tmp_path, [{"name": "order", "data": turns}] if is_set else turns, "order.test.json"
    )
    assert (case.id, case.input.user_message, calls(case)) == ("order", "Order 7?", [ORDER])
    assert "reference (1)" in warnings


@pytest.mark.parametrize("name", ["goldens.json", "goldens.jsonl", "goldens.csv"])
def test_deepeval_goldens(tmp_path, name):
    tools = [{"name": "get_order", "inputParameters": {"order_id": "7"}}]
    goldens = [
        {"input": "Order 7?", "expected_output": "Paid.", "expected_tools": tools},
        {"input": "Hi", "expected_output": None, "expected_tools": None},
    ]
    text = json.dumps(goldens)
    goldens[0]["expected_tools"] = json.dumps(tools)
    if name.endswith(".jsonl"):
        text = "\n".join(map(json.dumps, goldens))
    elif name.endswith(".csv"):
        table = io.StringIO()
        csv.writer(table).writerows([goldens[0], *(golden.values() for golden in goldens)])
        text = table.getvalue()
    (first, second), warnings = load(tmp_path, text, name)
    assert (first.id, first.input.user_message, calls(first)) == ("golden_1", "Order 7?", [ORDER])
    assert second.expected_calls is None
    assert warnings.endswith("DeepEval labels do not carry over, and are not checked: expected_output (1)")


PROMPTFOO = """
    prompts: ["Help with {{ topic }} {{id}}"]
    providers: [openai:any]
    defaultTest:
      assert: [{type: "not-trajectory:tool-used", value: ship}]
    tests:
      - vars: {topic: order, id: 7}
        assert:
          - {type: "trajectory:tool-args-match", value: {name: get_order, args: {order_id: "{{id}}"}}}
          - {type: "trajectory:tool-sequence", value: {mode: exact, steps: [get_order, {name: refund}]}}
          - {type: icontains, value: refunded}
          - {type: llm-rubric, value: Is polite}
      - description: at least
        vars: {topic: parcel, id: 8}
        assert:
          - {type: "trajectory:tool-used", value: get_order}
          - {type: "trajectory:tool-used", value: {pattern: "re*"}}
      - description: at least
        vars: {topic: refund, id: 9}
        assert: [{type: tool-call-f1, value: "get_order, refund"}]
"""


def test_promptfoo_assertions(tmp_path):
    (sequence, used, only), warnings = load(tmp_path, PROMPTFOO, "promptfooconfig.yaml")
    assert sequence.data() == {
        "id": "test_1",
        "input": {"user_message": "Help with order 7"},
        "expected_tool_calls": [ORDER, {"name": "refund"}],
        "order": "in_order",
        "must_not_call": ["ship"],
        "reply_contains": ["refunded"],
    }
    assert (calls(used), used.may_call) == ([{"name": "get_order"}], ["get_order", "refund"])
    assert (only.id, calls(only)) == ("at least (2)", [{"name": "get_order"}, {"name": "refund"}])
    assert "llm-rubric (1), trajectory:tool-used (1)" in warnings


def test_promptfoo_tests_in_another_file_are_refused(tmp_path):
    assert "in another file" in mistakes(with_cases(tmp_path, "tests: file://tests.csv"))[0]


def test_a_misspelt_case_of_our_own_is_not_taken_for_another_format(tmp_path):
    (tmp_path / "cases.yaml").write_text("- {id: a, input: {user_message: Hi}, assert: [x]}")
    with pytest.raises(Exception, match="unknown key 'assert'"):
        load_cases(tmp_path / "cases.yaml")
