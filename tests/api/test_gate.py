"""The gate inside a user's own client."""

import asyncio
import json
import subprocess
import sys

import httpx2
import openai
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import evalkit
from evalkit.records import NO_TOOL
from evalkit.wire.apis import DIALECTS
from evalkit.wire.responses import ResponseChain
from tests.support.agents import Shopkeeper, definitions
from tests.support.brain import Brain
from tests.support.shop import CASES, write_shop

WHERE = "Where is order A-1001?"
REQUEST = {
    "model": "mine",
    "messages": [{"role": "user", "content": WHERE}],
    "tools": definitions("order_status", "cancel_order"),
}


class Contrary(Brain):
    """Its router picks what its chat model would not, with a confidence of 0.85."""

    def route(self, conversation, tools):
        return NO_TOOL if conversation.steps else "cancel_order", 0.9


@pytest.fixture
def spans(stand_in):
    stand_in.brain, exporter, provider = Contrary(), InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    exporter.tracer = provider.get_tracer("test")
    return exporter


def facts(spans):
    return [json.loads(span.attributes["output.value"]) for span in spans.get_finished_spans()]


def keep_threads(stand_in):
    """Make the stand-in honour `previous_response_id`."""
    threads, answer = {}, stand_in._answer

    def answering(path, body):
        if path != "responses":
            return answer(path, body)
        items = [*threads.get(body.get("previous_response_id"), []), *body["input"]]
        response = answer(path, {**body, "input": items})
        threads[response.id] = [*items, *response.model_dump(exclude_none=True)["output"]]
        return response

    stand_in._answer = answering


def called(response):
    return response.choices[0].message.tool_calls[0].function.name


@pytest.mark.parametrize("api", ["chat", "responses", "chained"])
@pytest.mark.parametrize(
    ("threshold", "ran", "pin"), [(0.8, "cancel_order", "tool_choice"), (0.9, "order_status", None)]
)
def test_a_confident_pick_holds(spans, stand_in, api, threshold, ran, pin):
    keep_threads(stand_in)
    agent = Shopkeeper(api)
    with spans.tracer.start_as_current_span("turn") as parent:
        reply = agent(WHERE, evalkit.gate(openai.OpenAI(), threshold=threshold, tracer=spans.tracer))
        assert [(each["choice"], each.get("pin")) for each in facts(spans)] == [
            ("cancel_order", pin),
            (NO_TOOL, pin),
        ]
    assert agent.ran == [ran] and "shipped" in reply
    first = spans.get_finished_spans()[0]
    assert first.attributes["openinference.span.kind"] == "DECISION"
    assert first.parent.span_id == parent.get_span_context().span_id


@pytest.mark.parametrize(("ignored", "chained"), [(set(), True), ({"tool_choice"}, False)])
def test_a_chain_is_spelt_out_only_after_an_answer_that_the_gate_rewrote(spans, stand_in, ignored, chained):
    keep_threads(stand_in)
    stand_in.ignores = ignored
    assert "shipped" in Shopkeeper("chained")(WHERE, evalkit.gate(openai.OpenAI(), threshold=0.5))
    assert ("previous_response_id" in stand_in.sent("responses")[-1]) == chained


def test_a_chain_that_the_gate_has_not_seen_goes_as_it_was(spans, stand_in):
    tools = definitions("order_status", api="responses")
    request = {"model": "mine", "input": WHERE, "tools": tools, "previous_response_id": "resp_elsewhere"}
    evalkit.gate(openai.OpenAI(), threshold=0.5, tracer=spans.tracer).responses.create(**request)
    assert stand_in.requests == [("responses", request)]
    assert facts(spans)[0]["fell_back"] and "earlier messages" in facts(spans)[0]["note"]


def test_the_oldest_chains_are_forgotten(monkeypatch):
    monkeypatch.setattr("evalkit.wire.responses.MAX_CHAIN_SIZE", 1000)
    chain = ResponseChain()
    for name in "abc":
        chain.remember({"input": name * 400}, {"id": name, "output": []})
    assert [name for name in "abc" if chain.expand({"previous_response_id": name})] == ["b", "c"]


def test_an_async_client_and_a_server_that_ignores_the_pin(spans, stand_in):
    stand_in.ignores = {"tool_choice"}
    client = evalkit.gate(openai.AsyncOpenAI(), threshold=0.5, tracer=spans.tracer).with_options(timeout=30)
    assert called(asyncio.run(client.chat.completions.create(**REQUEST))) == "cancel_order"
    assert facts(spans)[0]["pin"] == "constrained"


@pytest.mark.parametrize("api", ["chat", "responses"])
def test_a_pinned_call_is_replayed_and_words_stream_live(stand_in, api):
    """The stand-in cannot stream, so a transport in front of it does, and notes what it was asked for."""
    stand_in.brain, asked, agent = Contrary(), [], Shopkeeper(api, stream=True)

    def streaming(request):
        asked.append(body := json.loads(request.content))
        headers = {"authorization": request.headers["authorization"]}
        answer = httpx2.post(request.url, json=DIALECTS[api].unstreamed(body), headers=headers).json()
        if not body.get("stream"):
            return httpx2.Response(200, json=answer)
        content, media_type = DIALECTS[api].reply(body, answer)
        return httpx2.Response(200, content=content, headers={"content-type": media_type})

    client = openai.OpenAI(http_client=httpx2.Client(transport=httpx2.MockTransport(streaming)))
    assert "shipped" in agent(WHERE, evalkit.gate(client, threshold=0.5))
    assert agent.ran == ["cancel_order"]
    assert [bool(body.get("stream")) for body in asked] == [False, False, False, True]
    assert asked[-1]["tool_choice"] == "none"


@pytest.mark.parametrize(("trouble", "timeout"), [({"decisions": False}, 30), ({"latency": 0.3}, 0.05)])
def test_a_router_that_fails_leaves_the_plain_request(spans, stand_in, trouble, timeout):
    vars(stand_in).update(trouble)
    client = evalkit.gate(openai.OpenAI(), threshold=0.5, timeout=timeout, tracer=spans.tracer)
    assert called(client.chat.completions.create(**REQUEST)) == "order_status"
    assert stand_in.sent("chat/completions") == [REQUEST]
    assert facts(spans)[0]["fell_back"] and facts(spans)[0]["note"].startswith("the router failed")


@pytest.mark.parametrize("stream", [False, True])
def test_a_pin_that_the_provider_rejects_is_dropped(spans, stand_in, monkeypatch, stream):
    stand_in.rejects, stand_in.strict = {"tool_choice"}, False
    monkeypatch.setattr(stand_in.brain, "route", lambda *_: (NO_TOOL if stream else "cancel_order", 0.9))
    client = evalkit.gate(openai.OpenAI(), threshold=0.5, tracer=spans.tracer)
    with client.chat.completions.with_streaming_response.create(**REQUEST, stream=stream) as response:
        assert response.status_code == 200
    assert facts(spans)[0].get("pin") == (None if stream else "instructed")


def test_requests_that_are_rejected_in_every_form_do_not_change_later_pins(spans, stand_in):
    stand_in.rejects = {"seed"}
    client = evalkit.gate(openai.OpenAI(), threshold=0.5, tracer=spans.tracer)
    for _ in range(2):
        with pytest.raises(openai.BadRequestError):
            client.chat.completions.create(**REQUEST, seed=1)
    client.chat.completions.create(**REQUEST)
    assert facts(spans)[-1]["pin"] == "tool_choice"


def test_a_request_that_demands_a_call_gets_one(spans, stand_in, monkeypatch):
    monkeypatch.setattr(stand_in.brain, "route", lambda *_: (NO_TOOL, 0.99))
    client = evalkit.gate(openai.OpenAI(), threshold=0.5)
    assert called(client.chat.completions.create(**REQUEST, tool_choice="required")) == "order_status"


def test_the_sdks_own_exceptions(spans, stand_in):
    client = evalkit.gate(openai.OpenAI(max_retries=0), threshold=0.5)
    with pytest.raises(openai.NotFoundError):
        client.chat.completions.create(**REQUEST | {"model": "no-such-model"})
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").chat.completions.create(**REQUEST)
    stand_in.rejects = {"seed"}
    with pytest.raises(openai.BadRequestError, match="seed"):
        client.chat.completions.create(**REQUEST, seed=1)
    stand_in.latency = 0.3
    with pytest.raises(openai.APITimeoutError):
        client.chat.completions.create(**REQUEST, timeout=0.05)


def test_the_logprobs_router_calibrates_itself_at_the_first_request(tmp_path, spans):
    asked = []

    def provider(request):
        asked.append(body := json.loads(request.content))
        token = {"token": "cancel_order", "logprob": -0.1}
        logprobs = {"content": [{**token, "top_logprobs": [token]}]} if body.get("logprobs") else None
        choice = {"message": {"role": "assistant", "content": "cancel_order"}, "logprobs": logprobs}
        return httpx2.Response(200, json={"choices": [choice]})

    examples = {name: ["One", "Two"] for name in ("order_status", "cancel_order", "wait_forever")}
    suite = write_shop(tmp_path / "shop", examples=examples)
    client = openai.OpenAI(http_client=httpx2.Client(transport=httpx2.MockTransport(provider)))
    gated = evalkit.gate(client, threshold=1, router="logprobs", suite=suite, tracer=spans.tracer)
    assert not asked
    gated.chat.completions.create(**REQUEST)
    assert facts(spans)[0]["choice"] == "cancel_order"
    assert {body["model"] for body in asked} == {"mine"}
    assert sum("logprobs" in body for body in asked) == 4  # an example of each option, then the request


@pytest.mark.parametrize("azure", [False, True])
def test_other_requests_go_out_as_they_would_without_the_gate(azure):
    sent, finished = [], []

    def provider(request):
        headers = {name: value for name, value in request.headers.items() if "content" not in name}
        boundary = request.headers.get("content-type", "").rpartition("boundary=")[2]
        body = request.read().replace(boundary.encode(), b"")
        sent.append((request.method, str(request.url), headers, body))
        return httpx2.Response(200, json={"id": "file-1", "data": []})

    http = httpx2.Client(transport=httpx2.MockTransport(provider), headers={"x-team": "shop"})
    options = {"api_key": "key", "http_client": http, "on_call_finished": finished.append}
    if azure:
        client = openai.AzureOpenAI(azure_endpoint="http://127.0.0.1:0", api_version="1", **options)
    else:
        client = openai.OpenAI(base_url="http://127.0.0.1:0/v1", default_query={"a": "1"}, **options)
    for each in (client, evalkit.gate(client, threshold=0.5)):
        each.files.list(limit=2)
        each.files.create(file=b"some text", purpose="batch")
        assert each.files.with_raw_response.delete("file-1").parse().id == "file-1"
        each.chat.completions.create(model="m", messages=[])
    for _, _, headers, _ in sent:
        headers.pop("x-stainless-raw-response", None)
    assert sent[:4] == sent[4:] and len(finished) == 8


def test_a_gated_client_inside_an_agent_is_guarded(stand_in, tmp_path):
    keeper, client = Shopkeeper(), evalkit.gate(openai.OpenAI(), threshold=0.5)
    shop = write_shop(tmp_path / "shop", CASES[1:2], execute=[])
    [scored] = evalkit.run(shop, lambda message: keeper(message, client), out=tmp_path / "out", repetitions=1)
    assert (keeper.ran, scored.turn.calls[0].result.source) == ([], "placeholder")


def test_it_loads_neither_phoenix_nor_a_local_model(stand_in):
    heavy = {"phoenix", "xllamacpp", "fastembed", "pandas", "uvicorn", "evalkit.phoenix.server"}
    code = f"""
import sys, evalkit
assert [name for name in sys.modules if name.startswith(("evalkit.", "pydantic"))] == []
import openai
evalkit.gate(openai.OpenAI(), threshold=0.5).chat.completions.create(**{REQUEST})
assert not sys.modules.keys() & {heavy}
"""
    subprocess.run([sys.executable, "-c", code], check=True)
    assert len(stand_in.sent("decisions")) == 1


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("failure", [403, 501, httpx2.ReadError("cut")])
def test_the_callers_request_goes_after_any_failure_of_the_pinned_one(
    spans, stand_in, monkeypatch, stream, failure
):
    sent = []

    class Unpinnable(httpx2.HTTPTransport):
        def handle_request(self, request):
            sent.append(json.loads(request.content))
            if "tool_choice" not in sent[-1]:
                return super().handle_request(request)
            if isinstance(failure, Exception):
                raise failure
            return httpx2.Response(failure)

    stand_in.strict = False
    monkeypatch.setattr(stand_in.brain, "route", lambda *_: (NO_TOOL if stream else "cancel_order", 0.9))
    own = openai.OpenAI(max_retries=0, http_client=httpx2.Client(transport=Unpinnable()))
    client = evalkit.gate(own, threshold=0.5, tracer=spans.tracer)
    with client.chat.completions.with_streaming_response.create(**REQUEST, stream=stream) as response:
        assert response.status_code == 200
    assert "tool_choice" in sent[-2] and sent[-1] == REQUEST | {"stream": stream}
    assert not facts(spans)[0].get("pin")
