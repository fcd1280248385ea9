"""How an agent is named, and what it is given."""

import asyncio
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx
import openai
import pytest

import evalkit
from evalkit.wire import read_request
from tests.support.agents import Shopkeeper, definitions
from tests.support.shop import CASES, case, write_shop

AGENT = """
from openai import OpenAI
from tests.support.agents import Shopkeeper

client = OpenAI()

def answer(question):
    return Shopkeeper()(question, client)

def needy(question, database): ...
"""
HISTORY = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi!"}]
FOLLOW_UP = CASES[0] | {"input": {"user_message": "Where is order A-1001?", "history": HISTORY}}


@pytest.fixture
def run(stand_in, tmp_path):
    def run(agent, cases=(FOLLOW_UP,), **options):
        shop = write_shop(tmp_path / "shop", list(cases))
        return evalkit.run(shop, agent, out=tmp_path / "out", repetitions=1, **options)

    return run


def test_parameters_are_filled_by_name_and_hold_no_label(run):
    seen = {}

    def agent(case, base_url, history, *, context, style="brief"):
        seen.update(case=case, history=history, style=style, role=context["role"])
        return Shopkeeper()(case.input.user_message, openai.OpenAI(base_url=base_url, api_key="any"))

    [scored] = run(agent, [FOLLOW_UP | {"context": {"role": "guest"}, "reply_contains": ["shipped"]}])
    assert scored.scores.outcome == "pass"
    assert seen.pop("case").data().keys() == {"id", "input", "context"}
    assert seen == {"history": HISTORY, "style": "brief", "role": "guest"}


def test_history_reaches_the_model_when_the_agent_cannot_take_it(run, stand_in):
    run(Shopkeeper())
    assert [body["messages"][1:3] for _, body in stand_in.requests] == [HISTORY, HISTORY]


def test_an_async_generator_gets_an_async_client(run):
    async def agent(messages, client):
        ask = client.chat.completions.create
        async for chunk in await ask(model="m", messages=messages, stream=True):
            yield chunk.choices[0].delta.content or ""

    [scored] = run(agent)
    assert scored.turn.reply == "How can I help?"


@pytest.mark.parametrize("how", ["made before", "made inside", "thread pool", "async"])
def test_concurrent_turns_never_mix(run, how):
    early, together = openai.OpenAI(), threading.Barrier(4, timeout=30)

    def agent(message):
        client = early if how == "made before" else openai.OpenAI()
        client.chat.completions.create(model="m", messages=[{"role": "user", "content": "Ready?"}])
        together.wait()
        return Shopkeeper()(message, client)

    async def in_executor(message):
        return await asyncio.get_running_loop().run_in_executor(pool, agent, message)

    with ThreadPoolExecutor(4) as pool:
        agents = {"thread pool": lambda text: pool.submit(agent, text).result(), "async": in_executor}
        cases = [case(f"A-{n}", f"Where is order A-{n}?", "order_status") for n in range(1001, 1005)]
        turns = [scored.turn for scored in run(agents.get(how, agent), cases)]
    assert [[call.arguments["order_id"] for call in turn.calls] for turn in turns] == [
        [t.case_id] for t in turns
    ]
    assert len(turns) == 4 and all(turn.case_id in turn.reply for turn in turns)


def test_only_the_turns_token_opens_the_bridge(run):
    statuses = []

    def agent(message, base_url, api_key, client):
        body = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
        for url in (base_url.replace(f"/{api_key}", ""), base_url.replace(api_key, "guess")):
            statuses.append(httpx.post(f"{url}/chat/completions", json=body).status_code)
        for path, bad in (("chat/completions", {"messages": 3}), ("responses", []), ("files", {})):
            statuses.append(httpx.post(f"{base_url}/{path}", json=bad).status_code)
        return Shopkeeper()(message, client)

    [scored] = run(agent)
    assert (statuses, scored.scores.outcome) == ([401, 401, 400, 400, 404], "pass")


def test_a_command_gets_the_input_and_never_the_key(run, stand_in, tmp_path, monkeypatch):
    monkeypatch.setenv("ANOTHER_NAME", stand_in.key)
    monkeypatch.chdir(tmp_path)
    run("cat > given; env > environment; exit 1")
    given, environment = json.loads((tmp_path / "given").read_text()), (tmp_path / "environment").read_text()
    assert (given["user_message"], given["history"]) == ("Where is order A-1001?", HISTORY)
    assert f"OPENAI_BASE_URL={given['base_url']}\n" in environment
    assert stand_in.key not in environment and "order_status" not in json.dumps(given)


def test_a_command_that_spells_out_the_key_is_not_stored(shop, stand_in):
    assert shop.experiment("--variant", "as-shipped", "--agent", f"OPENAI_API_KEY={stand_in.key} true") == 2
    assert "holds your API key" in shop.stderr and stand_in.key not in shop.stderr
    assert not shop.out.exists()


@pytest.mark.parametrize(("options", "sent"), [({}, "its-own"), ({"model": "chosen"}, "chosen")])
def test_which_model(run, stand_in, options, sent):
    stored = run(Shopkeeper(), **options)
    assert {body["model"] for _, body in stand_in.requests} == {sent}
    assert {step.usage.model for scored in stored for step in scored.turn.steps} == {sent}
    assert stored.info.provenance.model == sent
    assert os.environ["OPENAI_BASE_URL"] == stand_in.url


def test_variants_share_identical_requests(stand_in, tmp_path):
    shop, variants = write_shop(tmp_path / "shop", CASES[:1]), ["as-shipped", "gated"]
    evalkit.run_variants(
        shop, Shopkeeper(), variants=variants, threshold=1, repetitions=1, out=tmp_path / "out"
    )
    assert len(stand_in.sent("chat/completions")) == 2


def test_what_the_agent_adds_to_the_message_counts_as_given(run, stand_in):
    def agent(message, client):
        said = [{"role": "user", "content": f"Returns go to desk R-77.\n{message}"}]
        client.chat.completions.create(model="m", messages=said, tools=definitions("cancel_order"))

    [scored] = run(agent, CASES[:1])
    assert read_request(stand_in.requests[0][1]).user in scored.turn.setup.system_prompt


@pytest.mark.parametrize("name", ["shop_agent:answer", "shop_agent.py:answer"])
def test_a_resume_finds_the_agent_from_another_folder(shop, stand_in, tmp_path, monkeypatch, name):
    (tmp_path / "shop_agent.py").write_text(AGENT)
    stand_in.context = 10
    assert shop.experiment("--variant", "as-shipped", "--agent", name, "--no-judge") == 3
    stand_in.context = 10**9
    monkeypatch.setattr("sys.path", [path for path in os.sys.path if path != str(tmp_path)])
    os.sys.modules.pop("shop_agent", None)
    monkeypatch.chdir(shop.suite)
    assert shop("experiment", "--resume", shop.out, "--json") == 0
    assert sorted(line["outcome"] for line in shop.lines) == ["fail", "pass", "pass"]
    assert evalkit.load_runs(shop.out)[0].info.provenance.agent == name


def styled(message, client, style="plain"):
    return f"{style}: {Shopkeeper()(message, client)}"


def test_a_resume_does_not_take_a_function_for_its_partial(run, tmp_path):
    with pytest.raises(evalkit.IncompleteError):
        run(partial(styled, style="brief"), CASES, concurrency=1, max_tokens=1)
    with pytest.raises(evalkit.BadInputError, match="cannot be imported"):
        evalkit.resume(tmp_path / "out")


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("nowhere:answer", "cannot import nowhere"),
        ("nowhere.py:answer", "there is no file"),
        ("mine.py:anser", "did you mean 'answer'"),
        ("mine.py:client", "is no function"),
        ("mine.py:needy", "'database'"),
        ("mine.py", "give mine.py:function"),
        ("sh nowhere.sh", "there is no file"),
        ("broken.py:answer", "ZeroDivisionError: division by zero (broken.py, line 2)"),
        ("echo 'oops", "no closing quotation"),
        ("", "give module:function"),
    ],
)
def test_a_bad_agent_is_reported_before_any_model_starts(shop, tmp_path, name, said):
    (tmp_path / "mine.py").write_text(AGENT)
    (tmp_path / "broken.py").write_text("\n1 / 0")
    assert shop.experiment("--variant", "all", "--agent", name, "--model", "missing.gguf") == 2
    assert said in shop.stderr and not shop.out.exists()
