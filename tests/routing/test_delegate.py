import asyncio
import json

import pytest

from evalkit.records import Call, Rule, Step
from evalkit.routing import RoutingOptions, make_narrower, make_router
from tests.support.routing import GROUPS, NAMES, called, library, talk

POLICY = {"cancel_loan": Rule(roles=["staff"], after=["loan_status"])}
SETUP = library(groups=GROUPS, always_offered=["call_librarian"], policy=POLICY)


def offered(conversation, **options):
    narrower = make_narrower(RoutingOptions(shortlist="delegate", **options))
    return narrower.tools(conversation, asyncio.run(narrower.narrow(conversation)))


def delegated(*groups):
    conversation, narrower = (
        talk("Cancel LN-1", setup=SETUP),
        make_narrower(RoutingOptions(shortlist="delegate")),
    )
    for group in groups:
        call = Call(name="delegate", raw_arguments=json.dumps({"group": group}))
        call.result = narrower.answer(conversation, call)
        conversation.steps.append(Step(calls=[call]))
    return conversation


def names(tools):
    return [tool.name for tool in tools]


def test_the_model_first_sees_only_delegate():
    [tool] = offered(delegated())
    assert (tool.name, tool.parameters["properties"]["group"]["enum"]) == ("delegate", ["books", "loans"])
    assert offered(delegated(), max_tools=2)[0].parameters["properties"]["group"]["enum"] == ["books"]


def test_then_the_groups_tools_and_policy():
    conversation = delegated("Loans")
    result = conversation.calls[0].result
    assert (result.status, result.source) == ("ok", "guard")
    assert "cancel_loan: only for the role staff; only after loan_status." in result.text
    assert names(offered(conversation)) == NAMES[3:]
    assert "cancel_loan" not in names(offered(conversation, filters=["role"]))


@pytest.mark.parametrize("group", ["refunds", None, ["loans"]])
def test_a_wrong_group_gets_one_more_try_and_then_every_tool(group):
    assert delegated(group).calls[0].failed
    assert names(offered(delegated(group))) == ["delegate"]
    assert names(offered(delegated(group, group))) == NAMES


def test_widening_opens_every_group():
    conversation = delegated("books")
    conversation.steps.append(called("search_books", []))
    assert names(offered(conversation, widen=True)) == NAMES


def test_other_calls_are_not_answered():
    assert (
        make_narrower(RoutingOptions(shortlist="delegate")).answer(talk("Hi"), Call(name="get_book")) is None
    )
    assert make_narrower(RoutingOptions()).answer(talk("Hi"), Call(name="delegate")) is None


def test_the_embedding_router_delegates_and_then_picks_within_the_group():
    router = make_router("embedding")
    picks = [
        asyncio.run(router.decide(each, offered(each))).choice for each in (delegated(), delegated("loans"))
    ]
    assert picks == ["delegate", "loan_status"]
