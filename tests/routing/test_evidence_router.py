import asyncio

import pytest

from evalkit.records import NO_TOOL, Context, Rule, Setup, Tool
from evalkit.routing import make_router
from tests.support.routing import called, earlier, talk

PROVIDES = {
    "everything": ["order", "policy", "approval"],
    "dossier": ["order", "history", "address"],
    "get_order": ["order"],
    "rewrite_policy": ["policy"],
    "get_policy": ["policy", "version"],
    "ask_approval": ["approval"],
}
SETUP = Setup(
    tools=[Tool(name=name, provides=facts) for name, facts in PROVIDES.items()],
    policy={
        "everything": Rule(roles=["manager"]),
        "rewrite_policy": Rule(side_effects=True),
        "ask_approval": Rule(side_effects=True, after=["get_order"]),
    },
)


def decide(*steps, needs=("order", "policy", "approval"), **fields):
    conversation = talk("Refund me", *steps, setup=SETUP, needs=list(needs), **fields)
    return asyncio.run(make_router("evidence").decide(conversation, SETUP.tools))


def test_it_ranks_again_after_every_result():
    steps = []
    while (choice := decide(*steps).choice) != NO_TOOL:
        steps.append(called(choice))
    assert [step.calls[0].name for step in steps] == ["get_order", "get_policy", "ask_approval"]


def test_a_forbidden_tool_never_wins_and_a_permitted_one_gains_ten_a_fact():
    assert decide().probabilities["everything"] == 0
    permitted = decide(context=Context(role="manager"))
    assert permitted.choice == "everything"
    assert "everything 30" in permitted.note
    assert "rewrite_policy 5" in permitted.note


@pytest.mark.parametrize("first", [called("get_order", "Error", "error"), called("get_order", [])])
def test_a_failed_or_empty_call_supplies_nothing_and_is_not_repeated(first):
    assert decide(first, needs=["order"]).choice == "dossier"
    assert decide(first, called("dossier", []), needs=["order"]).choice == NO_TOOL


def test_facts_from_history_count():
    decision = decide(needs=["order"], history=[earlier("My order?", "Shipped.", called("get_order"))])
    assert (decision.choice, decision.confidence) == (NO_TOOL, 1)
