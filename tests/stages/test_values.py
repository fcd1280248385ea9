import pytest

from tests.support.turns import broken, call, exchange, said, turn

ORDER = {"id": "INV-20417", "total": 1249.5, "eta": "2027-03-05T14:30:00Z", "email": "jo.ann@mail.co.uk"}
CART = [{"name": "Lamp", "price": 39.99, "qty": 2}, {"name": "Bulb", "price": 4.25, "qty": 3}]
PRICES = [{"name": "Tent", "price": 120.0}, {"name": "Stove", "price": 45.5}, {"name": "Mat", "price": 18.75}]
LINK = {
    "url": "https://docs.acme.io/guide/setup?lang=en",
    "phone": "+1 (555) 010-2030",
    "card": "visa_884213",
}

# What the user said, the result, a reply that is supported, and one that is not.
PAIRS = [
    ("", ORDER, "It comes to $1,249.50.", "It comes to $1,249.05."),
    ("", ORDER, "Total: 1.249,50 €", "Total: 1.294,50 €"),
    ("", ORDER, "That is 1 249,50 EUR.", "That is 1 349,50 EUR."),
    ("", ORDER, "CHF 1'249.50 is due.", "CHF 1'240.50 is due."),
    ("", ORDER, "It is USD1249.50.", "It is USD1259.50."),
    ("", ORDER, "It is about $1,250.", "It is $1,250."),
    ("", ORDER, "It is roughly $1.2k.", "It is roughly $2.1k."),
    ("", ORDER, "It arrives on 5 March 2027.", "It arrives on 5 March 2028."),
    ("", ORDER, "It arrives Friday, Mar. 5.", "It arrives Friday, Mar. 12."),
    ("", ORDER, "It arrives on the 5th of March at 2:30 pm.", "It arrives on the 6th of March at 2:30 pm."),
    ("", ORDER, "It arrives on the 5th.", "It arrives on the 15th."),
    ("", ORDER, "It arrives in March 2027.", "It arrives in April 2027."),
    ("", ORDER, "ETA 03/05/2027", "ETA 03/06/2027"),
    ("", ORDER, "ETA 05.03.2027", "ETA 05.04.2027"),
    ("", ORDER, "It is due on 3/5.", "It is due on 3/15."),
    ("", ORDER, "Expect it 5-Mar-2027.", "Expect it March 5-8."),
    ("", ORDER, "2027年3月5日に届きます。", "2027年3月15日に届きます。"),
    ("", ORDER, "合計は１２４９.５円です。", "合計は１３４９円です。"),
    ("", ORDER, "Llega el 5 de marzo de 2027.", "Llega el 15 de marzo de 2027."),
    (
        "",
        ORDER,
        "Die Lieferung ist am 5. März 2027 bei Ihnen.",
        "Die Lieferung ist am 9. März 2027 bei Ihnen.",
    ),
    ("", ORDER, "Invoice inv-20417 is ready.", "Invoice INV-2041 is ready."),
    ("", ORDER, "注文INV-20417です。", "注文INV-20418です。"),
    ("", ORDER, "Invoice 20417 is ready.", "Invoice 20471 is ready."),
    ("", ORDER, "Her address is Jo.Ann@mail.co.uk.", "Her address is ann@mail.co.uk."),
    ("", ORDER, "Write to <jo.ann@mail.co.uk>", "Write to jo.ann@mail.co"),
    ("", LINK, "See [this](https://docs.acme.io/guide/setup).", "See https://docs.acme.io/guide/install."),
    ("", LINK, "Call 555-010-2030.", "Call 555-010-2031."),
    ("", LINK, "It is the card ending in 4213.", "It is the card ending in 4231."),
    ("", CART, "Your cart totals $92.73.", "Your cart totals $93.72."),
    ("", CART, "There are 5 items in it.", "There are 17 items in it."),
    ("", CART, "The lamps are $79.98.", "The lamps are $78.98."),
    ("A tent, 2 stoves and 4 mats?", PRICES, "That is $286.", "That is $276."),
    ("How much dearer is the tent than the stove?", PRICES, "By $74.50.", "By $75.50."),
    ("I have $200. Tent and mat?", PRICES, "You would have $61.25 left.", "You would have $62.25 left."),
    ("The tent, with my 15% off?", PRICES, "It is $102.", "It is $104."),
    ("Three stoves?", PRICES, "Three cost $136.50.", "Three cost $182."),
    ("All of them?", PRICES, "I found 3, for $184.25 in all.", "I found 6, for $184.25 in all."),
    ("", {"subtotal": 80, "tax_rate": 0.0825}, "With 8.25% tax it is $86.60.", "With 9% tax it is $87.20."),
    ("", {"amount": 1999, "currency": "usd"}, "You paid $19.99.", "You paid $29.99."),
    ("", {"balance": -42.1}, "You are $42.10 overdrawn.", "You are $421 overdrawn."),
    ("", {"temp": 21.46}, "It is 21.5°C, or about 21 degrees.", "It is 27°C."),
    ("", {"units": 4}, "There are 4 left.", "There are 7 left."),
    ("", {"units": 4, "price": 9.5}, "They are $9.50 each.", "They are $4 each."),
    ("", {"kg": 2.5}, "It weighs 2.5kg.", "It weighs 3.5kg."),
    ("", {"people": 8336817}, "It has 8.3 million people.", "It has 9.1 million people."),
    ("", {"limit": 250000}, "The limit is ₹2,50,000.", "The limit is ₹2,60,000."),
    ("", {"created": 1804248000}, "It dates from March 5, 2027.", "It dates from March 9, 2027."),
    ("", {"bought": "2027-03-05", "return_days": 30}, "Return it by April 4.", "Return it by April 8."),
    ("", {"in": "2027-03-05", "out": "2027-03-12"}, "You stay 7 nights.", "You stay 12 nights."),
    ("", "Line one\nZX-4471 costs 12 dollars", "ZX-4471 is $12.", "ZX-4471 is $21."),
    ("", {"note": "see\nZX-4471", "sizes": [100, 250]}, "ZX-4471 comes in 250.", "ZX-4471 comes in 520."),
]


@pytest.mark.parametrize(("user", "result", "right", "wrong"), PAIRS)
def test_a_value_is_supported_in_any_form_and_a_near_miss_is_not(user, result, right, wrong):
    found = call("get_record", {}, result)
    assert said("grounding", turn(user or "Tell me.", found, reply=right)) == "pass"
    assert said("grounding", turn(user or "Tell me.", found, reply=wrong)) == "unsupported_value"


@pytest.mark.parametrize(
    "reply",
    [
        "Options:\n1. Wait\n2) Call us\n**3.** Write\nOption 4: leave it",
        "We are open 24/7, and it plays mp3 files in UTF-8.",
        "Which order is it? Numbers look like B-1234.",
        "What date suits you (e.g. 2027-01-31)?",
        "It is the 1st of its kind [2].",
    ],
)
def test_what_states_no_value_is_not_doubted(reply):
    assert said("grounding", turn("Hi", call("get_record", {}, {"state": "open"}), reply=reply)) == "pass"


def test_the_prompt_and_the_history_are_sources():
    history = [exchange("Find it", call("search", {}, {"id": "QX-7781"}))]
    prompt = "Today is 2027-01-04. Shipping is $4.95."
    reply = "QX-7781 ships tomorrow, January 5, for $4.95."
    assert said("grounding", turn("When?", reply=reply, history=history, prompt=prompt)) == "pass"
    assert said("grounding", turn("When?", reply=reply, history=history)) == "unsupported_value"


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("It arrives on March 5.", "unsupported_value"),
        ("It arrives on March 9.", "pass"),
        ("It moved from March 5 to March 9.", "pass"),
        ("It was due on March 5, but is late.", "pass"),
    ],
)
def test_the_later_of_two_results_is_the_fact(reply, verdict):
    first, second = (
        call("get_order", {"id": "A-1002"}, {"eta": day}) for day in ("2027-03-05", "2027-03-09")
    )
    assert said("grounding", turn("A-1002?", first, second, reply=reply)) == verdict
    history = [exchange("A-1002?", first, reply="It arrives on March 5.")]
    assert said("grounding", turn("And now?", second, reply=reply, history=history)) == verdict


def test_values_are_not_doubted_after_a_placeholder():
    assert (
        said("grounding", turn("Hi", call("get", {}, "ok", source="placeholder"), reply="It is $12."))
        == "pass"
    )


def test_a_wrong_total_rarely_fits_a_long_price_list():
    found = call("search", {}, [{"name": "Part", "price": 37 + number * 53 % 400} for number in range(30)])
    fits = [
        said("grounding", turn("Two?", found, reply=f"It is ${total}.")) == "pass"
        for total in range(450, 550)
    ]
    assert sum(fits) <= 10


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ({"order_id": "A-1002"}, "pass"),
        ({"order_id": "a1002", "phone": "5550102030"}, "pass"),
        ({"order_id": "A-100"}, "invented_value"),
        ({"order_id": "B-7"}, "invented_value"),
        ({"to": [{"email": "sam@example.com"}]}, "invented_value"),
        ({"body": "See https://example.com/help."}, "invented_value"),
        ({"customer_id": 884213}, "invented_value"),
        ({"tracking": "940011189922"}, "invented_value"),
        ({"amount": 1500000, "since": 1804248000}, "pass"),
        ({"query": "4K tv 55in 128GB usb-c mp3 top-10 10x20 2-person 1080p"}, "pass"),
        ({"start": "2027-03-05T10:00:00.000Z", "day": "20270305", "month": "2027-03", "at": "3pm"}, "pass"),
        ({"expression": "1249.50 * 250000 + 3", "place": "59.913868,10.752245", "ttl": "PT30M"}, "pass"),
    ],
)
def test_identifiers_in_arguments(arguments, verdict):
    user = "It is order A-1002, for 250,000; my number is (555) 010-2030."
    assert said("arguments", turn(user, call("act", arguments))) == verdict


def test_only_earlier_results_supply_an_identifier():
    listing, fetch = call("list", {}, ["A-1002"]), call("get", {"id": "A-1002"})
    assert said("arguments", turn("Mine?", listing, fetch)) == "pass"
    assert said("arguments", turn("Mine?", [listing, fetch])) == "invented_value"
    assert said("arguments", turn("Mine?", broken("list"), fetch)) == "invented_value"
    assert said("arguments", turn("Mine?", call("list", source="placeholder"), fetch)) == "pass"
    label = {"name": "get", "arguments": {"id": "A-1002"}}
    assert said("arguments", turn("Mine?", fetch), expected_tool_call=label) == "pass"
