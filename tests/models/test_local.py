"""A real small model, downloaded, converted and served as the default one is."""

import asyncio

import httpx
import psutil
import pytest

from evalkit.models.choice import LOCAL_JUDGE, is_local
from evalkit.models.local.server import serve
from evalkit.models.local.weights import choose_gguf, gguf_file
from evalkit.runs.folder import Run

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def test_the_converted_model_talks_sense_on_loopback_to_the_key_holder_alone():
    async def run():
        async with serve(SMALL, 1) as (url, key), httpx.AsyncClient(base_url=url, timeout=120) as client:
            [server] = [
                child
                for child in psutil.Process().children()
                if child.status() != psutil.STATUS_ZOMBIE and "evalkit.models.local.server" in child.cmdline()
            ]
            assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
            body = {
                "messages": [{"role": "user", "content": "What is the capital of France?"}],
                "temperature": 0,
                "max_tokens": 12,
            }
            assert (await client.post("/chat/completions", json=body)).status_code == 401
            answer = await client.post(
                "/chat/completions", json=body, headers={"Authorization": f"Bearer {key}"}
            )
            assert "Paris" in answer.json()["choices"][0]["message"]["content"]
        assert not server.is_running()

    asyncio.run(run())


def test_with_no_key_every_pin_holds_and_the_judge_votes_in_single_words(shop):
    assert shop.experiment("--variant", "always-enforced", "--model", gguf_file(SMALL), "--sample", 2) == 0
    assert "on this machine" in shop.stderr and "--sample all" in shop.stderr
    turns = list(Run(shop.out / "always-enforced"))
    assert len(turns) == 2 and any(scored.turn.calls for scored in turns)
    for scored in turns:
        for step in scored.turn.steps:
            assert step.decision.router == "embedding" and step.decision.pin
            assert ([call.name for call in step.calls] or ["no tool"]) == [step.decision.choice]
        judgement = scored.judgement
        assert len(judgement.votes) == 3 and not judgement.decides and not judgement.error
        assert judgement.usage.completion_tokens == judgement.usage.requests <= 3


def test_a_local_judge_beside_a_hosted_agent_sends_it_no_turn(shop, stand_in):
    assert shop.experiment("--variant", "as-shipped", "--judge-model", gguf_file(SMALL), "--sample", 1) == 0
    assert all(len(scored.judgement.votes) == 3 for scored in Run(shop.out / "as-shipped"))
    assert stand_in.count and "<data>" not in str(stand_in.requests)


@pytest.mark.parametrize("model", ["local", LOCAL_JUDGE, "mistyped.gguf"])
def test_a_local_models_name_is_never_sent_to_openai(monkeypatch, model):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-any")
    assert is_local(model) and not is_local("gpt-5.4-mini")
    monkeypatch.setenv(
        "OPENAI_BASE_URL", "http://127.0.0.1/v1"
    )  # a server of one's own may have such a model
    assert is_local(model) == (model == "local")


@pytest.mark.parametrize(("content", "said"), [(None, "no such GGUF file"), ("text", "cannot load")])
def test_a_bad_model_file_is_one_line_and_leaves_no_run(shop, tmp_path, content, said):
    if content:
        (tmp_path / "m.gguf").write_text(content)
    assert shop.experiment("--variant", "as-shipped", "--model", "m.gguf") == 2
    assert said in shop.stderr.splitlines()[-1] and not list(shop.out.glob("*/run.json"))


def test_a_repository_gives_its_four_bit_file_or_the_one_named():
    files = ["README.md", "m-F16.gguf", "m-Q4_0.gguf", "m-Q4_K_M.gguf", "mmproj-Q4_K_M.gguf"]
    shards = ["m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00002-of-00002.gguf"]
    assert choose_gguf(files + shards, "") == ["m-Q4_K_M.gguf"]
    assert choose_gguf(files + shards, "q8_0") == shards
    assert choose_gguf(["model.safetensors"], "") == []
