import asyncio
import socket
import time
from email.utils import formatdate

import openai
import pytest
from starlette.responses import JSONResponse

from evalkit.models.choice import endpoint
from evalkit.models.client import HttpProvider
from evalkit.models.errors import ProviderError, TransientError
from evalkit.models.pool import Pool
from evalkit.models.retries import ATTEMPTS, OUTAGE, Throttle, retry_after
from evalkit.models.sharing import Answer, shared, sharing
from evalkit.records import BadInputError, IncompleteError, Usage

HELLO = {"model": "m", "messages": [{"role": "user", "content": "hello"}]}


def using(work, **client):
    async def run():
        async with openai.AsyncOpenAI(**client) as sdk:
            return await work(HttpProvider(sdk, "m", timeout=5))

    return asyncio.run(run())


def post(body=HELLO, **client):
    return using(lambda provider: provider.post("/chat/completions", body), **client)


def test_a_wrong_key_is_tried_once_and_not_repeated_in_the_message(stand_in):
    with pytest.raises(BadInputError, match="refused the API key") as caught:
        post(api_key="sk-mistyped-key")
    assert stand_in.count == 1 and "mistyped" not in str(caught.value)


def test_half_an_emoji_does_not_stop_a_request(stand_in):
    post({"model": "m", "messages": [{"role": "user", "content": "café \ud83d"}]})
    assert stand_in.sent("chat/completions")[0]["messages"][0]["content"] == "café ?"


def test_a_wrong_model_is_tried_once(stand_in):
    with pytest.raises(BadInputError, match="no model 'no-such-model'"):
        post({**HELLO, "model": "no-such-model"})
    assert stand_in.count == 1


def test_a_key_that_a_gateway_echoes_is_removed(stand_in):
    stand_in._objection = lambda *_: JSONResponse({"error": {"message": f"bad header {stand_in.key}"}}, 400)
    with pytest.raises(ProviderError, match=r"bad header \[redacted\]"):
        post()


def test_a_urls_user_info_and_query_are_in_no_name_error_or_log(stand_in, no_backoff, caplog):
    url = stand_in.url.replace("//", "//ann:pass-w0rd-77@") + "?sig=s1gnature-88"
    provider = HttpProvider(openai.AsyncOpenAI(base_url=url), "m")
    assert provider.endpoint == stand_in.url
    stand_in._objection = lambda *_: JSONResponse({"error": {"message": f"no route to {url}"}}, 503)
    with caplog.at_level("DEBUG", "evalkit"), pytest.raises(ProviderError) as caught:
        post()
    assert "attempt 1 failed, retrying" in caplog.text and "no route to" in str(caught.value)
    assert not any(secret in f"{caught.value} {caplog.text}" for secret in ("w0rd", "s1gnature"))


@pytest.mark.parametrize(("status", "permanent"), [(400, True), (403, True), (429, False), (503, False)])
def test_an_error_says_whether_asking_again_could_help(stand_in, no_backoff, status, permanent):
    stand_in.faults, stand_in.fault_rate = (status,), 1
    with pytest.raises(ProviderError) as caught:
        post()
    assert caught.value.permanent == permanent and (stand_in.count == 1) == permanent


@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("/chat/completions", {"choices": [{"finish_reason": "stop"}]}),
        ("/chat/completions", {"choices": [{"message": {"content": ""}, "finish_reason": "error"}]}),
        ("/chat/completions", {"choices": [{"message": {"content": "Wh"}, "error": {"code": 502}}]}),
        ("/chat/completions", {"choices": "busy"}),
        ("/responses", {"message": "busy"}),
        ("/responses", {"status": "failed", "output": []}),
    ],
)
def test_a_failure_sent_as_a_success_is_not_taken_for_the_models_answer(stand_in, no_backoff, path, answer):
    stand_in._objection = lambda *_: JSONResponse(answer)
    with pytest.raises(ProviderError, match="gave up retrying"):
        using(lambda provider: provider.post(path, HELLO))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("OPENAI_BASE_URL", "http://127.0.0.1:port/v1"),
        ("OPENAI_BASE_URL", "http://[::1/v1"),
        ("OPENAI_API_KEY", "sk-first-half\nsecond-half"),
        ("OPENAI_API_KEY", "\u201csk-first-half\u201d"),
    ],
)
def test_a_malformed_variable_is_named_and_not_shown(shop, stand_in, no_backoff, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert shop.experiment("--variant", "as-shipped") == 2
    assert name in shop.stderr and "first-half" not in shop.stderr and not shop.out.exists()


def test_an_address_where_nothing_listens_stops_quickly(no_backoff):
    with socket.socket() as ours:  # bound, so nobody else has it, but not listening
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(BadInputError, match="check OPENAI_BASE_URL"):
            post(api_key="k", base_url=f"http://127.0.0.1:{ours.getsockname()[1]}/v1")


def test_a_base_urls_query_goes_with_each_request_and_into_no_error(stand_in, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{stand_in.url}?sig=s1gnature-99")

    async def run():
        async with Pool() as pool:
            provider = await pool.provider("m")
            assert provider.client.default_query == {"sig": "s1gnature-99"}
            assert provider.endpoint == endpoint("m") == stand_in.url
            await provider.post("/chat/completions", HELLO)
            stand_in._objection = lambda *_: JSONResponse({"error": {"message": "bad s1gnature-99"}}, 400)
            await provider.post("/chat/completions", HELLO)

    with pytest.raises(ProviderError, match=r"bad \[redacted\]"):
        asyncio.run(run())


def test_a_request_too_large_for_the_rate_limit_is_not_retried(stand_in):
    stand_in._objection = lambda *_: JSONResponse({"error": {"message": "Request too large for m"}}, 429)
    with pytest.raises(ProviderError) as caught:
        post()
    assert caught.value.permanent and stand_in.count == 1


def test_an_outage_costs_single_requests_and_then_stops_the_run(stand_in, no_backoff):
    stand_in.faults, stand_in.fault_rate = (503,), 1

    async def work(provider):
        for _ in range(OUTAGE - 1):
            with pytest.raises(ProviderError, match="gave up"):
                await provider.post("/chat/completions", HELLO)
        with pytest.raises(IncompleteError, match="keeps failing"):
            await provider.post("/chat/completions", HELLO)

    using(work)
    assert stand_in.count == OUTAGE * ATTEMPTS


def test_the_wait_that_the_provider_asks_for_is_kept(stand_in, no_backoff):
    arrivals = []

    def limited(*_):
        arrivals.append(time.monotonic())
        return JSONResponse({}, 429, {"retry-after-ms": "200"}) if len(arrivals) == 1 else None

    stand_in._objection = limited
    assert post().body["choices"]
    assert arrivals[1] - arrivals[0] >= 0.2


def test_retry_after_may_be_seconds_a_date_or_nonsense():
    assert retry_after({"retry-after": "7"}) == 7
    assert 20 < retry_after({"retry-after": formatdate(time.time() + 30, usegmt=True)}) <= 30
    assert retry_after({"retry-after": "soon"}) == 0


def test_a_rejected_parameter_is_left_out_from_then_on(stand_in):
    stand_in.rejects = {"temperature", "n"}

    async def work(provider):
        for _ in range(2):
            await provider.post("/chat/completions", {**HELLO, "temperature": 0.7, "n": 3})

    using(work)
    assert [sorted(body.keys() - HELLO.keys()) for body in stand_in.sent("chat/completions")] == [
        ["n", "temperature"], ["temperature"], ["n"], [], [],
    ]  # fmt: skip


@pytest.mark.parametrize(("transcript", "data"), [("messages", "input"), ("contents", "args")])
def test_a_call_s_id_does_not_prevent_sharing_but_an_id_among_its_arguments_does(transcript, data):
    answers, sent = {}, []

    async def send():
        sent.append(None)
        return Answer({}, Usage())

    for call_id, argument in (("a", 1), ("b", 1), ("c", 2)):
        with sharing(answers):
            asyncio.run(shared("url", {transcript: [{"id": call_id, data: {"id": argument}}]}, send))
    assert len(sent) == 2


def test_blocks_share_answers_but_a_repeat_within_one_is_a_new_sample(stand_in):
    async def work(provider):
        answers, ids = {}, []
        for _ in range(2):
            with sharing(answers):
                ids.append([(await provider.post("/chat/completions", HELLO)).body["id"] for _ in range(2)])
        return ids

    first, second = using(work)
    assert first == second and len(set(first)) == 2 and stand_in.count == 2


def test_concurrency_backs_off_once_for_a_burst_of_rate_limits_and_recovers():
    async def run():
        throttle, seen = Throttle(), []

        async def request(limited):
            async with throttle.slot():
                seen.append(throttle._in_flight)
                await asyncio.sleep(0)
                if limited:
                    raise TransientError("slow down", 429)

        await asyncio.gather(*(request(True) for _ in range(20)), return_exceptions=True)
        assert throttle.limit == 12
        seen.clear()
        await asyncio.gather(*(request(False) for _ in range(200)))
        assert seen[:13] == [*range(1, 13), 1] and max(seen) > 20

    asyncio.run(run())
