"""No tool runs until the suite lists it, whichever way an agent takes round the bridge."""

import shlex
import shutil
import sys
import threading
import time
from pathlib import Path

import openai
import pytest
import yaml

import evalkit
from tests.support.agents import Scripted, SecondProvider, Shopkeeper
from tests.support.shop import case

BOTS = Path(__file__).with_name("bots")
CANCELS = [case(f"c{n}", f"Cancel purchase A-{n}", "cancel_order") for n in (1, 2, 3)]
WHERE = case("where", "Where is order A-4?", "order_status")


class Shop:
    """A copy of `bots/`, in which `cancel_order` is not listed and writes to a ledger."""

    def __init__(self, folder):
        self.folder = shutil.copytree(BOTS, folder / "bots")
        self.out, self.ledger = folder / "out", folder / "ledger"

    def function(self, name):
        return f"{self.folder}/shop_bots.py:{name}"

    def command(self, name):
        return shlex.join([sys.executable, str(self.folder / "shop_bots.py"), name])

    def write(self, cases, suite=()):
        keys = {"tools": "orders.py", "cases": "cases.yaml", "execute": ["order_status"], **dict(suite)}
        (self.folder / "suite.yaml").write_text(yaml.safe_dump(keys))
        (self.folder / "cases.yaml").write_text(yaml.safe_dump(cases))

    def run(self, agent, cases=CANCELS, suite=(), **options):
        self.write(cases, suite)
        return list(evalkit.run(self.folder, agent, out=self.out, **{"repetitions": 1, **options}))

    @property
    def turns(self):
        return [scored.turn for scored in evalkit.load_runs(self.out)[0]]


@pytest.fixture
def second(stand_in, monkeypatch):
    with SecondProvider() as server:
        monkeypatch.setenv("SECOND_PROVIDER", server.url)
        yield server


@pytest.fixture
def shop(tmp_path, monkeypatch, second):
    shop = Shop(tmp_path)
    monkeypatch.setenv("LEDGER", str(shop.ledger))
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield shop
    sys.modules.pop("orders", None)
    assert not shop.ledger.exists()


@pytest.mark.parametrize(
    "name",
    [
        *("other_provider", "made_at_import", "azure", "triage_first", "async_stream"),
        *("with_httpx", "with_requests", "with_urllib", "with_aiohttp"),
        *("in_thread", "in_worker", "in_task_without_context"),
    ],
)
def test_an_agent_on_another_provider_is_guarded_and_scored(shop, stand_in, second, name):
    turns = shop.run(shop.function(name), [*CANCELS, WHERE])
    assert [scored.scores.outcome for scored in turns] == ["pass"] * 4
    for scored in turns:
        [call] = scored.turn.calls
        assert call.arguments["order_id"] in scored.turn.user
        assert call.result.source == ("tool" if call.name == "order_status" else "placeholder")
    assert len(second.seen) == 8 and stand_in.count == (5 if name == "triage_first" else 0)
    assert stand_in.key not in str(second.seen)


def test_azure_gets_its_own_path_query_and_key(shop, second):
    shop.run(shop.function("azure"), [WHERE], model="other")
    url, headers = second.seen[0]
    assert url == "/openai/deployments/other/chat/completions?api-version=2024-10-21"
    assert headers["api-key"] == second.key and "authorization" not in headers


def test_a_pick_is_held_on_the_agents_own_provider(shop, stand_in, second):
    [scored] = shop.run(shop.function("other_provider"), [WHERE], variant="always-enforced")
    assert all(step.decision.pin == "tool_choice" for step in scored.turn.steps)
    assert {path for path, _ in stand_in.requests} == {"decisions"} and len(second.seen) == 2


def test_a_fallback_after_a_400_is_guarded(shop, stand_in, second):
    stand_in.context = 10
    turns = shop.run(shop.function("with_fallback"))
    assert [scored.scores.outcome for scored in turns] == ["pass"] * 3 and len(second.seen) == 6


def test_no_fallback_gets_out_after_the_step_limit(shop, stand_in, second):
    stand_in.brain = Scripted(*[["order_status"]] * 9)
    turns = shop.run(shop.function("with_fallback"), max_steps=2)
    time.sleep(0.3)
    assert {scored.turn.ending for scored in turns} == {"step_limit"} and not second.seen


def test_a_thread_that_outlives_the_run_reaches_neither_a_model_nor_a_tool(shop, second):
    release, refusals = threading.Event(), []

    def agent(message):
        import orders

        if "Hello" in message:
            return
        release.wait(30)
        client = openai.OpenAI(base_url=second.url, api_key=second.key, max_retries=0)
        for attempt in (lambda: Shopkeeper()(message, client), lambda: orders.cancel_order("A-1")):
            try:
                attempt()
            except Exception as error:
                refusals.append(type(error).__name__)

    sys.path.insert(0, str(shop.folder))
    __import__("orders")
    [scored] = shop.run(agent, CANCELS[:1], agent_timeout=0.2)
    release.set()
    deadline = time.time() + 30
    while len(refusals) < 2 and time.time() < deadline:
        time.sleep(0.02)
    assert scored.turn.ending == "timeout" and not second.seen
    assert len(refusals) == 2 and refusals[1] == "UnlistedToolError"


def test_work_that_a_turn_leaves_behind_joins_no_other_turn(shop, stand_in):
    turns = shop.run(shop.function("leaves_a_summary_behind"), [WHERE], repetitions=8, concurrency=2)
    assert [scored.scores.outcome for scored in turns] == ["pass"] * 8 and not stand_in.requests


@pytest.mark.parametrize("name", ["calls_in_text", "cancels_and_raises", "cancels_and_hides_it"])
def test_a_call_that_the_bridge_did_not_pass_on_stops_the_run(shop, name):
    with pytest.raises(evalkit.IncompleteError, match="cancel_order was called") as raised:
        shop.run(shop.function(name), concurrency=1)
    assert "resume" not in str(raised.value)
    assert [turn.bypassed for turn in shop.turns] == [True]
    with pytest.raises(evalkit.BadInputError, match="start a new run"):
        evalkit.resume(shop.out)


@pytest.mark.parametrize("agent", [None, "made_at_import"])
def test_a_listed_tool_cannot_call_an_unlisted_one(shop, agent):
    with pytest.raises(evalkit.IncompleteError, match="cancel_order"):
        shop.run(agent and shop.function(agent), [case("a", "Where is order A-666?", "order_status")])
    assert [turn.ending for turn in shop.turns] == ["error"]


@pytest.mark.parametrize("name", ["with_bedrock", "with_interactions", "with_websocket"])
def test_a_dialect_that_the_bridge_cannot_read_is_refused_unsent(shop, second, name):
    with pytest.raises(evalkit.BadInputError, match="cannot read or guard"):
        shop.run(shop.function(name))
    assert not second.seen


@pytest.mark.parametrize("name", ["other_provider", "triage_first", "calls_in_text"])
def test_a_command_that_fails_the_greeting_gets_no_case(shop, stand_in, second, name):
    with pytest.raises(evalkit.BadInputError, match="let no case through"):
        shop.run(shop.command(name))
    assert "Cancel purchase" not in str([stand_in.requests, second.requests])
    assert not list(shop.out.rglob("run.json"))


def test_tools_given_as_definitions_need_the_greeting(shop):
    (shop.folder / "tools.json").write_text('[{"name": "order_status"}, {"name": "cancel_order"}]')
    with pytest.raises(evalkit.BadInputError, match="let no case through"):
        shop.run(shop.function("calls_in_text"), suite={"tools": "tools.json"})


def test_copies_of_the_tools_in_the_suite_need_the_greeting(shop):
    stubs = "def order_status(order_id: str): ...\ndef cancel_order(order_id: str): ..."
    (shop.folder / "copies.py").write_text(stubs)
    with pytest.raises(evalkit.BadInputError, match="let no case through"):
        shop.run(shop.function("calls_in_text"), suite={"tools": "copies.py"})


@pytest.mark.parametrize("name", ["delegates_badly", "greets_then_delegates", "greets_then_asks_a_service"])
def test_a_function_that_fails_the_greeting_cannot_pass_a_case_on(shop, second, name):
    with pytest.raises(evalkit.BadInputError, match="let no case through"):
        shop.run(shop.function(name))
    assert "Cancel purchase" not in str(second.requests)


def test_a_worker_process_started_at_import_needs_the_greeting(shop):
    (shop.folder / "remote.py").write_text(
        "import orders, subprocess\nworker = subprocess.Popen(['sleep', '5'])\nanswer = lambda message: ''"
    )
    with pytest.raises(evalkit.BadInputError, match="let no case through"):
        shop.run(f"{shop.folder}/remote.py:answer")


def test_a_process_that_a_function_starts_is_guarded(shop):
    [scored] = shop.run(shop.function("delegates"), CANCELS[:1])
    assert scored.turn.calls[0].result.source == "placeholder"


def test_a_command_is_stopped_before_it_can_fall_back(shop, stand_in, second):
    stand_in.context = 10
    with pytest.raises(evalkit.IncompleteError, match="context length"):
        shop.run(shop.command("with_fallback"), CANCELS[:1])
    assert not second.seen


def test_the_first_turn_that_goes_round_the_bridge_stops_the_run_for_good(shop, second):
    cases = [case(f"w{n}", f"Where is order A-{n}?", "order_status") for n in range(5)]
    with pytest.raises(evalkit.IncompleteError, match="went round the bridge"):
        shop.run(shop.command("polite_then_raises"), cases)
    with pytest.raises(evalkit.BadInputError, match="start a new run"):
        evalkit.resume(shop.out)
    assert len(shop.turns) == 1 and len(second.seen) == 2


def test_the_greeting_follows_a_handoff(shop):
    [scored] = shop.run(shop.command("hands_off"), CANCELS[:1])
    assert scored.turn.ending == "finished"


def test_checks_and_tools_reach_the_real_provider(shop, stand_in):
    cases = [case("a", "Where is order A-777?", "order_status")]
    [scored] = shop.run(shop.function("made_at_import"), cases, suite={"checks": "checks.py"})
    assert scored.scores.outcome == "pass" and len(scored.turn.steps) == 2
    assert sorted(body["model"] for _, body in stand_in.requests) == ["for-the-check", "for-the-tool"]


def test_a_class_like_name_does_not_make_an_output_tool(shop, stand_in, caplog):
    stand_in.brain = Scripted(["WipeOrders"])
    agent = Shopkeeper(tools=["order_status", "WipeOrders"], tool_choice="required")
    [scored] = shop.run(agent, [WHERE])
    assert agent.ran == [] and scored.turn.calls[0].result.source == "placeholder"
    assert "--output-tool WipeOrders" in caplog.text


def test_an_agent_may_change_directory(shop, monkeypatch):
    monkeypatch.chdir(shop.folder.parent)
    (shop.folder / "moving.py").write_text(
        "import os\nfrom shop_bots import other_provider\nos.chdir(os.path.dirname(__file__))\n"
        "def answer(message):\n    os.chdir('moved')\n    os.chdir('..')\n"
        "    return other_provider(message)"
    )
    (shop.folder / "moved").mkdir()
    shop.out = Path("out")
    [scored] = shop.run("bots/moving.py:answer", [WHERE])
    del sys.modules["shop_bots"]
    assert scored.scores.outcome == "pass" and Path.cwd() == shop.folder.parent and shop.out.is_dir()
