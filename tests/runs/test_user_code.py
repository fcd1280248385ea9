"""Tools, agents and checks that change directory, are slow, or use a model themselves."""

from pathlib import Path

import pytest

import evalkit
from evalkit.runs.folder import Run
from tests.support.shop import CASES, TOOLS, write_shop

MOVE = 'os.makedirs("away", exist_ok=True); os.chdir("away")'
AGENT = f"""
import os, openai
{MOVE}

def answer(message):
    {MOVE}
    said = [{{"role": "user", "content": message}}]
    return openai.OpenAI().chat.completions.create(model="mine", messages=said).choices[0].message.content
"""
WAITING_CHECK = """
import threading, time
from evalkit.stages import check, failed

others = threading.Semaphore(0)

@check("grounding")
def waits_for_the_other_turns(context):
    if context.turn.case_id != "where":
        return others.release()
    if not (others.acquire(timeout=20) and others.acquire(timeout=20)):
        return failed("blocked", "The other turns did not run meanwhile.")
    time.sleep(1)
"""
ASKING_CHECK = """
import openai
from evalkit.stages import check

@check("grounding")
def asks_a_model(context):
    said = [{"role": "user", "content": "Is this polite?"}]
    openai.OpenAI(max_retries=0, timeout=20).chat.completions.create(model="referee", messages=said)
"""


@pytest.mark.parametrize(
    "tools",
    [f"import os; {MOVE}\n{TOOLS}", TOOLS.replace('print("cancelling")', MOVE)],
    ids=["import", "call"],
)
def test_a_tool_that_changes_directory_misplaces_nothing(shop, stand_in, tmp_path, tools):
    assert shop("test", "--suite", "shop", "--out", "baseline", "--fail-under", 0) == 0
    (shop.suite / "tools.py").write_text(tools)
    assert (
        shop("test", "--suite", "shop", "--out", "out", "--junit", "junit.xml", "--baseline", "baseline") == 0
    )
    assert len(list(Run(tmp_path / "out" / "as-shipped"))) == 3
    assert "tricky" in (tmp_path / "junit.xml").read_text()
    assert Path.cwd() == tmp_path and not [file for file in Path("away").rglob("*") if file.is_file()]


def test_an_agent_that_changes_directory_misplaces_nothing(shop, stand_in, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    run = evalkit.run("shop", "agent.py:answer", repetitions=1)
    assert run.path.is_relative_to(tmp_path / "evalkit-runs") and len(list(run)) == 3
    assert Path.cwd() == tmp_path


def test_a_slow_check_holds_up_no_other_turn_and_adds_to_no_latency(shop, stand_in):
    write_shop(shop.suite, checks="checks.py")
    (shop.suite / "checks.py").write_text(WAITING_CHECK)
    run = evalkit.run(shop.suite, repetitions=1, concurrency=1)
    where = next(scored for scored in run if scored.turn.case_id == "where")
    assert where.scores.outcome == "pass" and where.turn.seconds < 1


def test_a_check_may_ask_a_model_while_the_users_agent_runs(shop, stand_in, tmp_path):
    write_shop(shop.suite, CASES, checks="checks.py")
    (shop.suite / "checks.py").write_text(ASKING_CHECK)
    (tmp_path / "agent.py").write_text(AGENT)
    stand_in.latency = 0.03
    run = evalkit.run("shop", "agent.py:answer", repetitions=2, concurrency=2)
    assert [len(scored.turn.steps) for scored in run] == [1] * 6
    assert "error" not in {scored.scores.outcome for scored in run}
    assert [body["model"] for body in stand_in.sent("chat/completions")].count("referee") == 6
