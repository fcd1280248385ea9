"""A real small model, downloaded, converted and served as the default one is."""

import asyncio

import httpx
import psutil
import pytest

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
                if "evalkit.models.local.serve" in child.cmdline()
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


def test_with_no_key_every_pin_holds_and_the_judge_votes_three_times_in_one_request(shop):
    assert shop.experiment("--variant", "always-enforced", "--model", gguf_file(SMALL), "--sample", 2) == 0
    assert "on this machine" in shop.stderr and "--sample all" in shop.stderr
    turns = list(Run(shop.out / "always-enforced"))
    assert len(turns) == 2 and any(scored.turn.calls for scored in turns)
    for scored in turns:
        for step in scored.turn.steps:
            assert step.decision.router == "embedding" and step.decision.pin
            assert ([call.name for call in step.calls] or ["no tool"]) == [step.decision.choice]
        assert len(scored.judgement.votes) == 3 and scored.judgement.usage.requests == 1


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
