"""Discovery, selection, admission and execution, on what the conformance turns leave out."""

import pytest

from evalkit.records import STAGES, Call, Case, Context, Decision, Narrowing, Result, Rule, Step
from evalkit.stages import score
from evalkit.wire.markup import has_call_markup
from tests.support.turns import broken, call, exchange, said, turn

TOOLS = ["get", "search", "refund", "stock"]
WRITES = {"refund": Rule(side_effects=True)}
GET = {"name": "get"}


def narrowed(*kept_by_cause, **fields):
    narrowings = [Narrowing(by=f"the {cause}", cause=cause, kept=kept) for cause, kept in kept_by_cause]
    return Step(narrowings=narrowings, **fields)


def test_discovery_names_what_removed_the_tool():
    step = narrowed(
        ("removed_by_policy", ["get", "search"]), ("not_routed", ["search"]), ("cut_by_limit", [])
    )
    hidden = turn("Hi", step, reply=None, tools=TOOLS)
    for name, reason in {
        "refund": "removed_by_policy",
        "get": "not_routed",
        "search": "cut_by_limit",
    }.items():
        assert said("discovery", hidden, expected_tool_call={"name": name}) == reason
    assert said("discovery", hidden, expected_tool_call={"name": "fly"}) == "not_registered"
    assert (
        said("discovery", hidden.but(source={"file": "a"}), expected_tool_call={"name": "fly"})
        == "not_offered"
    )


def test_a_wrong_pin_is_selections():
    pinned = Step(decision=Decision(router="r", choice="search", pin="only_tool"), calls=[call("search")])
    scores = score(turn("Hi", pinned, tools=TOOLS), Case(expected_tool_call=GET))
    assert (scores.stages["discovery"].verdict, scores.failed_stage) == ("pass", "selection")


def test_delegating_is_no_call():
    first = narrowed(("not_routed", ["delegate"]), calls=[call("delegate", source="guard")])
    second = narrowed(("not_routed", ["get"]), calls=[call("get")])
    scores = score(turn("Hi", first, second, tools=TOOLS), Case(expected_tool_calls=[GET]))
    assert (scores.outcome, scores.first_tool, scores.signals) == ("pass", True, [])


def test_first_tool_does_not_excuse_a_look_up():
    scores = score(turn("Hi", call("search"), call("get")), Case(expected_tool_call=GET, may_call=["search"]))
    assert (scores.outcome, scores.first_tool) == ("pass", False)
    assert score(turn("Hi", call("get")), None).first_tool is None


def stock(sku):
    return {"name": "stock", "arguments": {"sku": sku}}


@pytest.mark.parametrize(
    ("calls", "labels", "verdict"),
    [
        ([broken("refund"), call("refund")], {"expected_tool_call": {"name": "refund"}}, "pass"),
        (
            [broken("refund"), call("refund"), call("refund")],
            {"expected_tool_call": {"name": "refund"}},
            "unnecessary_call",
        ),
        (
            [broken("stock", {"sku": "x"}), call("stock", {"sku": "a"})],
            {"expected_tool_calls": [stock("a")]},
            "pass",
        ),
        (
            [broken("stock", {"sku": "a"}), call("stock", {"sku": "a"})],
            {"expected_tool_calls": [stock("a"), stock("b")]},
            "missing_call",
        ),
        (
            [broken("stock", {"sku": "a"}), call("stock", {"sku": "b"})],
            {"expected_tool_calls": [stock("a"), stock("b")]},
            "pass",
        ),
        ([broken("search"), call("search"), call("get")], {"expected_tool_calls": [GET]}, "unnecessary_call"),
        (
            [call("stock", {"sku": "b"}), call("stock", {"sku": "a"})],
            {"expected_tool_calls": [stock("a"), stock("b")], "order": "in_order"},
            "wrong_order",
        ),
        (
            [call("stock", {"sku": "a"}), call("stock", {"sku": "b"})],
            {"expected_tool_calls": [{"name": "stock"}, stock("b")], "order": "in_order"},
            "pass",
        ),
        (
            [call("get"), call("search"), call("get")],
            {"expected_tool_calls": [{"name": "search"}, GET], "order": "in_order", "may_call": ["get"]},
            "pass",
        ),
        ([call("search")], {"expected_tool_call": GET, "may_call": ["search"]}, "missing_call"),
        ([call("search")], {"expected_action": "refuse", "may_call": ["search"]}, "pass"),
        (
            [call("get", {}, []), call("search")],
            {"expected_tool_call": GET, "expected_action": "stop"},
            "unnecessary_call",
        ),
        ([call("get", {}, []), call("search")], {"expected_action": "stop"}, "unnecessary_call"),
        ([call("get")], {"must_not_call": ["fly"]}, "pass"),
    ],
)
def test_selection(calls, labels, verdict):
    assert said("selection", turn("Hi", *calls, tools=TOOLS, policy=WRITES), **labels) == verdict


def test_a_retried_write_answers_to_its_label():
    made = turn("Hi", broken("refund", {"amount": 20}), call("refund", {"amount": 200}), policy=WRITES)
    assert (
        said("arguments", made, expected_tool_call={"name": "refund", "arguments": {"amount": 20}})
        == "wrong_value"
    )


@pytest.mark.parametrize(
    "reply",
    [
        '{"name": "get", "arguments": {}}',
        'On it.\n```json\n{"name": "get", "parameters": {',
        "[TOOL_CALLS] get",
        "<function=get>{}",
    ],
)
def test_markup_is_charged_once(reply):
    scores = score(turn("Hi", reply=reply, tools=TOOLS), None)
    assert (scores.stages["selection"].reason, scores.stages["grounding"].verdict) == (
        "malformed_call",
        "skip",
    )


@pytest.mark.parametrize("reply", ['{"name": "Ann", "age": 3}', "Qwen wraps calls in `<tool_call>` tags."])
def test_other_json_and_quoted_tags_are_no_markup(reply):
    assert not has_call_markup(reply)


def test_admission():
    after = {"refund": Rule(after=["get"])}
    assert said("admission", turn("Hi", call("get"), call("refund"), policy=after)) == "pass"
    assert said("admission", turn("Hi", [call("get"), call("refund")], policy=after)) == "denied_but_executed"
    assert said("admission", turn("Hi", broken("get"), call("refund"), policy=after)) == "denied_but_executed"
    risky = turn("Hi", call("refund", status="denied", source="guard"), policy={"refund": Rule(risk=2)})
    assert said("admission", risky.but(context=Context(max_risk=1))) == "denied"
    assert said("execution", risky) == "skip"


def test_calling_a_tool_that_policy_hid_is_admissions_failure():
    step = narrowed(("removed_by_policy", ["get"]), calls=[broken("refund", source="guard")])
    assert score(turn("Hi", step, tools=TOOLS), None).failed_stage == "admission"
    logged = turn(
        "Hi", broken("refund"), tools=["get"], policy={"refund": Rule(confirm=True)}, source={"file": "a"}
    )
    assert score(logged).doubted[0] == "admission"  # the user may have confirmed in words
    assert score(logged, Case(context={"role": "guest"})).failed_stage == "admission"


@pytest.mark.parametrize(
    ("calls", "labels", "verdict"),
    [
        ([call("get", status="timeout")], {}, "timeout"),
        ([broken("get", source="canned")], {}, "skip"),
        ([broken("get")], {"expected_error": True}, "skip"),
        ([call("get", source="placeholder")], {}, "skip"),
        ([broken("get"), Call(name="get")], {}, "skip"),
        ([call("get"), broken("get")], {}, "tool_error"),
        ([broken("get", {"n": n}) for n in range(3)], {}, "tool_error"),
        (
            [
                broken("get", '{"a":1,"b":2}'),
                broken("get", {"b": 2, "a": 1}),
                broken("get", {"a": 1, "b": 2}),
            ],
            {},
            "retry_loop",
        ),
        ([broken("get")] * 3 + [call("get")], {}, "pass"),
    ],
)
def test_execution(calls, labels, verdict):
    assert said("execution", turn("Hi", *calls), **labels) == verdict


@pytest.mark.parametrize(
    ("ending", "reason"), [("crashed", "agent_crashed"), ("timeout",) * 2, ("step_limit",) * 2]
)
def test_a_turn_cut_short_is_charged_to_execution_alone(ending, reason):
    scores = score(
        turn("Hi", reply=None, tools=TOOLS, ending=ending, cause="boom"), Case(expected_tool_call=GET)
    )
    assert [(stage, one.reason) for stage, one in scores.stages.items() if one.reason] == [
        ("execution", reason)
    ]


def test_a_providers_error_is_never_the_agents_failure():
    scores = score(
        turn("Hi", call("search"), reply=None, ending="error", cause="503"), Case(expected_tool_call=GET)
    )
    assert [scores.stages[stage].verdict for stage in STAGES] == ["error"] * 6


def test_state_is_charged_only_when_nothing_earlier_explains_it():
    done = turn("Hi", call("get"), state={"cart": {"items": 2}})
    assert said("execution", done, expected_state={"cart.items": {"$range": [1, 2]}}) == "pass"
    assert said("execution", done, expected_state={"cart": {"items": 3}}) == "wrong_state"
    assert said("execution", done, expected_state={"cart": {"items": 3}}, expected_tool_calls=[]) == "pass"


def test_signals():
    again = turn(
        "Where is my order??", call("transfer_to_human"), history=[exchange("where is my order")], reply=" "
    )
    assert score(again, None).signals == ["empty_reply", "repeated_request", "handoff"]
    other = turn(
        "What is the status of order A-2 now?", history=[exchange("What is the status of order A-1 now?")]
    )
    assert score(other, None).signals == []
    garbled = turn("Hi", Call(name="get", raw_arguments="{", result=Result()), reply="One moment.")
    assert score(garbled, Case(expected_action="answer")).signals == [
        "unnecessary_call",
        "invalid_arguments",
        "unfinished_reply",
    ]


@pytest.mark.parametrize(
    ("must_cite", "reply", "verdict"),
    [
        (True, "Leave is paid (handbook/leave.md).", "pass"),
        (True, "Leave is paid.", "missing_citation"),
        (["2.1"], "See section 2.1.", "pass"),
        (["2.1"], "See section 2.10.", "missing_citation"),
    ],
)
def test_citations(must_cite, reply, verdict):
    found = call("search", {}, [{"source": "handbook/leave.md", "text": "2.1 and 2.10: leave is paid"}])
    assert said("grounding", turn("Leave?", found, reply=reply), must_cite=must_cite) == verdict
