import asyncio

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.records import BadInputError, Context, Rule
from evalkit.routing import RoutingOptions, make_narrower
from evalkit.routing.options import FILTERS
from tests.support.routing import NAMES, called, earlier, library, narrow, talk

RULES = {
    "role": Rule(roles=["staff"]),
    "environment": Rule(environments=["production"]),
    "risk": Rule(risk=3),
    "phase": Rule(phases=["closing"]),
    "state": Rule(after=["call_librarian"]),
}
STRICT = library(policy=dict(zip(NAMES, RULES.values(), strict=False)), always_offered=NAMES[:1])
CONTEXT = Context(role="member", max_risk=1)
FAILED = called("cancel_loan", "Error", "error")


def test_policy_hides_nothing_unless_asked():
    assert narrow(talk("Hello", setup=STRICT, context=CONTEXT)) == []


@pytest.mark.parametrize(("kind", "hidden"), list(zip(RULES, NAMES, strict=False)))
def test_each_filter_removes_its_own_kind_and_says_why(kind, hidden):
    [narrowing] = narrow(talk("Hello", setup=STRICT, context=CONTEXT), filters=[kind])
    assert set(NAMES) - set(narrowing.kept) == {hidden}
    assert (narrowing.by, narrowing.cause) == (f"{kind} filter", "removed_by_policy")
    assert hidden in narrowing.note


def test_the_state_filter_lifts_after_a_successful_call():
    for status, offered in (("ok", True), ("error", False)):
        [narrowing] = narrow(
            talk("Hi", called("call_librarian", status=status), setup=STRICT), filters=["state"]
        )
        assert ("cancel_loan" in narrowing.kept) == offered


def test_the_list_limit_keeps_the_first_that_policy_left():
    _, limit = narrow(talk("Hello", setup=STRICT), filters=["role"], max_tools=2)
    assert (limit.kept, limit.cause) == (NAMES[1:3], "cut_by_limit")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.sampled_from(FILTERS)),
    st.none() | st.integers(1, 7),
    st.integers(1, 7),
    st.sampled_from(NAMES),
)
def test_nothing_removed_comes_back(filters, max_tools, top_k, request):
    conversation, left = talk(request, FAILED, setup=STRICT, context=CONTEXT), set(NAMES)
    for narrowing in narrow(
        conversation, filters=filters, max_tools=max_tools, shortlist="bm25", top_k=top_k, widen=True
    ):
        assert set(narrowing.kept) <= left
        left = set(narrowing.kept)


@pytest.mark.parametrize(
    ("conversation", "kept"),
    [
        (talk("Cancel", FAILED), None),
        (talk("Cancel", FAILED, called("get_book", "Error", "error")), None),
        (talk("Cancel", FAILED, called("reserve_book"), FAILED), None),
        (talk("Cancel", FAILED, FAILED), ["call_librarian"]),
        (talk("Again", FAILED, history=[earlier("Cancel", "That failed.", FAILED)]), ["call_librarian"]),
        (talk("Cancel", FAILED, FAILED, called("call_librarian")), []),
    ],
)
def test_only_escalation_is_offered_after_failed_writes_and_only_once(conversation, kept):
    assert [each.kept for each in narrow(conversation, escalate_after=2)] == ([] if kept is None else [kept])


def test_escalation_needs_somewhere_to_go():
    with pytest.raises(BadInputError, match="`escalation`"):
        asyncio.run(make_narrower(RoutingOptions(escalate_after=1)).prepare(library(escalation=[])))
