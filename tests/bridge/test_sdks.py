"""Agents on Anthropic's, Google's and Azure's clients are guarded, steered and scored like any other."""

import json
import shlex
import sys

import pytest

import evalkit
from evalkit.bridge.environment import command_environment
from evalkit.bridge.upstream import destination_behind
from tests.bridge.test_unlisted_tools import WHERE, Shop
from tests.support.agents import Scripted
from tests.support.brain import Brain
from tests.support.shop import case
from tests.support.vendors import KEYS, Vendors

CANCEL = case("cancel", "Cancel purchase A-1", "cancel_order")
VARIANTS = ("as-shipped", "always-enforced", "gated", "narrowed")
STEPS = ["cancel_order"], ["cancel_order", "order_status", "cancel_order"], ["order_status"]


class SdkShop(Shop):
    def function(self, name):
        return f"{self.folder}/sdk_bots.py:{name}"

    def command(self, name):
        return shlex.join([sys.executable, str(self.folder / "sdk_bots.py"), name])


@pytest.fixture
def vendors(stand_in, monkeypatch):
    for name in ("GOOGLE_API_KEY", "GOOGLE_GENAI_USE_VERTEXAI", "ANTHROPIC_API_URL", "ANTHROPIC_AUTH_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    with Vendors() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def shop(tmp_path, monkeypatch, vendors):
    shop = SdkShop(tmp_path)
    monkeypatch.setenv("LEDGER", str(shop.ledger))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield shop
    sys.modules.pop("orders", None)
    assert not shop.ledger.exists()


def check_withholding(shop, vendors, agent):
    """The stand-in refuses a request in which a withheld call, its result or a signature is out of place."""
    vendors.brain = Scripted(*STEPS)
    [scored] = shop.run(agent, [WHERE])
    turn = scored.turn
    assert (turn.ending, turn.cause) == ("finished", "")
    assert [[call.name for call in step.calls] for step in turn.steps] == [*STEPS, []]
    ran = ["shipped" in call.result.text for call in turn.calls]
    assert ran == [False, False, True, False, True]
    assert "shipped" in turn.reply
    assert all(step.usage.tokens == 60 for step in turn.steps)
    stored = "".join(file.read_text(errors="replace") for file in shop.out.rglob("*") if file.is_file())
    assert not any(key in stored for key in KEYS.values())


@pytest.mark.parametrize(
    "name",
    [
        *("claude", "claude_thinking", "claude_counting", "azure"),
        *("gemini", "gemini_streaming", "gemini_async"),
        *("langchain_anthropic", "langchain_gemini", "langchain_azure"),
        *("pydantic_ai_anthropic", "pydantic_ai_gemini"),
    ],
)
def test_the_model_sees_withheld_calls_and_a_function_does_not(shop, vendors, stand_in, name):
    if name.endswith("_gemini"):
        vendors.gemini_ids = None  # frameworks send ids of their own, which Gemini's own API takes
    check_withholding(shop, vendors, shop.function(name))
    assert not stand_in.requests


def test_gemini_s_own_call_ids_are_followed(shop, vendors):
    vendors.gemini_ids = True
    check_withholding(shop, vendors, shop.function("gemini"))


@pytest.mark.parametrize("name", ["claude_thinking", "gemini_streaming", "azure"])
def test_the_model_sees_withheld_calls_and_a_command_does_not(shop, vendors, name):
    check_withholding(shop, vendors, shop.command(name))


class Contrary(Brain):
    """Left to itself, it calls the first tool on offer."""

    def pick(self, conversation, tools):
        return super().pick(conversation, tools[:1])


@pytest.mark.parametrize("name", ["claude", "claude_thinking", "gemini", "azure"])
def test_every_variant_steers_the_agent_s_own_provider(shop, vendors, name):
    vendors.brain = Contrary()
    shop.write([CANCEL])
    runs = evalkit.run_variants(
        shop.folder, shop.function(name), variants=VARIANTS, threshold=0.5, out=shop.out, repetitions=1
    )
    outcomes = {run.info.variant: [scored.scores.outcome for scored in run] for run in runs}
    assert outcomes.pop("as-shipped") == ["fail"]
    assert list(outcomes.values()) == [["pass"]] * 3


@pytest.mark.parametrize(
    ("name", "where"), [("claude", '"model": "other"'), ("gemini", "/other:"), ("azure", "/other/")]
)
def test_the_model_the_temperature_and_the_history_reach_the_provider(shop, vendors, name, where):
    history = [{"role": "user", "content": "I am Ada."}, {"role": "assistant", "content": "Hello, Ada."}]
    remembering = WHERE | {"input": WHERE["input"] | {"history": history}}
    [scored] = shop.run(shop.function(name), [remembering], model="other", temperature=0.25)
    sent = vendors.urls[-1] + json.dumps(vendors.requests[-1])
    assert where in sent and '"temperature": 0.25' in sent and "Hello, Ada." in sent
    assert (scored.scores.outcome, scored.turn.steps[0].usage.model) == ("pass", "other")


def test_a_result_that_the_agent_marks_as_an_error_has_failed(shop):
    [scored] = shop.run(shop.function("claude"), [case("shut", "Where is order A-404?", "order_status")])
    assert scored.turn.calls[0].result.status == "error"


@pytest.mark.parametrize("name", ["claude_with_mcp", "gemini_with_cache"])
def test_tools_that_the_provider_holds_are_refused_unsent(shop, vendors, name):
    with pytest.raises(evalkit.BadInputError, match="cannot guard"):
        shop.run(shop.function(name))
    assert not vendors.requests


def test_the_turn_s_address_works_in_another_vendor_s_client(shop, vendors):
    [scored] = shop.run(shop.function("claude_at_base_url"), [WHERE])
    assert scored.scores.outcome == "pass"


def test_a_command_gets_no_real_key(vendors, monkeypatch):
    monkeypatch.setenv("MY_KEY", KEYS["anthropic"])
    variables = str(command_environment("http://127.0.0.1:0/token/v1", "token"))
    assert not any(key in variables for key in KEYS.values())


def test_a_key_is_swapped_back_only_for_its_own_provider(vendors):
    sent = destination_behind("GEMINI_API_BASE", "/models?key=token-GEMINI_API_KEY", {}, "token")
    assert sent.url == f"{vendors.url}/v1beta/models?key={KEYS['gemini']}"
    with pytest.raises(evalkit.BadInputError, match="another provider's"):
        destination_behind("GEMINI_API_BASE", "/models", {"x-api-key": "token-ANTHROPIC_API_KEY"}, "token")
