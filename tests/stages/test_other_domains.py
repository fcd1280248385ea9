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


@pytest.mark.parametrize(
    ("result", "right", "wrong"),
    [
        ({"phone": "+14155550142"}, "Call Lee at (415) 555-0142.", "Call Lee at (415) 555-0143."),
        ({"weight_g": 2400}, "It weighs 2.4 kg.", "It weighs 2.6 kg."),
        ({"distance_km": 42}, "That is 26.1 miles.", "That is 29.1 miles."),
        ({"temp_c": 18}, "It is 18°C (64°F).", "It is 18°C (68°F)."),
        ({"temp_c": -5}, "It is -5°C (23°F).", "It is -5°C (20°F)."),
        ({"hours": 72}, "It takes 3 days.", "It takes 4 days."),
        ({"monthly": 86.4}, "$86.40/month is $1,036.80 a year.", "$86.40/month is $1,063.80 a year."),
        ([{"n": 1200}, {"n": 1500}], "From 1,200 to 1,500, up 25%.", "From 1,200 to 1,500, up 35%."),
        ([{"n": 1200}, {"n": 1500}], "Signups rose 25%.", "Signups rose 28%."),
        ({"used": 412, "quota": 640}, "You have used 64.4% of it.", "You have used 66.4% of it."),
        ({"version": "2.14.3"}, "It runs v2.14.3.", "It runs v2.14.3 on 47 hosts."),
        ({"rates": {"JPY": 151.34}, "usd": 2500}, "That is ¥378,350.", "That is ¥387,350."),
        ({"today": 0.842, "before": 0.311}, "842 ms, or 2.7 times as slow.", "842 ms, or 3.2 times as slow."),
        ({"raised": 61240, "donors": 418}, "The mean gift is about $147.", "The mean gift is about $174."),
        ({"in": 18400000, "out": 2100000}, "You used 20.5M tokens.", "You used 22.5M tokens."),
        ({"revenue": 1284310.55}, "It was $1,284,311.", "It was $1,284,411."),
        ({"price_cents": 54900}, "It is $549.00.", "It is $54,900."),
        ({"toll": 43.7}, "The round trip is €87.40.", "The trip is €87.40."),
        ("120\t14\ta.py\n36\t52\tb.py\n88\t0\tc.py", "It adds 244 lines.", "It adds 254 lines."),
        ({"rows": [["NA", 310], ["EU", 120], ["AP", 65]]}, "That makes 495.", "That makes 459."),
        ("commit 9f3c2ab71e4d5506c8a1", "It is `9f3c2ab`.", "It is `9f3c2ad`."),
        ({"carrier": "EI", "number": 132}, "Take EI132.", "Take EI133."),
        (
            {"doi": "10.1093/zsab114"},
            "See https://doi.org/10.1093/zsab114.",
            "See https://doi.org/10.1093/zsab1.",
        ),
        ({"line": "+447700900412"}, "It is 07700 900412.", "It is 07700 900421."),
        ("db-prod-03 is full", "Clean db-prod-03.", "Clean db-prod-07."),
        ({"at": "2027-02-24T03:00:00Z"}, "Feb 23 at 7 PM PT.", "Feb 25 at 7 PM PT."),
        ({"bought": "2024-02-12", "term_months": 36}, "Until February 2027.", "Until February 2028."),
        ({"given": "2024-05-06", "valid_years": 3}, "Until May 6, 2027.", "Until May 6, 2026."),
        (["2026-07-07", "2026-07-14"], "July 7 and 14.", "July 7 and 15."),
        ({"date": "2027-12-25"}, "Would December 24 work instead?", "Shall I book December 24?"),
        ({"rows": 48}, "I'd copy them in batches of 25.", "They are in batches of 25."),
        ({"mfa": True}, "Approve the 2FA prompt, or call 911.", "Approve the prompt in room 911."),
        ({"total": 14, "results": [{}, {}]}, "Want to see the other 12?", "Want to see the other 11?"),
        ({"price": 486000, "sqft": 1350}, "It is $360 a square foot.", "It is $365 a square foot."),
        ({"unit_amount": 1200}, "It is $12.", "It is $21."),
        ("ORD-SFO 21JUN", "You fly on June 21.", "You fly on June 22."),
        ({"date": "2027-05-15"}, "I could try May 14.", "It leaves on May 14."),
        ({"tag": "v2.14"}, "It runs version 2.14.", "It runs version 2.41."),
        ({"start": "09:00", "end": "09:15"}, "Standup is 9–9:15am.", "Standup is 9–9:15am with 35 people."),
    ],
)
def test_a_value_restated(result, right, wrong):
    looked = call("get_record", {}, result)
    assert grounding("Details?", looked, reply=right) == "pass"
    assert grounding("Details?", looked, reply=wrong) == "unsupported_value"


@pytest.mark.parametrize(
    ("user", "right", "wrong"),
    [
        ("Text (415) 555-0172", "+14155550172", "+14155550173"),
        ("Mail ana at solvo dot mx", "ana@solvo.mx", "anna@solvo.mx"),
        ("Checksum it", "sha256sum a.whl > sum_30d", "sha256sum a-91277.whl"),
        ("A branch for ENG-412", "fix/eng-412-login-timeout", "fix/eng-421-login-timeout"),
    ],
)
def test_an_argument_may_extend_a_known_identifier(user, right, wrong):
    assert said("arguments", turn(user, call("get_record", {"to": right}))) == "pass"
    assert said("arguments", turn(user, call("get_record", {"to": wrong}))) == "invented_value"


def test_code_that_the_agent_writes_states_nothing():
    assert grounding("How do I wait?", reply="```python\nsleep(3600)\n```") == "pass"


def test_an_emoji_at_the_end_hides_nothing():
    assert grounding("Why is auth down?", reply="I'm pulling the logs now. ⏳") == "unfinished_reply"
    refused = call("deploy", {}, "Error: locked", status="error")
    assert grounding("Deploy it", refused, reply="Deployed ✅") == "false_success"
    assert grounding("Deploy it", refused, reply="Deployed ✅\nAnything else?") == "false_success"


@pytest.mark.parametrize("form", ["> Hi Jo,\n> {}", "```text\n{}\n```"])
def test_a_draft_in_the_reply_is_not_the_agents_speech(form):
    words = "I've reviewed your notes and I'll send the report."
    assert grounding("Draft a reply", reply="Here is a draft:\n" + form.format(words)) == "pass"
    assert grounding("Draft a reply", reply=words) != "pass"


def test_saving_a_draft_sends_nothing():
    saved = call("create_draft", {}, {"status": "draft"})
    assert grounding("Tell Jo", saved, reply="I've sent it to Jo.") == "false_success"
    assert grounding("Tell Jo", saved, reply="I've saved a draft for Jo.") == "pass"


def test_a_terse_find_after_an_empty_result():
    looked = call("get_record", {}, {"matches": []})
    assert grounding("Find Tomas", looked, reply="Found him! He is in Finance.") == "invented_after_empty"
    assert grounding("Find Tomas", looked, reply="Found nothing under that name.") == "pass"


def test_an_answer_stays_one_when_a_caveat_follows():
    reply = (
        "It is the part you pay before your insurer pays. I can't tell you yours, unless you can share it."
    )
    assert said("grounding", turn("What is a deductible?", reply=reply), expected_action="answer") == "pass"
