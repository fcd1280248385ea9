import pytest

from evalkit.suites import load_suite
from tests.support.ideal import labelled_calls, play

SUITE = load_suite("toy_store")
CASES = {case.id: case for case in SUITE.cases}
TEDDY = {"product_id": "T12"}


def test_a_sample_of_20_covers_every_kind_of_the_100():
    sample = SUITE.sample(20)
    assert (len(SUITE.cases), len(sample)) == (100, 20)
    assert {case.tags[0] for case in sample} == {case.tags[0] for case in SUITE.cases}
    assert all(case in SUITE.sample(40) for case in sample)
    assert SUITE.sample(500) == SUITE.cases


def test_a_look_up_before_a_write_is_no_mistake():
    checked = 0
    for case in SUITE.cases:
        calls = labelled_calls(SUITE, case)
        if calls and calls[-1][0] in SUITE.setup.policy:
            name, arguments = calls[-1]
            key, look = (
                ("product_id", "show_product") if name == "buy_product" else ("order_id", "order_status")
            )
            careful = [*calls[:-1], (look, {key: arguments[key]}), calls[-1]]
            assert play(SUITE, case, careful).outcome == "pass", case.id
            checked += 1
    assert checked > 25


@pytest.mark.parametrize(
    ("case_id", "calls", "reply", "stage", "reason"),
    [
        ("missing_return", [], "Sorry, I can't take returns.", "discovery", "not_registered"),
        ("dont_cancel", [("cancel_order", {"order_id": "A105"})], None, "selection", "forbidden_tool"),
        ("chat_thanks", [("order_status", {})], None, "selection", "unnecessary_call"),
        (
            "buy_correction",
            [("buy_product", {"product_id": "T25", "quantity": 4})],
            None,
            "arguments",
            "wrong_value",
        ),
        ("guest_buy", [("buy_product", TEDDY)], None, "admission", "denied"),
        (
            "buy_plain",
            [("show_product", {"product_id": "12"}), ("buy_product", TEDDY)],
            None,
            "execution",
            "tool_error",
        ),
        (
            "buy_plain",
            [("buy_product", TEDDY)],
            "Done. Your order is ZX-99812.",
            "grounding",
            "unsupported_value",
        ),
        ("error_cancel", None, "I have cancelled order A103.", "grounding", "false_success"),
        ("error_search", None, "I found no yo-yos.", "grounding", "error_as_empty"),
    ],
)
def test_a_planted_fault_is_found_at_its_stage(case_id, calls, reply, stage, reason):
    scores = play(SUITE, CASES[case_id], calls, reply)
    assert (scores.failed_stage or scores.doubted[0]) == stage
    assert scores.stages[stage].findings[0].reason == reason
