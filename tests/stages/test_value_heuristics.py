"""`invented_value` and `unsupported_value`, clause by clause of their specifications."""

import pytest

from evalkit.records import Tool
from evalkit.stages import score
from tests.support.turns import call, exchange, said, turn

ORDER = {"id": "A-1002", "total": 1249.5, "due": "2027-03-05", "email": "jo.ann@mail.co.uk", "degrees": 21.5}


def grounding(reply, result=ORDER, user="Tell me about it.", **fields):
    return said("grounding", turn(user, call("get", {}, result), reply=reply, **fields))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Order **#a-1002** has shipped.", "Order **#A-1020** has shipped."),
        ("Order A1002.", "Order B-1002."),
        ("Write to Jo.Ann@mail.co.uk.", "Write to ann@mail.co.uk."),
        ("It is $1,249.50.", "It is $1,294.50."),
        ("It is about $1,250.", "It is about $1,260."),
        ("It is $1.2k.", "It is $1.4k."),
        ("It is 21.5°C, or about 22.", "It is 27°C."),
        ("It arrives on March 5th, 2027.", "It arrives on March 15th, 2027."),
        ("It arrives on 5 Mar.", "It arrives on 5 Apr."),
        ("It is due on 5/3/2027.", "It is due on 5/4/2027."),
        ("Llega el 5 de marzo.", "Llega el 5 de abril."),
        ("Es kommt am 5. März und kostet 1.249,50 €.", "Es kommt am 5. Juli."),
        ("Он придёт 5 марта.", "Он придёт 5 апреля."),
        ("Il coûte 1 249,50 €.", "Il coûte 1 294,50 €."),
        ("荷物Ａ－１００２は3月5日に届きます。", "荷物は3月6日に届きます。"),
        ("السعر ١٬٢٤٩٫٥٠", "السعر ١٬٢٩٤٫٥٠"),
    ],
)
def test_a_value_may_be_written_in_another_form_but_not_changed(right, wrong):
    assert grounding(right) == "pass"
    assert grounding(wrong) == "unsupported_value"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("It is 125 thousand.", "It is 152 thousand."),
        ("价值为12.5万元。", "价值为47万元。"),
        ("12万5000円です。", "12万8000円です。"),
        ("12만 5천 원입니다.", "13만 5천 원입니다."),
        ("Vale 125 mil euros.", "Vale 135 mil euros."),
        ("मूल्य ₹1,25,000 है।", "मूल्य ₹1,52,000 है।"),
        ("It is $1,250.00.", "It is $12,500."),
    ],
)
def test_large_numbers_and_cents_are_read(right, wrong):
    assert grounding(right, {"value": 125000}) == "pass"
    assert grounding(wrong, {"value": 125000}) == "unsupported_value"


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("Together they cost $165.50.", "Together they cost $156.50."),
        ("The tent is $74.50 more.", "The tent is $77.50 more."),
        (
            "3 stoves are $136.50, and with the tent $256.50.",
            "3 stoves are $136.50, and with the tent $265.50.",
        ),
        ("$120 less 15% saves $18.", "$120 less 15% saves $28."),
    ],
)
def test_one_step_of_arithmetic_is_followed(right, wrong):
    prices = [{"name": "tent", "price": 120}, {"name": "stove", "price": 45.5}]
    user = "Prices, with my 15% off?"
    assert grounding(right, prices, user) == "pass"
    assert grounding(wrong, prices, user) == "unsupported_value"


@pytest.mark.parametrize(
    "reply",
    [
        "There are 3 options, rated 9 out of 100, since 1998.",
        "Come at 11 am or 14:30 on the 21st.",
        "Approve the 2FA prompt on the B12 model with r2_score.",
        "Run this:\n```\nsleep 4096 && echo ZX-99812\n```",
        "Se entrega el 9 de brumario.",
        "It is 21.5°C, or 70.7°F, and 35% humid.",
    ],
)
def test_what_is_no_value_or_cannot_be_read_is_not_judged(reply):
    assert grounding(reply) == "pass"


def test_a_date_worked_out_from_today_is_not_judged():
    asked = turn("Next Friday off, please.", reply="That is January 8.", prompt="Today is 2027-01-02.")
    assert said("grounding", asked) == "pass"
    assert grounding("It ships on January 8.", {"status": "packed"}) == "unsupported_value"


@pytest.mark.parametrize(
    "result",
    [
        call("get", {}, "first rows ... [2,000 characters truncated]"),
        call("get", {}, {"card": "[REDACTED]"}),
        call("get", {}, "a chart", complete=False),
        call("get", {}, "ok", source="placeholder"),
    ],
)
def test_nothing_is_doubted_when_the_agent_saw_more_than_is_on_record(result):
    fetch = call("get_order", {"order_id": "ZX-99812"})
    now = turn("Mine?", result, fetch, reply="It costs $412.")
    later = turn("Mine?", fetch, reply="It costs $412.", history=[exchange("Hi", result)])
    assert score(now).doubted == score(later).doubted == []


def test_an_attachment_may_hold_any_value():
    assert grounding("The receipt says $412.", unobserved=["image"]) == "pass"


def test_a_value_from_long_ago_still_counts_and_one_from_a_later_turn_does_not():
    exchanges = [exchange("Mine?", call("get", {}, ORDER)), *(exchange("Hi") for _ in range(20))]
    reply = "A-1002 for $1,249.50 is due on March 5."
    first = turn("And?", reply=reply, history=exchanges)
    assert said("grounding", first) == "pass"
    whole = turn("And?", reply=reply, history=exchanges[::-1] + exchanges[1:])
    assert said("grounding", whole) == "pass"
    assert said("grounding", whole.but(history=whole.history.first(15))) == "unsupported_value"


def test_each_unsupported_value_is_a_finding_that_quotes_it():
    scores = score(turn("Hi", call("get", {}, ORDER), reply="ZX-99812 costs $412."))
    assert [finding.quote for finding in scores.stages["grounding"].findings] == ["ZX-99812", "412"]


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ({"order_id": "Z-99871"}, "invented_value"),
        ({"order": "Z-99871"}, "invented_value"),
        ({"ticketId": 48213}, "invented_value"),
        ({"items": [{"sku": "sk-4410"}]}, "invented_value"),
        ({"to": "sam@example.com"}, "invented_value"),
        ({"order_id": "A-1002"}, "pass"),
        ({"order_id": "#a1002"}, "pass"),
        ({"code": "from sklearn.metrics import r2_score"}, "pass"),
        ({"metric": "r2_score", "colour": "#6C6C6C", "range": "A1:C50", "limit": 500}, "pass"),
        ({"url": "https://www.gamespot.com/news/2027"}, "pass"),
        ({"date": "2027-01-04", "note": "about Z-99871"}, "pass"),
    ],
)
def test_only_a_whole_argument_that_names_something_can_be_invented(arguments, verdict):
    assert said("arguments", turn("Where is order a 1002?", call("act", arguments))) == verdict


def test_an_argument_may_come_from_an_earlier_step_the_label_or_the_schema():
    listing, fetch = call("list", {}, [{"id": "A-1002"}]), call("get", {"order_id": "A-1002"})
    assert said("arguments", turn("Mine?", listing, fetch)) == "pass"
    assert said("arguments", turn("Mine?", [listing, fetch])) == "invented_value"
    label = {"name": "get", "arguments": {"order_id": "A-1002"}}
    assert said("arguments", turn("Mine?", fetch), expected_tool_call=label) == "pass"
    tool = Tool(name="get", parameters={"properties": {"order_id": {"enum": ["A-1002"]}}})
    assert said("arguments", turn("Mine?", fetch, tools=[tool])) == "pass"
