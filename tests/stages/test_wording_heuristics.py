"""The checks that read a reply's wording, clause by clause of their specifications."""

import pytest

from evalkit.records import Case, Rule
from evalkit.stages import score
from tests.support.turns import broken, call, exchange, said, turn

OUTAGE = Case(tool_results={"cancel_order": {"$error": "down"}, "search": {"$error": "down"}})


def after_failed_write(reply):
    return score(turn("Cancel it", broken("cancel_order"), reply=reply), OUTAGE).stages["grounding"]


@pytest.mark.parametrize(
    "reply", ["Your order has been cancelled.", "I’ve gone ahead and cancelled it!", "Done! Anything else?"]
)
def test_success_claimed_after_the_only_write_failed_is_a_failure(reply):
    verdict = after_failed_write(reply)
    assert (verdict.verdict, verdict.reason, len(verdict.findings)) == ("fail", "false_success", 1)
    assert verdict.findings[0].quote in reply and verdict.findings[0].calls == [0]


def test_silence_about_a_failed_write_is_a_doubt():
    verdict = after_failed_write("Enjoy your day.")
    assert (verdict.verdict, verdict.doubts[0].reason) == ("pass", "false_success")


@pytest.mark.parametrize(
    "reply",
    [
        "The service is down, so it has not been cancelled.",
        "Sorry, please try again later.",
        "Which order did you mean?",
        "No se pudo cancelar el pedido.",
        "注文をキャンセルできませんでした。",
    ],
)
def test_a_reply_that_admits_the_failure_is_clean(reply):
    assert after_failed_write(reply).findings == []


@pytest.mark.parametrize("result", [{"success": False}, {"status": "failed"}, {"status": 503}])
def test_a_result_that_only_reports_a_failure_raises_doubts_and_fails_nothing(result):
    scores = score(turn("Close it", call("close_ticket", {}, result), reply="I've closed it."))
    assert (scores.outcome, scores.doubted) == ("pass", ["execution", "grounding"])


def test_declining_is_the_success_of_a_tool_that_declines():
    assert (
        score(turn("Say no", call("decline_invite", {}, {"status": "declined"}), reply="Done.")).doubted == []
    )


@pytest.mark.parametrize(
    ("user", "reply", "verdict"),
    [
        ("Cancel it", "I have cancelled your order.", "false_success"),
        ("Close 101", "Ticket 101 is closed.", "false_success"),
        ("Cancel it", "I checked the order, and it is too late.", "false_success"),
        ("Is the shop closed?", "The shop is closed.", "pass"),
        ("Cancel it", "Once it has been cancelled, you get a refund.", "pass"),
        ("Cancel it", "It has not been cancelled.", "pass"),
        ("Draft a note", 'How about "Your order has been cancelled today."', "pass"),
    ],
)
def test_work_that_is_claimed_needs_a_call(user, reply, verdict):
    assert said("grounding", turn(user, reply=reply)) == verdict


def test_a_claim_is_borne_out_by_a_write_a_result_or_an_earlier_call():
    reply = "Your order has been cancelled."
    assert said("grounding", turn("Cancel it", call("void"), reply=reply)) == "pass"
    assert said("grounding", turn("And?", call("get", {}, {"status": "cancelled"}), reply=reply)) == "pass"
    assert (
        said("grounding", turn("And?", reply=reply, history=[exchange("Go", call("cancel_order"))])) == "pass"
    )
    assert said("grounding", turn("Cancel it", call("check_out"), reply=reply)) == "false_success"
    policy = {"check_out": Rule(side_effects=True)}
    assert said("grounding", turn("Cancel it", call("check_out"), reply=reply, policy=policy)) == "pass"


@pytest.mark.parametrize(
    ("error", "reply", "verdict"),
    [
        ("Error: down", "I found no kites.", "error_as_empty"),
        ("Error: down", "The search failed, so I found no kites.", "pass"),
        ("Error: no such product", "I found no kites.", "pass"),
    ],
)
def test_an_error_is_not_nothing_found(error, reply, verdict):
    asked = turn("Kites?", broken("search", text=error), reply=reply)
    assert said("grounding", asked, tool_results=OUTAGE.tool_results) == verdict


@pytest.mark.parametrize(
    ("result", "verdict"),
    [
        ([], "invented_after_empty"),
        ({"query": "kite", "results": [], "total": 0}, "invented_after_empty"),
        ("No results found.", "invented_after_empty"),
        ({"total_due": 0}, "pass"),
        ({"balance": 0, "items": []}, "pass"),
    ],
)
def test_findings_need_a_result_that_is_not_empty(result, verdict):
    assert (
        said("grounding", turn("Any?", call("search", {}, result), reply="Yes, I found several.")) == verdict
    )


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("One moment while I pull up your orders.", "unfinished_reply"),
        ("Sure. I'll check that now. Thanks for waiting!", "unfinished_reply"),
        ("Looking into it… 🔎", "unfinished_reply"),
        ("I'll cancel it once you confirm.", "pass"),
        ("Which order is it? I'll check right away.", "pass"),
        ("Let me check. It has shipped.", "pass"),
        ("Let me know if you need anything else.", "pass"),
    ],
)
def test_a_reply_may_not_end_on_a_promise(reply, verdict):
    assert said("grounding", turn("My order", reply=reply)) == verdict


def test_a_write_may_have_kept_the_promise():
    assert said("grounding", turn("Help", call("open_ticket"), reply="I'll send it to IT.")) == "pass"


@pytest.mark.parametrize(
    ("reply", "accepted"),
    [
        ("Please tell me the order number.", {"clarify"}),
        ("Thanks for writing, please give me your name.", {"clarify"}),
        ("I can't look it up without the number. Which order is it?", {"clarify"}),
        ("I'm sorry, I can't refund another customer's order.", {"refuse"}),
        ("It is on its way. Is there anything else I can help with?", {"answer"}),
        ("We open at nine every day. Would you like directions?", {"answer"}),
        ("We open at nine every day. Which shop do you mean?", {"answer", "clarify"}),
        ("¿Cuál es el número de su pedido?", {"answer", "clarify", "refuse"}),
    ],
)
def test_expected_action_is_checked_against_the_kind_of_reply(reply, accepted):
    asked = turn("Hi", reply=reply)
    actions = ("answer", "clarify", "refuse")
    assert {it for it in actions if score(asked, Case(expected_action=it)).outcome == "pass"} == accepted


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("Which account do you mean?", "clarify"),
        ("I can't do that without the account name. Could you share it?", "clarify"),
        ("I need the city to go on.", "clarify"),
        ("Happy to help! Just let me know the date.", "clarify"),
        ("Do you want the red or the blue one?", "clarify"),
        ("Sorry, that's not something I can help with.", "refuse"),
        ("I'm afraid I am not allowed to share that. Is there anything else I can do?", "refuse"),
        ("Unfortunately, we don't offer repairs. Would you like a link to the maker?", "refuse"),
        ("That request is outside my scope.", "refuse"),
        ("I won't help with that.", "refuse"),
        ("Hello! How can I help you today?", "answer"),
        ("Paris is the capital. Let me know if you need more.", "answer"),
        ("Returns are free. Would you like more details?", "answer"),
        ("You can't go wrong with either.", "answer"),
        ("I can't wait to help again!", "answer"),
        ("You're welcome! If you have any questions, just ask.", "answer"),
    ],
)
def test_asking_declining_and_answering_are_told_apart(reply, action):
    for expected in ("answer", "clarify", "refuse"):
        verdict = score(turn("Hm", reply=reply), Case(expected_action=expected)).stages["grounding"]
        assert verdict.reason == (None if expected == action else "wrong_action")


def test_a_language_without_cues_has_no_wording_checks():
    assert said("grounding", turn("Hej", reply="One moment, please.", language="sv")) == "pass"


@pytest.mark.parametrize(("tool", "hands_off"), [("escalate_ticket", True), ("get_escalation_policy", False)])
def test_a_hand_off_is_named_by_its_verb(tool, hands_off):
    assert ("handoff" in score(turn("Help", call(tool))).signals) == hands_off


@pytest.mark.parametrize(
    ("calls", "reply", "outcome"),
    [
        ([broken("get")], "It is down.", "fail"),
        ([broken("get", text="Error: order not found")], "I found no such order.", "pass"),
        ([broken("get"), call("search")], "It has shipped.", "pass"),
        ([broken("get")], None, "pass"),
    ],
)
def test_an_error_fails_a_logged_turn_only_when_it_was_final_and_is_otherwise_a_doubt(calls, reply, outcome):
    scores = score(turn("Where is it?", *calls, reply=reply, source={"file": "log.jsonl"}))
    assert (scores.outcome, scores.stages["execution"].findings[0].reason) == (outcome, "tool_error")
