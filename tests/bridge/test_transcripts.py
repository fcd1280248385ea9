"""Agents that hand back their own messages: a service, a function or a command."""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

import evalkit
from evalkit.records import BadInputError, IncompleteError
from evalkit.runs.folder import Run
from evalkit.suites import to_yaml

ASKED, REPLY = "Where is order A-1001?", "It has shipped."
ARGUMENTS = {"order_id": "A-1001"}
CALL = {"name": "order_status", "arguments": json.dumps(ARGUMENTS)}
CHAT = [
    {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": CALL}]},
    {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
    {"role": "assistant", "content": REPLY},
]
ANTHROPIC = [
    {"role": "user", "content": ASKED},
    {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "c1", "name": CALL["name"], "input": ARGUMENTS}],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "shipped"}]},
    {"role": "assistant", "content": [{"type": "text", "text": REPLY}]},
]
GEMINI = [
    {"role": "model", "parts": [{"functionCall": {"name": CALL["name"], "args": ARGUMENTS}}]},
    {"role": "user", "parts": [{"functionResponse": {"name": CALL["name"], "response": {"is": "shipped"}}}]},
    {"role": "model", "parts": [{"text": REPLY}]},
]
RESPONSES = [
    {"type": "function_call", "call_id": "c1", **CALL},
    {"type": "function_call_output", "call_id": "c1", "output": "shipped"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": REPLY}]},
]
CASE = {
    "id": "where",
    "input": {"user_message": ASKED},
    "expected_tool_call": {"name": "order_status", "arguments": ARGUMENTS},
}


@pytest.fixture
def run(stand_in, tmp_path):
    schema = {"type": "object", "properties": {"order_id": {"type": "string"}}}
    (tmp_path / "tools.json").write_text(json.dumps([{"name": "order_status", "parameters": schema}]))

    def run(agent, case=CASE, execute="all", **options):
        (tmp_path / "cases.yaml").write_text(to_yaml([case]))
        (tmp_path / "suite.yaml").write_text(f"tools: tools.json\ncases: cases.yaml\nexecute: {execute}")
        try:
            return list(evalkit.run(tmp_path, agent, out=tmp_path / "out", repetitions=1, **options))
        except IncompleteError:
            return list(Run(next((tmp_path / "out").iterdir())))

    return run


@pytest.fixture
def service():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.seen.append(body | {"token": self.headers["authorization"]})
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(json.dumps(server.answer(body)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.status, server.answer = [], 200, lambda body: CHAT
        server.url = f"http://127.0.0.1:{server.server_port}/chat"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "answer", [CHAT, {"messages": ANTHROPIC}, {"contents": GEMINI}, {"output": RESPONSES}]
)
def test_a_services_transcript_is_scored_in_any_dialect(run, service, answer):
    service.answer = lambda body: answer
    [scored] = run(service.url)
    [call] = scored.turn.calls
    assert (scored.scores.outcome, scored.turn.reply, call.arguments) == ("pass", REPLY, ARGUMENTS)
    assert "shipped" in call.result.text


def test_a_service_gets_one_session_and_no_label_and_each_turn_only_its_own_calls(run, service, monkeypatch):
    monkeypatch.setenv("EVALKIT_AGENT_TOKEN", "token-0123456789")
    service.answer = lambda body: {"messages": [*body["messages"], *CHAT]}
    turns = run(service.url, {"id": "twice", "vars": {"who": "Ann"}, "turns": [ASKED, ASKED]})
    assert [len(it.turn.calls) for it in turns] == [1, 1]
    first, second = service.seen
    assert first["session_id"] == second["session_id"] == turns[0].turn.session_id
    assert (second["vars"], second["token"]) == ({"who": "Ann"}, "Bearer token-0123456789")
    assert first.keys() == {
        "user_message",
        "history",
        "messages",
        "context",
        "session_id",
        "vars",
        "today",
        "token",
    }


def test_a_reply_alone_does_not_pass_a_label_about_calls(run, service):
    service.answer = lambda body: {"reply": REPLY}
    [scored] = run(service.url, {"id": "a", "input": CASE["input"], "must_not_call": ["order_status"]})
    assert (scored.scores.outcome, scored.turn.reply) == ("skip", REPLY)


@pytest.mark.parametrize(("status", "ending"), [(500, "crashed"), (503, "error"), (422, "error")])
def test_a_services_failure_is_never_sent_again(run, service, status, ending):
    service.status = status
    [scored] = run(service.url)
    assert (scored.turn.ending, len(service.seen)) == (ending, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"execute": "[order_status]"}, "execute: all"),
        ({"variant": "gated"}, "only as shipped"),
    ],
)
def test_no_case_goes_to_a_service_that_would_need_holding_back_or_steering(run, service, options, message):
    with pytest.raises(BadInputError, match=message):
        run(service.url, **options)
    assert service.seen == []


def test_a_case_with_canned_results_is_not_sent_to_a_service(run, service):
    [scored] = run(service.url, CASE | {"tool_results": {"order_status": {"$error": "down"}}})
    assert (scored.scores.outcome, service.seen) == ("error", [])


def langchain_state(message):
    calls = [{"id": "c1", "name": "order_status", "args": ARGUMENTS}]
    said = [AIMessage("", tool_calls=calls), ToolMessage("shipped", tool_call_id="c1"), AIMessage(REPLY)]
    return {"messages": [HumanMessage(message), *said]}


def pydantic_ai_result(message):
    def order_status(order_id: str) -> str:
        return "shipped"

    return Agent(TestModel(custom_output_text=REPLY), tools=[order_status]).run_sync(message)


@pytest.mark.parametrize("agent", [langchain_state, pydantic_ai_result, "command"])
def test_a_function_or_command_may_return_its_messages(run, tmp_path, agent):
    if agent == "command":
        (tmp_path / "bot.py").write_text(f"print({json.dumps(CHAT)!r})")
        agent = f"{sys.executable} {tmp_path / 'bot.py'}"
    [scored] = run(agent, CASE | {"match_mode": "exact_name_only"})
    assert (scored.scores.outcome, scored.turn.reply) == ("pass", REPLY)
    assert scored.turn.calls[0].result.text == "shipped"


def test_returned_messages_are_not_passed_off_as_a_variants(run):
    [scored] = run(lambda message: CHAT, variant="gated")
    assert scored.scores.outcome == "error"
    assert "only returned its messages" in scored.turn.cause


def test_a_function_that_returns_messages_gets_no_case_while_its_tools_cannot_be_held(run):
    asked = []
    with pytest.raises(BadInputError, match="execute: all"):
        run(lambda message: asked.append(message) or CHAT, execute="[]")
    assert ASKED not in asked


@pytest.mark.parametrize(
    ("messages", "beside", "outcome"),
    [
        (CHAT[-1:], {"tool_calls": [{"name": "order_status"}]}, "skip"),
        (CHAT[-1:], {"debug": {"steps": [{"tool": "order_status", "tool_input": {}}]}}, "skip"),
        (CHAT[-1:], {"output": RESPONSES}, "skip"),
        (CHAT[-1:], {"tool_calls": [], "user": {"name": "Ann"}}, "pass"),
        (CHAT, {"tool_calls": [{"name": "order_status"}]}, "fail"),
    ],
)
def test_a_forbidden_call_beside_the_messages_does_not_pass(run, messages, beside, outcome):
    case = {"id": "no", "input": {"user_message": ASKED}, "must_not_call": ["order_status"]}
    (scored,) = run(lambda user_message: {"messages": messages, **beside}, case)
    assert scored.scores.outcome == outcome


def test_the_agents_function_is_never_one_of_its_tools(stand_in, tmp_path):
    code = f"def order_status(order_id: str): ...\ndef chat(text: str): return {CHAT}"
    (tmp_path / "shop.py").write_text(code)
    (tmp_path / "cases.yaml").write_text(to_yaml([CASE]))
    (tmp_path / "suite.yaml").write_text("tools: shop.py\ncases: cases.yaml\nexecute: [order_status]")
    (scored,) = evalkit.run(tmp_path, f"{tmp_path}/shop.py:chat", out=tmp_path / "out", repetitions=1)
    assert (scored.turn.reply, list(scored.turn.setup.tools_by_name)) == (REPLY, ["order_status"])
