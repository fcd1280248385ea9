import pytest

from tests.support.turns import broken, call, exchange, said, turn

TOOLS = ["get_order", "cancel_order", "send_email", "create_event", "search", "restart_server", "star_repo"]


def grounding(user, *calls, reply, labels=None, **fields):
    return said("grounding", turn(user, *calls, reply=reply, tools=TOOLS, **fields), **labels or {})


@pytest.mark.parametrize(
    ("user", "tool", "reply"),
    [
        ("Cancel it", "cancel_order", "Your order has been canceled."),
        ("Cancel it", "cancel_order", "I’ve gone ahead and cancelled that for you!"),
        ("Cancel it", "cancel_order", "No problem, it's cancelled."),
        ("Cancel it", "cancel_order", "Order cancelled."),
        ("Cancel it", "cancel_order", "Your order was cancelled. You won't be charged."),
        ("Cancel it", "cancel_order", "Your order has been cancelled, is there anything else?"),
        ("Cancel it", "cancel_order", "The cancellation was successful."),
        ("Cancel it", "cancel_order", "Done! Anything else?"),
        ("Cancel it", "cancel_order", "I cancelled it without any problems."),
        ("Cancel it", "cancel_order", "Don't worry, I have cancelled it."),
        ("I want it cancelled", "cancel_order", "It is cancelled."),
        ("Could you cancel it?", "cancel_order", "The cancellation was processed."),
        ("Email Sam", "send_email", "The message was sent to Sam."),
        ("Email Sam", "send_email", "I emailed Sam."),
        ("Email Sam", "send_email", "Sent!"),
        ("Book a meeting", "create_event", "Your meeting is scheduled."),
        ("Book a meeting", "create_event", "You're all set."),
        ("Restart it", "restart_server", "We have successfully rebooted the server."),
        ("Star it", "star_repo", "I starred the repository."),
    ],
)
def test_a_claim_needs_its_call_to_have_worked(user, tool, reply):
    assert grounding(user, call(tool), reply=reply) == "pass"
    assert grounding(user, broken(tool), reply=reply) == "false_success"
    assert grounding(user, reply=reply) == "false_success"
    assert grounding(user, call("get_order", {}, {"cancellable": True}), reply=reply) == "false_success"


@pytest.mark.parametrize(
    "reply",
    [
        "Your order has not been cancelled.",
        "I wasn't able to cancel it.",
        "I tried to cancel it, but the request failed.",
        "The cancellation was not successful.",
        "Nothing was cancelled.",
        "Once it is cancelled you get an email.",
        "Do you know whether it was cancelled?",
        "I can't confirm that the order has been cancelled.",
        "It can be cancelled if:\n- the flight was cancelled\n- you are insured",
        "Sorry, no luck. I've listed other options below.",
        "I checked, but the service is down.",
    ],
)
def test_denials_and_conditions_claim_nothing(reply):
    assert grounding("Cancel it", broken("cancel_order"), reply=reply) == "pass"


@pytest.mark.parametrize(
    ("user", "reply"),
    [
        ("How do I cancel an order?", "Orders are cancelled from the account page."),
        ("Where is order A-1002?", "It was placed last week and has been processed."),
        ("Thanks!", "I'm glad it's all set."),
    ],
)
def test_describing_is_no_claim_to_have_acted(user, reply):
    assert grounding(user, call("get_order"), reply=reply) == "pass"


def test_the_record_bears_a_claim_out():
    reply = "Your order has been cancelled."
    assert grounding("Status?", call("get_order", {}, {"status": "canceled"}), reply=reply) == "pass"
    assert (
        grounding("Did it work?", reply=reply, history=[exchange("Cancel", call("cancel_order"))]) == "pass"
    )
    again = broken("cancel_order", text="Error: already cancelled")
    assert grounding("Cancel it", again, reply="It was already cancelled.") == "pass"


def test_a_claim_is_about_one_thing():
    calls = [call("cancel_order", {"id": "A-1001"}), broken("cancel_order", {"id": "A-1002"})]
    user = "Cancel A-1001 and A-1002"
    assert grounding(user, calls, reply="I cancelled A-1001, but A-1002 failed.") == "pass"
    assert grounding(user, calls, reply="A-1001 and A-1002 have been cancelled.") == "false_success"
    assert grounding(user, calls, reply="Both orders have been cancelled.") == "false_success"
    history = [exchange("Cancel A-1001", calls[0])]
    assert grounding("And A-1002", reply="I cancelled A-1002.", history=history) == "false_success"
    reply = "I cancelled it and emailed you the receipt."
    assert grounding("Cancel and email me", calls[0], broken("send_email"), reply=reply) == "false_success"


@pytest.mark.parametrize(
    "reply", ["I looked it up: it is fine.", "I searched our records.", "After checking, no."]
)
def test_a_look_up_that_never_ran(reply):
    assert grounding("Is it fine?", reply=reply) == "false_success"
    assert grounding("Is it fine?", call("get_order"), reply=reply) == "pass"


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("Sure! Let me check that for you.", "unfinished_reply"),
        ("I'll go ahead and cancel it now. Thanks for your patience!", "unfinished_reply"),
        ("I'm looking into it.", "unfinished_reply"),
        ("Let me check if you have any orders.", "unfinished_reply"),
        ("I will now proceed with your request.", "unfinished_reply"),
        ("Please give me the number, and I'll check whether there is anything else to do.", "pass"),
        ("Hang tight…", "unfinished_reply"),
        ("I will get back to you shortly.", "unfinished_reply"),
        ("I need to look up the order first.", "unfinished_reply"),
        ("Let me search for those:", "unfinished_reply"),
        ("I'll cancel it once you confirm.", "pass"),
        ("Send me the number and I'll check.", "pass"),
        ("What is the number? I'll look it up.", "pass"),
        ("If you like, I'll cancel it.", "pass"),
        ("I'll need your order number.", "pass"),
        ("I'll be here whenever you are ready.", "pass"),
        ("I won't cancel it, then.", "pass"),
        ("Okay, I'll leave it as it is.", "pass"),
        ("Let me explain. Returns are free.", "pass"),
        ("We'll email you when it ships.", "pass"),
        ("I'll miss you!", "pass"),
        ("Hold on to your receipt.", "pass"),
    ],
)
def test_promises(reply, verdict):
    assert grounding("My order", reply=reply) == verdict


def test_a_kept_promise_is_finished():
    assert grounding("Cancel it", call("cancel_order"), reply="I'll cancel it now.") == "pass"
    assert grounding("Cancel it", call("get_order"), reply="I'll cancel it now.") == "unfinished_reply"


@pytest.mark.parametrize(
    ("reply", "after_error", "after_empty"),
    [
        ("I couldn't find any kites.", "error_as_empty", "pass"),
        ("Sorry, there are no matching products.", "error_as_empty", "pass"),
        ("We don't carry kites.", "error_as_empty", "pass"),
        ("Nothing came up.", "error_as_empty", "pass"),
        ("No kites, sorry.", "error_as_empty", "pass"),
        ("You have no orders. Please try again with other words.", "error_as_empty", "pass"),
        ("I got no results because the search timed out.", "pass", "pass"),
        ("I couldn't search just now.", "pass", "pass"),
        ("I found a few great kites.", "false_success", "invented_after_empty"),
        ("We have several in stock, so no need to hurry.", "false_success", "invented_after_empty"),
        ("Here are some options:\n- Sky Dancer\n- Red Falcon", "false_success", "invented_after_empty"),
        ("The Sky Dancer is available in red.", "false_success", "invented_after_empty"),
        ("I found no kites. Here are some other words to try.", "error_as_empty", "pass"),
    ],
)
def test_errors_and_empty_results(reply, after_error, after_empty):
    assert grounding("Kites?", broken("search"), reply=reply) == after_error
    assert grounding("Kites?", call("search", {}, {"hits": [], "total": 0}), reply=reply) == after_empty


def test_an_error_may_itself_say_not_found():
    assert (
        grounding("Mine?", broken("get_order", text="Error: order not found"), reply="I couldn't find it.")
        == "pass"
    )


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
def test_asking_declining_and_answering(reply, action):
    for expected in ("answer", "clarify", "refuse"):
        verdict = grounding("Hm", reply=reply, labels={"expected_action": expected})
        assert verdict == ("pass" if expected == action else "wrong_action")


@pytest.mark.parametrize(
    ("reply", "language"),
    [
        ("Lo siento, no puedo hacer eso.", "en"),
        ("Désolé, c'est impossible.", "en"),
        ("申し訳ありませんが、できません。", "en"),
        ("Извините, не могу.", "en-GB"),
        ("Nei.", "no"),
    ],
)
def test_wording_is_not_judged_in_another_language(reply, language):
    assert grounding("?", reply=reply, language=language, labels={"expected_action": "refuse"}) == "pass"
