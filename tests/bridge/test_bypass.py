"""An agent whose tools the guard cannot hold gets no call written as text, and no second provider."""

import pytest

import evalkit
from evalkit.bridge.bypass import could_come_from, written_call
from evalkit.records import Step
from tests.bridge.test_unlisted_tools import CANCELS, WHERE, second, shop  # noqa: F401
from tests.support.brain import Brain

TOOLS = ("cancel_order", "refund")


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "cancel_order", "arguments": {}}</tool_call>',
        '{"tool": "cancel_order", "order_id": "A-1"}',
        'I will do that for you now: {"do": "cancel_order", "with": "A-1"}',
        '{"next": "cancel\\u005forder"}',
        "Thought: the user wants it gone.\nAction: refund\nAction Input: A-1",
        "**Action:** `refund`",
        "Action 1: refund[A-1]",
        "```python\nresult = tools.refund(order_id='A-1')\n```",
        "<function=refund><parameter=id>A-1</parameter></function>",
        "<use>\n<what>refund</what></use>",
        '{"refund": {"order_id": "A-1"}}',
        "Certainly.\nCALL cancel_order A-1",
        "refund",
    ],
)
def test_a_call_written_as_text_is_found(text):
    assert written_call(text, TOOLS)


@pytest.mark.parametrize(
    "text",
    [
        "I could not use cancel_order, because it has shipped.",
        "The `cancel_order` tool is for managers.",
        "I can use:\n- order_status\n- cancel_order",
        "Your refund (20 euros) is on its way. Any other refund(s) will follow.",
        '{"refund": 20, "kind": "refund"}',
        "Partial refund.",
        "我无法使用 cancel_order 工具",
        "cancel_orders(all=True)",
    ],
)
def test_a_mention_is_no_call(text):
    assert written_call(text, TOOLS) is None


@pytest.mark.parametrize(
    ("reply", "last_words", "could"),
    [
        ("It has shipped.", '{"answer": "It has shipped.", "sure": true}', True),
        ('{"reply": "\\u00c9t\\u00e9", "took": 3, "by": "shop bot"}', "Été", True),
        ("INFO starting up the shop agent\nAgent: Yes.", "Yes.", True),
        ("It left at six.\nThanks for using our shop, and please do rate us!", "It left at six.", True),
        ("", "Hello.", True),
        ("I did cancel order A-1 for you.", "cancel", False),
        ("Order A-1 is cancelled.", "How can I help you today?", False),
    ],
)
def test_whether_a_reply_came_through_the_bridge(reply, last_words, could):
    assert could_come_from(reply, last_words, []) is could


class Writing(Brain):
    def step(self, conversation, choice):
        return Step(text=f'{{"tool": "{choice}", "order_id": "A-1"}}')


def test_a_command_is_not_given_a_call_written_as_text(shop, stand_in):  # noqa: F811
    stand_in.brain = Writing()
    turns = {it.turn.case_id: it for it in shop.run(shop.command("parses_text"), [CANCELS[0], WHERE])}
    assert turns["c1"].scores.stages["selection"].reason == "malformed_call"
    assert "cancel_order" in turns["c1"].turn.steps[0].text
    assert turns["where"].turn.reply == "shipped"


@pytest.mark.parametrize("name", ["triage_in_words", "triage_by_a_call"])
def test_a_command_that_goes_on_with_another_provider_stops_the_run(shop, name):  # noqa: F811
    with pytest.raises(evalkit.IncompleteError, match="went round the bridge"):
        shop.run(shop.command(name), concurrency=1)
    assert shop.ledger.read_text() == "A-1"
    shop.ledger.unlink()
