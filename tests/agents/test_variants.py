import pytest

from evalkit.records import NO_TOOL, Call, Step
from evalkit.runs.folder import Run
from tests.support.brain import Brain
from tests.support.shop import CASES, cancelled, case, write_shop


class Contrary(Brain):
    """Its router says to cancel and then reply, where its chat model would look the order up for ever."""

    probability = 0.9

    def pick(self, conversation, tools):
        names = [tool.name for tool in tools]
        return "order_status" if "order_status" in names and len(conversation.steps) < 2 else NO_TOOL

    def route(self, conversation, tools):
        return self.probability and (NO_TOOL if conversation.steps else "cancel_order", self.probability)


def play(shop, variant, *flags, cases=CASES[:1], **keys):
    write_shop(shop.suite, cases, **keys)
    status = shop.experiment("--variant", variant, "--no-judge", *flags)
    [scored] = Run(shop.out / variant)
    assert status == (3 if scored.turn.ending == "error" else 0), shop.stderr
    return scored


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    ("ignored", "mechanism"),
    [
        (set(), "tool_choice"),
        ({"tool_choice"}, "constrained"),
        ({"tool_choice", "response_format", "text"}, "only_tool"),
    ],
)
def test_a_pin_holds_whatever_the_server_ignores(shop, stand_in, api, ignored, mechanism):
    stand_in.brain, stand_in.ignores = Contrary(), ignored
    stand_in.brain.pick = lambda conversation, tools: tools[0].name if tools else NO_TOOL
    turn = play(shop, "always-enforced", "--api", api).turn
    assert [call.name for call in turn.calls] == ["cancel_order"] and turn.reply.startswith("Result")
    assert [decision.pin for decision in turn.decisions] == [mechanism, mechanism]
    assert cancelled(shop.suite) == ["A-1001"]


def test_a_pin_that_nothing_can_hold_is_an_error_and_not_a_score(shop, stand_in):
    stand_in.brain = Contrary()
    stand_in.brain.step = lambda *_: Step(text="No.")
    stand_in.ignores = {"response_format"}
    scored = play(shop, "always-enforced")
    assert scored.scores.outcome == "error" and "could not be held" in scored.turn.cause


@pytest.mark.parametrize(
    ("variant", "probability", "first"),
    [
        ("as-shipped", 0.9, "order_status"),
        ("always-enforced", 0.3, "cancel_order"),
        ("always-enforced", None, "order_status"),
        ("gated", 0.625, "cancel_order"),  # a confidence of exactly 0.5 among four options
        ("gated", 0.62, "order_status"),
        ("gated", None, "order_status"),
    ],
)
def test_who_picks(shop, stand_in, variant, probability, first):
    stand_in.brain = Contrary()
    stand_in.brain.probability = probability
    turn = play(shop, variant, "--threshold", 0.5).turn
    assert turn.calls[0].name == first
    assert len(turn.decisions) == (0 if variant == "as-shipped" else len(turn.steps))
    assert all(len(body["tools"]) == 3 for body in stand_in.sent("chat/completions"))


def test_narrowed_shows_only_a_confident_pick(shop, stand_in):
    stand_in.brain = Contrary()
    scored = play(shop, "narrowed")
    shown = [
        [tool["function"]["name"] for tool in body.get("tools", [])]
        for body in stand_in.sent("chat/completions")
    ]
    assert shown == [["cancel_order"], []]
    assert scored.scores.failed_stage == "selection"  # a router's wrong pick is not discovery's


def test_without_the_decisions_api_the_embedding_router_is_used(shop, stand_in):
    stand_in.decisions = False
    [first, _] = play(shop, "gated").turn.decisions
    assert first.router == "embedding" and sum(first.probabilities.values()) == pytest.approx(1, abs=0.01)


def test_a_denied_call_never_runs(shop, stand_in):
    scored = play(shop, "as-shipped", cases=CASES[1:2], policy={"cancel_order": {"roles": ["manager"]}})
    assert scored.scores.stages["admission"].reason == "denied" and cancelled(shop.suite) == []


def test_unknown_tools_broken_arguments_and_endless_calls_are_the_agents_failures(shop, stand_in):
    calls = [Call(name="nope"), Call(name="cancel_order", raw_arguments='{"order_id": "A')]
    stand_in.brain.step = lambda *_: Step(calls=calls)
    scored = play(shop, "as-shipped", "--max-steps", 2)
    assert scored.turn.ending == "step_limit" and cancelled(shop.suite) == []
    assert [call.result.source for call in scored.turn.calls] == ["guard"] * 4


def test_a_tool_that_hangs_times_out(shop, stand_in):
    scored = play(
        shop, "as-shipped", "--tool-timeout", 0.1, cases=[case("stall", "Stall the shop", "wait_forever")]
    )
    assert scored.scores.stages["execution"].reason == "timeout"


def test_with_no_tool_shown_a_call_written_out_in_words_is_not_taken_as_the_reply(shop, stand_in):
    stand_in.brain, answer = Contrary(), stand_in._step
    copied = Step(text='<tool_call>[{"name": "order_status", "arguments": {}}]</tool_call>')
    stand_in._step = lambda body, said: (
        answer(body, said) if {"tools", "response_format"} & body.keys() else copied
    )
    turn = play(shop, "narrowed").turn
    assert turn.reply.startswith("Result") and turn.decisions[-1].pin == "constrained"
    assert "tool_choice" not in stand_in.requests[-1][1]
