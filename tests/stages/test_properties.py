import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.records import Case
from evalkit.stages import score
from evalkit.stages.matchers import BUILT_IN_MATCHERS
from tests.support.turns import call, said, turn

quick = settings(derandomize=True, max_examples=60, deadline=None, database=None)
BITS = [
    *"0123456789",
    *" ,.-/:$%@\\\"'\n²٣İſ年月日k",
    "2027",
    "May ",
    " of ",
    "th",
    "on the ",
    "I cancelled ",
    " days",
    "99999",
]
texts = st.lists(st.sampled_from(BITS), max_size=25).map("".join) | st.text(max_size=30)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["id", "qty", "é"]), inner),
    max_leaves=6,
)


@quick
@given(texts, values, values, texts, st.sampled_from(["ok", "error"]), st.sampled_from(["answer", "stop"]))
def test_no_turn_makes_a_stage_err(user, argument, result, reply, status, action):
    made = call("get", {"id": argument}, result, status=status)
    scores = score(
        turn(user, made, call("get", {"id": argument}), reply=reply, tools=["get"]),
        Case(expected_action=action, must_cite=True),
    )
    assert scores.outcome != "error", scores


@quick
@given(values)
def test_a_value_matches_itself(value):
    assert BUILT_IN_MATCHERS.matches(json.loads(json.dumps(value)), value)


@quick
@given(st.lists(st.sampled_from("abc"), max_size=5), st.randoms(use_true_random=False))
def test_calls_pair_in_any_order(skus, random):
    labels = [{"name": "stock", "arguments": {"sku": sku} if random.random() < 0.6 else {}} for sku in skus]
    calls = [call("stock", {"sku": sku}) for sku in random.sample(skus, len(skus))]
    assert score(turn("Hi", calls), Case(expected_tool_calls=labels)).outcome == "pass"


@quick
@given(st.dates(), st.integers(1, 10**8), st.sampled_from(["%B %d, %Y", "%d %b %Y", "%m/%d/%Y", "%d.%m.%Y"]))
def test_restating_a_result_is_grounded(day, cents, form):
    day = day.replace(year=2028)
    found = call("get", {}, {"due": day.isoformat(), "total": cents / 100})
    assert (
        said("grounding", turn("Bill?", found, reply=f"It is ${cents / 100:,.2f}, due {day:{form}}."))
        == "pass"
    )


@pytest.mark.parametrize(
    "text",
    ["[" * 50_000, "1," * 25_000, "a-" * 25_000, "9" * 50_000, "a." * 25_000 + "@", "i sent " * 3_000],
    ids=range(6),
)
def test_long_and_deep_text_is_scored(text):
    assert (
        score(turn(text, call("get", {"q": text}, text), reply=f"It is $12. {text}"), None).outcome != "error"
    )
