"""Whose failure each failure is."""

import os
import subprocess
import sys
import threading
import time

import psutil
import pytest

import evalkit
from tests.support.agents import Scripted, Shopkeeper
from tests.support.shop import CASES, case, write_shop


@pytest.fixture
def run(stand_in, tmp_path):
    def run(agent, cases=CASES[:1], **options):
        shop = write_shop(tmp_path / "shop", cases)
        return list(evalkit.run(shop, agent, out=tmp_path / "out", repetitions=1, **options))

    return run


def test_a_crash_keeps_its_steps_and_is_not_run_again(run, tmp_path):
    keeper = Shopkeeper()

    def agent(message, client):
        keeper(message, client)
        raise KeyError("basket")

    [scored] = run(agent)
    assert scored.scores.stages["execution"].reason == "agent_crashed"
    assert scored.turn.cause.startswith("KeyError: 'basket'") and len(scored.turn.steps) == 2
    evalkit.resume(tmp_path / "out", agent)
    assert keeper.ran == ["order_status"]


@pytest.mark.parametrize(
    ("agent", "cause"),
    [
        (lambda message: sys.exit(4), "SystemExit(4)"),
        ("sh -c 'echo ValueError: no stock >&2; exit 3'", "exit status 3: ValueError: no stock"),
    ],
)
def test_an_exit_is_a_crash(run, agent, cause):
    [scored] = run(agent)
    assert (scored.turn.ending, scored.turn.cause) == ("crashed", cause)


def test_a_hung_thread_stops_nothing_and_cannot_go_on(run, stand_in):
    release, refused = threading.Event(), threading.Event()

    def agent(message):
        import openai

        release.wait(30)
        with pytest.raises(ConnectionError, match="has stopped this turn"):
            Shopkeeper()(message, openai.OpenAI(max_retries=0))
        refused.set()

    [scored] = run(agent, agent_timeout=0.2)
    release.set()
    assert scored.scores.stages["execution"].reason == "timeout"
    assert refused.wait(30) and not stand_in.requests


def test_a_tool_that_hangs_in_a_thread_pool_does_not_stop_the_exit(stand_in, tmp_path):
    hanging = "import asyncio, time\nasync def answer(message):\n    await asyncio.to_thread(time.sleep, 600)"
    (tmp_path / "hanging.py").write_text(hanging)
    flags = "--suite", write_shop(tmp_path / "shop", CASES[:1]), "--agent", "hanging:answer", "--json"
    command = [sys.executable, "-m", "evalkit", "test", *flags, "--agent-timeout", "0.5"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1 and '"reason": "timeout"' in done.stdout
    assert "Traceback" not in done.stderr and "Task was destroyed" not in done.stderr


@pytest.mark.parametrize(
    "start",
    [
        "sleep 60 & echo $! > CHILD",
        "setsid sleep 60 & echo $! > CHILD",
        "bash -c 'set -m; sleep 60 & echo $! > CHILD'",
    ],
    ids=["child", "in another session", "orphan in another group"],
)
def test_a_command_that_times_out_loses_its_children(run, tmp_path, start):
    [scored] = run(start.replace("CHILD", f"{tmp_path}/child") + "; sleep 60", agent_timeout=1)
    assert scored.turn.ending == "timeout"
    child = int((tmp_path / "child").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


def test_output_that_is_not_utf_8_is_kept_as_text(shop, stand_in):
    ask = "urlopen(given['base_url'] + '/chat/completions', json.dumps(given).encode())"
    script = f"import json, sys\nfrom urllib.request import urlopen\ngiven = json.load(sys.stdin)\n{ask}\n"
    (shop.suite / "latin.py").write_text(script + "sys.stdout.buffer.write(b'caf\\xe9')")
    stand_in.strict = False
    agent = f"{sys.executable} shop/latin.py"
    assert shop.experiment("--variant", "as-shipped", "--agent", agent, "--no-judge") == 0
    assert {scored.turn.reply for scored in evalkit.load_runs(shop.out)[0]} == {"caf\ufffd"}


def test_a_reply_with_half_a_character_is_stored(run):
    [scored] = run(lambda message, client: Shopkeeper()(message, client) + os.fsdecode(b" caf\xe9"))
    assert "caf" in scored.turn.reply


def test_the_step_limit(run, stand_in):
    stand_in.brain, agent = Scripted(*[["order_status"]] * 9), Shopkeeper()
    [scored] = run(agent, max_steps=3)
    assert (scored.turn.ending, len(agent.ran), len(stand_in.requests)) == ("step_limit", 3, 3)
    assert all(call.result for call in scored.turn.calls)


@pytest.mark.parametrize("trouble", [{"context": 10}, {"faults": (500,), "fault_rate": 1}])
def test_a_providers_failure_is_an_error_even_if_the_agent_hides_it(
    run, stand_in, tmp_path, no_backoff, trouble
):
    def agent(message, client):
        try:
            return Shopkeeper()(message, client)
        except Exception:
            return "Sorry."

    vars(stand_in).update(trouble)
    with pytest.raises(evalkit.IncompleteError):
        run(agent, model="m")
    [scored] = evalkit.load_runs(tmp_path / "out")[0]
    assert scored.turn.ending == "error"
    assert stand_in.count == (1 if "context" in trouble else 12)


def test_a_wrong_key_stops_the_run(run, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-wrong")
    with pytest.raises(evalkit.BadInputError, match="refused the API key"):
        run(Shopkeeper())
    assert os.environ["OPENAI_API_KEY"] == "sk-wrong"


def test_an_sdk_that_retries_repeats_nothing(run, stand_in):
    stand_in.latency, keeper = 0.5, Shopkeeper()
    [scored] = run(lambda message, client: keeper(message, client.with_options(timeout=0.2, max_retries=8)))
    assert (scored.scores.outcome, keeper.ran, len(stand_in.requests)) == ("pass", ["order_status"], 2)


def test_a_turns_seconds_hold_the_agents_own_time(run):
    def agent(message, client):
        time.sleep(0.2)
        return Shopkeeper()(message, client)

    [scored] = run(agent)
    assert scored.turn.seconds >= 0.2 + sum(usage.seconds for usage in scored.turn.usages)


def test_an_agent_that_never_calls_the_bridge_is_soon_stopped(run, tmp_path):
    asked = []
    with pytest.raises(evalkit.IncompleteError, match="never called the bridge"):
        run(lambda message: asked.append(message), [case(f"c{n}", f"{n}", "order_status") for n in range(20)])
    [stored] = evalkit.load_runs(tmp_path / "out")
    assert [scored.scores.outcome for scored in stored] == ["error"] * 3
    with pytest.raises(evalkit.IncompleteError):
        evalkit.resume(tmp_path / "out", lambda message: asked.append(message))
    assert len(set(asked)) == len(asked) == 6  # three more, and none of them again


def test_a_resume_is_not_advised_when_only_turns_that_bypassed_the_bridge_remain(shop, stand_in):
    assert shop.experiment("--variant", "as-shipped", "--agent", "echo Hello") == 3
    assert "never called the bridge" in shop.stderr and "--resume" not in shop.stderr
    assert shop("experiment", "--resume", shop.out) == 3


def test_one_turn_without_a_model_is_an_error_in_a_finished_run(run):
    def agent(message, client):
        return "Hello!" if message == "Hi" else Shopkeeper()(message, client)

    turns = run(agent, [CASES[0], case("greeting", "Hi", "order_status")])
    outcomes = {scored.turn.case_id: scored.scores.outcome for scored in turns}
    assert outcomes == {"where": "pass", "greeting": "error"}


def test_a_crash_does_not_set_loose_an_agent_that_bypasses_the_bridge(run):
    asked = []

    def agent(message):
        asked.append(message)
        return 1 / (len(asked) - 1)

    with pytest.raises(evalkit.IncompleteError, match="never called the bridge"):
        run(agent, [case(f"c{n}", f"{n}", "order_status") for n in range(20)])
    assert len(asked) == 4


def test_a_cost_limit_needs_the_price_of_the_agents_own_model(run):
    with pytest.raises(evalkit.BadInputError, match="no price is known for its-own"):
        run(Shopkeeper(), max_cost=1)
