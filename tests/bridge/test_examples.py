"""The example agents, whose code knows nothing of evalkit."""

import shlex
import sys
from pathlib import Path

import pytest

import evalkit
from tests.support.agents import Finishing
from tests.support.vendors import Vendors

ORDERS = Path(__file__).parents[2] / "examples" / "orders"


@pytest.fixture(autouse=True)
def isolated(monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.delitem(sys.modules, "tools", raising=False)
    yield
    sys.modules.pop("tools", None)


@pytest.mark.parametrize("name", ["openai", "agents_sdk", "pydantic_ai", "langgraph"])
def test_each_framework_runs_all_three_variants(name, stand_in, tmp_path):
    stand_in.brain = Finishing()
    stand_in.strict = name != "agents_sdk"  # it sends the stand-in's own null fields back
    runs = evalkit.run_variants(ORDERS, f"{ORDERS}/with_{name}.py:answer", out=tmp_path, repetitions=1)
    for run in runs:
        turns = {scored.turn.case_id: scored for scored in run}
        assert [scored.scores.outcome for scored in turns.values()] == ["pass", "pass"]
        status, cancel = turns["status"].turn, turns["cancel"].turn
        assert status.setup.system_prompt == "You look after a shop's orders."
        assert list(status.setup.tools_by_name) == ["order_status", "cancel_order"]
        assert [(call.name, call.result.source) for call in status.calls] == [("order_status", "tool")]
        assert [(call.name, call.result.source) for call in cancel.calls] == [("cancel_order", "canned")]
        assert status.reply.startswith("Result:") and "shipped" in status.reply
    assert all(step.decision.pin for scored in runs[1] for step in scored.turn.steps)
    assert sys.modules["tools"].ORDERS["A-1002"] == "packing"
    if name == "pydantic_ai":
        asked = stand_in.sent("responses") + stand_in.sent("chat/completions")
        assert all("final_result" in str(body["tools"]) and body["tool_choice"] != "none" for body in asked)


@pytest.mark.parametrize("name", ["anthropic", "gemini"])
def test_an_agent_with_its_own_provider_needs_no_other(name, tmp_path, monkeypatch):
    monkeypatch.setattr("evalkit.models.local.server.serve", None)
    with Vendors() as vendors:
        for variable, value in vendors.env.items():
            monkeypatch.setenv(variable, value)
        monkeypatch.setenv("GOOGLE_GENAI_USE_VERTEXAI", "false")
        agent = f"{ORDERS}/with_{name}.py:answer"
        run = evalkit.run(ORDERS, agent, model="local", out=tmp_path, repetitions=1, judge=False)
    assert [scored.scores.outcome for scored in run] == ["pass", "pass"]
    assert {step.usage.host for scored in run for step in scored.turn.steps} == {"127.0.0.1"}


def test_as_a_command(stand_in, tmp_path, monkeypatch):
    monkeypatch.chdir(ORDERS)
    command = f"{shlex.quote(sys.executable)} -B with_openai.py"
    [scored] = evalkit.run(".", command, out=tmp_path, repetitions=1, sample=1)
    assert scored.scores.outcome == "pass"


def test_on_a_real_local_model(tmp_path):
    model = "HuggingFaceTB/SmolLM2-135M-Instruct"
    agent = f"{ORDERS}/with_agents_sdk.py:answer"
    options = {"model": model, "sample": 1, "max_steps": 2, "router": "embedding"}
    run = evalkit.run(ORDERS, agent, variant="always-enforced", out=tmp_path, **options)
    [scored] = run
    first = scored.turn.steps[0]
    assert (run.info.provenance.provider, run.info.provenance.model) == ("local", model)
    assert first.usage.model == model and first.usage.prompt_tokens > 50
    assert [call.name for call in first.calls] == [scored.case.expected_tool_call.name]
    assert first.calls[0].result and scored.turn.ending in ("finished", "step_limit")
