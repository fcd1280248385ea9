"""Whole runs against a stand-in that behaves as hosted providers are reported to."""

import itertools
import json
import re
import time

import pytest
from starlette.responses import JSONResponse

from evalkit.records import NO_TOOL
from evalkit.runs.folder import Run
from tests.support.provider import refusal
from tests.support.shop import CASES, cancelled, write_shop

AGENT = """
import json
from openai import OpenAI

TOOLS = [
    {"type": "function", "function": {"name": name, "description": text, "parameters": {
        "type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}}}
    for name, text in [("order_status", "Find where an order is."), ("cancel_order", "Cancel a purchase.")]
]


def agent(message):
    messages = [{"role": "user", "content": message}]
    while True:
        said = OpenAI().chat.completions.create(model="m", messages=messages, tools=TOOLS).choices[0].message
        if not said.tool_calls:
            return said.content or ""
        messages.append(said.model_dump(exclude_none=True))
        for call in said.tool_calls:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps({"ok": True})})
"""


@pytest.fixture(params=["built-in", "bridged"])
def either_agent(request, tmp_path):
    (tmp_path / "hosted_bot.py").write_text(AGENT)
    return ["--agent", f"{tmp_path}/hosted_bot.py:agent"] if request.param == "bridged" else []


def play(shop, *flags, variant="as-shipped", cases=CASES[:1], status=0):
    write_shop(shop.suite, cases)
    judge = [] if "--trust-judge" in flags else ["--no-judge"]
    assert shop.experiment("--variant", variant, *judge, *flags) == status, shop.stderr
    return list(Run(shop.out / variant)) if status == 0 else []


def failure(scored):
    stage = scored.scores.failed_stage
    return stage, scored.scores.stages[stage].reason


def rejected(written, message="Failed to call a function."):
    return refusal(400, message, code="tool_use_failed", failed_generation=written)


def ended(reason, **message):
    choice = {"index": 0, "finish_reason": reason}
    if message:
        choice["message"] = {"role": "assistant", **message}
    return JSONResponse({"id": "x", "object": "chat.completion", "model": "m", "choices": [choice]})


def is_first_step(path, body):
    return path == "chat/completions" and body["messages"][-1]["role"] == "user"


@pytest.mark.parametrize(
    "error",
    [
        rejected("<tool_call>{"),
        refusal(500, "error parsing tool call: raw='{]'"),
        ended("MALFORMED_FUNCTION_CALL"),
    ],
    ids=["400", "500", "200"],
)
def test_a_model_that_garbles_half_its_calls_passes_half_its_turns(shop, stand_in, either_agent, error):
    errors = itertools.cycle([error, None])
    stand_in.quirk = lambda path, body: next(errors) if is_first_step(path, body) else None
    turns = play(shop, *either_agent, "--repetitions", 4, "--temperature", 1)
    assert sorted(scored.scores.outcome for scored in turns) == ["fail", "fail", "pass", "pass"]
    assert {failure(it) for it in turns if it.scores.failed_stage} == {("selection", "malformed_call")}
    assert stand_in.count == 6


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (rejected('<function=cancel_order>{"order_id": "A-1002</function>'), ("arguments", "malformed")),
        (rejected('<function=cancel_order{"order_id": "A-1002"}'), ("arguments", "malformed")),
        (rejected('{"name": "cancel_order", "arguments": {"order_id": 2}}'), ("arguments", "schema")),
        (rejected("", "parameters for tool cancel_order did not match"), ("arguments", "malformed")),
        (rejected('{"name": "search_web", "arguments": {}}'), ("selection", "unknown_tool")),
    ],
)
def test_a_rejected_call_fails_at_its_own_stage_and_never_runs(shop, stand_in, error, expected):
    stand_in.quirk = lambda *_: error
    [scored] = play(shop, cases=CASES[1:2])
    assert failure(scored) == expected and cancelled(shop.suite) == []


def test_a_pinned_call_that_is_malformed_is_not_asked_for_in_another_way(shop, stand_in):
    stand_in.quirk = lambda path, body: path != "decisions" and rejected("<function=order_status>{")
    [scored] = play(shop, variant="always-enforced")
    assert failure(scored) == ("arguments", "malformed") and len(stand_in.sent("chat/completions")) == 1
    assert [decision.pin for decision in scored.turn.decisions] == ["tool_choice"]


def test_a_miss_that_the_provider_reports_as_a_failed_call_is_only_a_miss(shop, stand_in):
    wanted_a_call = rejected('{"name": "order_status", "arguments": {}}', "Tool choice is none")
    stand_in.quirk = lambda path, body: body.get("tool_choice") == "none" and wanted_a_call
    [scored] = play(shop, variant="always-enforced")
    assert scored.scores.outcome == "pass" and scored.turn.decisions[-1].pin == "only_tool"


@pytest.mark.parametrize(
    "error", [refusal(400, "Not in this mode."), refusal(404, "No endpoints found.")], ids=["400", "404"]
)
def test_a_pick_is_held_where_all_forcing_is_refused(shop, stand_in, either_agent, error):
    stand_in.brain.route = lambda said, tools: (NO_TOOL if said.steps else "cancel_order", 0.9)
    stand_in.quirk = lambda path, body: body.keys() & {"tool_choice", "response_format"} and error
    turns = play(shop, *either_agent, "--repetitions", 4, "--concurrency", 1, variant="always-enforced")
    for scored in turns:
        assert [call.name for call in scored.turn.calls] == ["cancel_order"]
        assert [decision.pin for decision in scored.turn.decisions] == ["instructed", "only_tool"]
    sent = stand_in.sent("chat/completions")
    assert "call the tool cancel_order" in sent[-2]["messages"][0]["content"]
    assert not any("tool_choice" in body for body in sent[-4:])  # it has stopped trying


def test_a_wrong_model_still_stops_a_pinned_run(shop, stand_in):
    play(shop, "--model", "no-such-model", variant="always-enforced", status=2)
    assert "no model 'no-such-model'" in shop.stderr


@pytest.mark.parametrize(
    ("answer", "reason"),
    [(ended("length", content=None), "reply_cut"), (ended("content_filter"), "reply_filtered")],
    ids=["length", "filter"],
)
@pytest.mark.parametrize("variant", ["as-shipped", "always-enforced"])
def test_a_cut_or_filtered_reply_names_its_cause(shop, stand_in, either_agent, variant, answer, reason):
    stand_in.quirk = lambda path, body: path != "decisions" and answer
    [scored] = play(shop, *either_agent, variant=variant)
    assert failure(scored) == ("grounding", reason) and len(stand_in.sent("chat/completions")) == 1


def test_arguments_that_were_cut_name_the_cause(shop, stand_in):
    call = {"id": "a", "type": "function", "function": {"name": "order_status", "arguments": '{"order_'}}
    stand_in.quirk = lambda path, body: is_first_step(path, body) and ended("length", tool_calls=[call])
    [scored] = play(shop)
    assert "token limit" in scored.scores.stages["arguments"].explanation


def test_a_temperature_that_was_not_sent_is_on_record(shop, stand_in, either_agent):
    stand_in.quirk = lambda path, body: "temperature" in body and refusal(400, "Sampling is fixed.")
    [scored] = play(shop, *either_agent, "--temperature", 0)
    assert [step.usage.left_out for step in scored.turn.steps] == [("temperature",)] * 2
    assert Run(shop.out / "as-shipped").info.provenance.left_out == ["temperature"]


def test_a_rejection_that_does_not_recur_is_not_put_down_to_a_parameter(shop, stand_in):
    errors = [refusal(400, "Something odd happened.")]
    stand_in.quirk = lambda path, body: errors and errors.pop()
    play(shop, "--temperature", 0, "--repetitions", 2, "--concurrency", 1, status=3)
    first, second = Run(shop.out / "as-shipped")
    assert first.turn.ending == "error" and not second.turn.steps[0].usage.left_out


def test_call_ids_take_the_form_that_the_provider_demands(shop, stand_in):
    def nine_characters(path, body):
        ids = re.findall(r'"(?:id|tool_call_id)": "([^"]*)"', json.dumps(body["messages"]))
        return not all(re.fullmatch("[A-Za-z0-9]{9}", it) for it in ids) and refusal(400, "Bad request.")

    stand_in.quirk = nine_characters
    call = {"id": "c1", "type": "function", "function": {"name": "order_status", "arguments": "{}"}}
    history = [
        {"role": "user", "content": "Any news?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "None."},
        {"role": "assistant", "content": "No."},
    ]
    [scored] = play(shop, cases=[CASES[0] | {"input": CASES[0]["input"] | {"history": history}}])
    assert scored.scores.outcome == "pass"


def test_a_wait_that_is_only_in_the_body_is_kept(shop, stand_in, no_backoff):
    limit = {"error": {"message": "Quota exceeded.", "details": [{"retryDelay": "0.3s"}]}}
    arrivals = []

    def limited(path, body):
        arrivals.append(time.monotonic())
        return len(arrivals) == 1 and JSONResponse([limit], 429)

    stand_in.quirk = limited
    play(shop)
    assert arrivals[1] - arrivals[0] >= 0.3


def test_an_agent_with_its_own_provider_downloads_no_model(shop, stand_in, tmp_path, monkeypatch):
    own = AGENT.replace("OpenAI()", f"OpenAI(base_url={stand_in.url!r}, api_key={stand_in.key!r})")
    (tmp_path / "own_bot.py").write_text(own)
    for name in stand_in.env:
        monkeypatch.delenv(name)
    monkeypatch.setattr("evalkit.models.local.server.serve", lambda *_: pytest.fail("it fetched a model"))
    write_shop(shop.suite, CASES[:1])
    assert shop.experiment("--variant", "gated", "--agent", f"{tmp_path}/own_bot.py:agent") == 0, shop.stderr
    [scored] = Run(shop.out / "gated")
    assert {step.usage.host for step in scored.turn.steps} == {"127.0.0.1"}


def test_reasoning_that_is_only_in_the_total_is_counted(shop, stand_in):
    answer = json.loads(ended("stop", content="Hello.").body)
    answer["usage"] = {"prompt_tokens": 900, "completion_tokens": 90, "total_tokens": 18_990}
    stand_in.quirk = lambda *_: JSONResponse(answer)
    [scored] = play(shop)
    assert scored.turn.steps[0].usage.tokens == 18_990


@pytest.mark.parametrize(
    "quirk",
    [
        lambda path, body: "n" in body and JSONResponse([{"error": {"message": "One candidate only."}}], 400),
        lambda path, body: "response_format" in body and refusal(400, "This type is unavailable now."),
        lambda path, body: body.keys() & {"n", "temperature", "response_format"} and refusal(422, "No."),
        lambda path, body: path != "responses" and body["model"] == "j" and refusal(404, "Not a chat model."),
    ],
    ids=["n", "schema", "all three", "responses alone"],
)
def test_the_judge_votes_whatever_its_provider_refuses(shop, stand_in, quirk):
    stand_in.quirk = quirk
    [scored] = play(shop, "--trust-judge", "--judge-model", "j")
    assert [vote.label for vote in scored.judgement.votes] == ["correct"] * 3


def test_no_credit_stops_a_run_at_once_and_chooses_no_router(shop, stand_in):
    stand_in.quirk = lambda *_: refusal(429, "Top up.", code="credit_balance_exhausted")
    play(shop, variant="gated", status=3)
    assert stand_in.count == 1 and "Top up" in shop.stderr and not shop.out.exists()


def test_an_outage_chooses_no_router(shop, stand_in, no_backoff):
    stand_in.quirk = lambda *_: refusal(503, "Busy.")
    play(shop, variant="gated", status=3)
    assert not shop.out.exists()


def test_a_key_with_no_scope_for_decisions_gets_another_router_and_is_told(shop, stand_in):
    stand_in.quirk = lambda path, body: path == "decisions" and refusal(401, "Missing scopes: api.decisions")
    [scored] = play(shop, variant="gated")
    assert scored.turn.decisions[0].router == Run(shop.out / "gated").info.provenance.router == "embedding"
    assert "Missing scopes" in shop.stderr
