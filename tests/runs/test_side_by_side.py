"""Arms that differ in model, provider, prompt or environment."""

import pytest
import yaml

from evalkit.runs.folder import find_runs
from tests.support.provider import StandIn
from tests.support.shop import CASES, write_shop

SECRET = "tok-9f8e7d6c5b4a3210"
AGENT = """
import os
from openai import OpenAI

TONE = os.environ.get("TONE", "plain")


def answer(message):
    OpenAI().chat.completions.create(model="its-own", messages=[{"role": "user", "content": message}])
    print("thinking")
    return f"{TONE} {os.environ.get('SEARCH_TOKEN')}"
"""


def stored_text(folder):
    return "".join(file.read_text() for file in folder.rglob("*") if file.is_file())


def study(shop, *arms, flags=()):
    file = shop.suite / "study.yaml"
    file.write_text(yaml.safe_dump({"arms": list(arms)}))
    return shop.experiment("--study", file, "--no-judge", *flags)


def test_each_model_is_an_arm_at_its_own_provider_with_one_judge(shop, stand_in, monkeypatch):
    with StandIn(key=SECRET) as other:
        monkeypatch.setenv("OTHER_KEY", SECRET)
        assert shop.experiment("--model", "small", "--model", f"org/big@{other.url}#OTHER_KEY") == 0
    runs = find_runs([shop.out])
    assert [(run.info.name, run.info.provenance.model) for run in runs] == [
        ("small", "small"),
        ("big", "org/big"),
    ]
    assert {run.info.provenance.judge_model for run in runs} == {"small"}
    assert {body["model"] for body in other.sent("chat/completions")} == {"org/big"}
    assert {body["model"] for body in stand_in.sent("chat/completions")} == {"small"}
    assert SECRET not in stored_text(shop.out)


def test_each_prompt_is_an_arm(shop, stand_in, tmp_path):
    for name in ("terse", "kind"):
        (tmp_path / f"{name}.md").write_text(f"Be {name}.\n")
    assert shop.experiment("--prompt", "terse.md", "--prompt", "kind.md", "--no-judge") == 0
    assert [run.info.name for run in find_runs([shop.out])] == ["terse", "kind"]
    sent = {body["messages"][0]["content"] for body in stand_in.sent("chat/completions")}
    assert sent == {"Be terse.", "Be kind."}


def test_each_arm_imports_the_suites_agent_under_its_own_environment(shop, stand_in, monkeypatch):
    write_shop(shop.suite, CASES[:1], agent="bot.py:answer")
    (shop.suite / "bot.py").write_text(AGENT)
    monkeypatch.setenv("ELSEWHERE", SECRET)
    warm = {"name": "warm", "env": {"TONE": "warm", "SEARCH_TOKEN": "${ELSEWHERE}"}}
    assert study(shop, {"name": "plain"}, warm) == 0, shop.stderr
    replies = {run.info.name: scored.turn.reply for run in find_runs([shop.out]) for scored in run}
    assert replies == {"plain": "plain None", "warm": "warm [redacted]"}
    assert all(scored.turn.setup.tools for run in find_runs([shop.out]) for scored in run)
    assert {run.info.provenance.agent_provider for run in find_runs([shop.out])} == {"127.0.0.1"}
    assert "env TONE" in shop.stdout
    assert "sent 2 model requests" in shop.stdout
    assert SECRET not in stored_text(shop.out)


@pytest.mark.parametrize(
    ("arm", "message"),
    [
        ({"env": {"SEARCH_TOKEN": SECRET}}, "SEARCH_TOKEN holds a secret"),
        ({"env": {"SEARCH_TOKEN": "${UNSET}"}}, "which is not set"),
        ({"env": {"OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}}, "write `model:"),
        ({"model": f"big@http://me:{SECRET}@127.0.0.1:1/v1"}, "no user-info"),
        ({"prompt": "Be kind."}, "the prompt is a file's text"),
    ],
)
def test_a_mistaken_arm_is_refused_without_showing_a_secret(shop, stand_in, arm, message):
    assert study(shop, arm) == 2
    assert message in shop.stderr
    assert SECRET not in shop.stderr
    assert not shop.out.exists()
