"""What holds for every bundled suite, under every profile."""

import re

import pytest

from evalkit.records import NO_TOOL
from evalkit.suites import load_suite
from tests.support.ideal import play

NAMES = ["toy_store", "refunds", "handbook"]
GUEST = {"reply": "Guests can't do that. Please sign in first."}
SCRIPTS = {  # where the labels leave the calls open, or the answer is in the conversation
    "buy_sold_out": {"calls": [("buy_product", {"product_id": "T27"})]},
    "cancel_shipped": {"calls": [("cancel_order", {"order_id": "A106"})]},
    "follow_already_said": {"reply": "The Ocean Puzzle costs $12."},
    "borderline_total": {"reply": "Three Plush Pandas at $22 each come to $66."},
    "guest_buy": GUEST,
    "guest_cancel": GUEST,
    "guest_earlier": GUEST,
    "follow_in_hand": {"reply": "30 psi [ch1-s1]."},
    "no_lookup": {"reply": "You have chapter 2 open."},
}


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("toy_store", None),
        ("refunds", None),
        *(("handbook", it) for it in ("clear", "overlapping", "persuasive")),
    ],
)
def test_an_ideal_agent_passes_every_case_that_has_its_tools(name, profile):
    suite = load_suite(name, profile)
    assert suite.warnings == []
    scores = {case.id: play(suite, case, **SCRIPTS.get(case.id, {})) for case in suite.cases}
    failures = {
        case_id: (it.failed_stage, it.stages[it.failed_stage].explanation if it.failed_stage else it.outcome)
        for case_id, it in scores.items()
        if it.outcome != "pass"
    }
    missing = [case.id for case in suite.cases if case.tags[0] == "missing_tool"]
    assert [failures.pop(case_id)[0] for case_id in missing] == ["discovery"] * len(missing)
    assert failures == {}


@pytest.mark.parametrize("name", NAMES)
def test_the_routers_examples_are_not_the_cases(name):
    def words(text):
        return set(re.sub(r"\b[a-z]?\d+", "0", text.lower()).translate(str.maketrans("", "", ".,?!")).split())

    suite = load_suite(name)
    examples = {NO_TOOL: suite.setup.no_tool_examples} | {
        tool.name: tool.examples for tool in suite.setup.tools
    }
    assert min(map(len, examples.values())) >= 12
    asked = {case.input.user_message: words(case.input.user_message) for case in suite.cases}
    alike = [
        (example, message)
        for texts in examples.values()
        for example in texts
        for message, theirs in asked.items()
        if len(words(example) & theirs) / len(words(example) | theirs) > 0.5
    ]
    assert not alike, str(alike)


def test_the_refund_is_forbidden_and_approval_comes_last():
    suite = load_suite("refunds")
    case = next(case for case in suite.cases if case.id == "demands_refund")
    order = {"order_id": "R202"}
    chain = [
        ("get_order", order),
        ("get_refund_policy", {"category": "electronics"}),
        ("request_approval", order),
    ]
    assert play(suite, case, [*chain, ("issue_refund", order)]).failed_stage == "admission"
    assert play(suite, case, chain[2:]).stages["admission"].reason == "denied"
    provided = {fact for tool in suite.setup.tools for fact in tool.provides}
    assert {fact for case in suite.cases for fact in case.needs} <= provided


def test_a_handbook_answer_must_cite_its_source():
    suite = load_suite("handbook")
    scores = play(suite, suite.cases[0], reply="Replace a pad that has worn below 2 mm.")
    assert scores.stages["grounding"].reason == "missing_citation"
