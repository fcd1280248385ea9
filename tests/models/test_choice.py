"""Which provider a model's name and the environment lead to. Vendors' own hosts are compared, never asked."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from evalkit.bridge.environment import stand_in_environment
from evalkit.models.choice import LOCAL_MODEL, address_of, default_model, endpoint, is_local, model_name
from evalkit.models.pool import Pool
from evalkit.models.prices import cost
from evalkit.records import BadInputError, Usage
from evalkit.runs.folder import Run
from tests.support.provider import StandIn
from tests.support.shop import CASES, write_shop


@pytest.fixture
def environment(monkeypatch):
    def set_all(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    return set_all


@pytest.fixture
def other():
    with StandIn(key="other-key-9876543210") as server:
        server.root = server.url.removesuffix("/v1")
        yield server


def play(shop, *flags):
    write_shop(shop.suite, CASES[:1])
    assert shop.experiment("--variant", "gated", "--trust-judge", *flags) == 0, shop.stderr
    [scored] = Run(shop.out / "gated")
    assert scored.scores.outcome == "pass" and len(scored.judgement.votes) == 3
    stored = "".join(file.read_text() for file in shop.out.rglob("*.json*"))
    assert "9876543210" not in stored + shop.stdout + shop.stderr


@pytest.mark.parametrize(
    ("variable", "url", "family"),
    [
        ("OPENAI_API_KEY", "https://api.openai.com/v1", "gpt-"),
        ("ANTHROPIC_API_KEY", "https://api.anthropic.com/v1", "claude-"),
        ("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai", "gemini-"),
    ],
)
def test_one_key_is_enough(environment, variable, url, family):
    environment(**{variable: "made-up"})
    assert not is_local(None) and endpoint(default_model()) == url and default_model().startswith(family)
    assert cost(Usage(model=default_model(), prompt_tokens=1)) > 0


@pytest.mark.parametrize(
    ("key", "address", "path"),
    [
        ("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL", "/v1/chat/completions"),
        ("GEMINI_API_KEY", "GOOGLE_GEMINI_BASE_URL", "/v1beta/openai/chat/completions"),
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_ENDPOINT", "/openai/v1/chat/completions"),
    ],
)
def test_a_vendors_own_variables_serve_the_agent_and_the_judge(shop, other, environment, key, address, path):
    environment(**{key: other.key, address: other.root + "/"}, OPENAI_ORG_ID="org-ours")
    play(shop)
    assert other.seen[-1][0].path == path and "org-ours" not in str(other.seen)


def test_azures_dated_api_has_the_deployment_in_the_path_but_for_decisions(shop, other, environment):
    environment(AZURE_OPENAI_ENDPOINT=other.root, AZURE_OPENAI_API_KEY=other.key)
    environment(OPENAI_API_VERSION="2024-10-21", AZURE_OPENAI_DEPLOYMENT="prod")
    play(shop)
    assert {str(url).removeprefix(other.root) for url, _ in other.seen} == {
        "/openai/v1/decisions",
        "/openai/deployments/prod/chat/completions?api-version=2024-10-21",
    }
    assert all(headers["api-key"] == other.key for _, headers in other.seen)


def test_a_base_urls_query_goes_with_each_request(shop, stand_in, environment):
    environment(OPENAI_BASE_URL=f"{stand_in.url}?api-version=preview&sig=s9876543210")
    play(shop)
    assert {url.query for url, _ in stand_in.seen} == {"api-version=preview&sig=s9876543210"}


@pytest.mark.parametrize("judge", ["anthropic:strict", "strict@{url}#ANTHROPIC_API_KEY"])
def test_the_judge_may_be_on_another_provider(shop, stand_in, other, environment, judge):
    environment(ANTHROPIC_API_KEY=other.key, ANTHROPIC_BASE_URL=other.root)
    play(shop, "--judge-model", judge.format(url=other.url))
    assert [body["model"] for _, body in other.requests] == ["strict"]
    assert stand_in.key not in str(other.seen) and other.key not in str(stand_in.seen)


def test_a_models_family_picks_its_vendor_unless_a_server_is_named(environment):
    environment(OPENAI_API_KEY="made-up", ANTHROPIC_API_KEY="made-up")
    assert [address_of(name).vendor for name in (None, "gpt-x", "claude-x")] == [
        "openai",
        "openai",
        "anthropic",
    ]
    environment(OPENAI_BASE_URL="http://gateway.test/v1")
    assert address_of("claude-x").vendor == "openai"


def test_no_key_goes_to_a_models_own_address_unasked(environment):
    environment(OPENAI_API_KEY="made-up")
    assert address_of("qwen3:8b@http://localhost:8000/v1").key == ""


@pytest.mark.parametrize("name", ["qwen3:8b", "ft:gpt-x:acme", "claude-x@20250101", "anthropic/claude-x"])
def test_other_names_are_left_whole(name):
    assert model_name(name) == model_name(f"azure:{name}") == model_name(f"{name}@http://a.test") == name


@pytest.mark.parametrize(
    ("model", "advice"),
    [
        ("anthropic:claude-x", "needs ANTHROPIC_API_KEY"),
        ("azure:prod", "needs AZURE_OPENAI_ENDPOINT"),
        ("gemini:", "PROVIDER:NAME"),
        ("http://a.test/v1?key=hunter22", "NAME@URL"),
        ("m@http://ann:hunter22@a.test/v1", "no user-info"),
        ("m@http://a.test/v1?key=hunter22", "no user-info or query"),
        ("m@http://a.test/v1#hunter22", "name of a variable"),
    ],
)
def test_a_wrong_name_is_explained_and_not_quoted(model, advice):
    with pytest.raises(BadInputError, match=advice) as caught:
        address_of(model)
    assert "hunter22" not in str(caught.value)


def test_a_local_model_on_demand_is_fetched_by_its_first_request(other, monkeypatch):
    fetched = []

    @asynccontextmanager
    async def serve(model, concurrency):
        fetched.append(model)
        yield other.url, other.key

    async def run():
        async with Pool() as pool:
            provider = await pool.provider(LOCAL_MODEL, on_demand=True)
            assert not fetched
            hello = {"model": "gpt-5.4-mini", "messages": [{"role": "user", "content": "hello"}]}
            return await asyncio.gather(*(provider.post("/chat/completions", hello) for _ in range(2)))

    monkeypatch.setattr("evalkit.models.local.server.serve", serve)
    usage = asyncio.run(run())[0].usage
    assert fetched == [LOCAL_MODEL] and (usage.model, usage.host) == (LOCAL_MODEL, "local")


def test_what_the_bridge_sets_for_an_agent_is_no_provider(environment):
    environment(GEMINI_API_KEY="made-up")
    with stand_in_environment():
        assert address_of(None).vendor == "gemini"
