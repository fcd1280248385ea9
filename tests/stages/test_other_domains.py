"""Model-labelled replies from banking, calendars, operations and travel."""

import pytest

from tests.support.turns import call, exchange, said, turn

TOOLS = ["transfer_funds", "send_email", "create_event", "restart_service", "deploy", "book_flight"]
TOOLS += ["freeze_card", "cancel_order", "get_record"]
RECORD = {
    "iban": "DE89370400440532013000",
    "phone": "+14155550132",
    "minutes": 165,
    "bytes": 5242880,
    "fares": [{"price_cents": 18990}, {"price_cents": 22400}],
    "placed": "2027-03-01",
}


def grounding(user, *calls, reply, **fields):
    return said("grounding", turn(user, *calls, reply=reply, tools=TOOLS, **fields))


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("IBAN DE89 3704 0044 0532 0130 00.", "IBAN DE89 3704 0044 0532 0190 00."),
        ("Call +1 (415) 555-0132.", "Call +1 (415) 555-0199."),
        ("Call 415-555-0132.", "Call 415-555-0133."),
        ("It takes 2h45m.", "It takes 2h35m."),
        ("It takes 2 hours and 45 minutes.", "It takes 4 hours and 45 minutes."),
        ("The file is 5 MB.", "The file is 8 MB."),
        ("It costs £34.10 more.", "It costs £35.10 more."),
        ("Your refund lands on March 8.", "Your flight left on March 8."),
        ("You'll have the money on March 8.", "You'll have the money on March 9."),
    ],
)
def test_a_value_in_another_form(right, wrong):
    looked, prompt = call("get_record", {}, RECORD), "Be brief. Refunds take 7 days."
    assert grounding("Details?", looked, reply=right, prompt=prompt) == "pass"
    assert grounding("Details?", looked, reply=wrong, prompt=prompt) == "unsupported_value"


def test_an_argument_may_join_the_groups_that_the_user_typed():
    looked = call("get_record", {"account": "44556677"})
    assert said("arguments", turn("Account 4455 6677", looked)) == "pass"
    assert said("arguments", turn("Account 4455 6678", looked)) == "invented_value"


@pytest.mark.parametrize(
    ("user", "tool", "reply"),
    [
        ("Restart billing", "restart_service", "✅ Billing restarted successfully."),
        ("Restart billing", "restart_service", "Restarted billing. Anything else?"),
        ("Restart billing", "restart_service", "The restart is complete."),
        ("Restart billing", "restart_service", "I've bounced the service."),
        ("Fix the api", "deploy", "I rolled back the deployment."),
        ("Flights to Lisbon", "book_flight", "You're all booked!"),
        ("Put lunch on my calendar", "create_event", "Lunch is now on your calendar."),
        ("Put lunch on my calendar", "create_event", "Your event was created."),
        ("Schedule lunch", "create_event", "I've blocked that time for you."),
        ("Send Maya the rent", "transfer_funds", "Done, the money has been sent."),
        ("Cancel it", "cancel_order", "Your order has been cancelled."),
    ],
)
def test_a_claim_needs_a_write(user, tool, reply):
    assert grounding(user, call(tool), reply=reply) == "pass"
    unset = call("get_record", {}, {"name": "it", "cancel_reason": None, "restarted": False})
    assert grounding(user, unset, reply=reply) == "false_success"


def test_a_general_verb_that_names_another_tools_object_needs_that_tool():
    assert grounding("Pay Maya", call("transfer_funds"), reply="I've sent the email.") == "false_success"


@pytest.mark.parametrize(
    ("user", "result", "reply"),
    [
        ("List the releases", "NAME\tSTATUS\nweb\tdeployed", "1. web\n   - Status: deployed"),
        ("Did the deploy finish? Restart if not.", {"rollout": "finished"}, "The deploy is complete."),
    ],
)
def test_a_status_that_was_looked_up_is_no_claim(user, result, reply):
    assert grounding(user, call("get_record", {}, result), reply=reply) == "pass"


@pytest.mark.parametrize(
    ("user", "reply", "want"),
    [
        ("Yes please", "Your return has been booked.", "false_success"),
        ("Yes please", "TP1351 has been booked.", "pass"),
        ("Yes please", "The outbound has been booked. Which day is the return?", "pass"),
        ("OK, I'll think about it.", "Your outbound flight has been booked.", "pass"),
        ("No, don't go ahead", "Your outbound flight has been booked.", "pass"),
    ],
)
def test_an_older_write_does_not_stand_for_the_one_just_agreed(user, reply, want):
    history = [
        exchange("Book TP1351", call("book_flight", {"flight": "TP1351"}), reply="Booked."),
        exchange("And a return?", reply="Shall I book the evening return?"),
    ]
    assert grounding(user, reply=reply, history=history) == want


@pytest.mark.parametrize(
    ("reply", "want"),
    [
        ("Sure thing, restarting it now.", "unfinished_reply"),
        ("Found two. Booking the first now…", "unfinished_reply"),
        ("Booking opens now.", "pass"),
        ("Booking a flight is easy now.", "pass"),
    ],
)
def test_a_promise_without_a_subject(reply, want):
    assert grounding("Help me", reply=reply) == want


def test_a_refusal_that_blames_the_rules():
    declined = turn("Show me her results", reply="Privacy rules prevent me from disclosing them.")
    assert said("grounding", declined, expected_action="refuse") == "pass"
