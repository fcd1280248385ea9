"""What a dialect writes, the readers read back, and the provider's SDK takes."""

import json

import pytest

from evalkit.records import Call, Conversation, Exchange, Result, Setup, Step, Tool
from evalkit.wire import read_request, read_response
from evalkit.wire.apis import ANTHROPIC, CHAT, DIALECTS, GEMINI, dialect_at
from evalkit.wire.bodies import join_stream
from evalkit.wire.dialect import tool_name
from evalkit.wire.tools import is_handoff
from tests.support.agents import SCHEMA
from tests.support.vendors import KEYS, Vendors

each_dialect = pytest.mark.parametrize("dialect", DIALECTS.values(), ids=DIALECTS)
TOOLS = [Tool(name=name, parameters=SCHEMA) for name in ("find", "cancel")]


def calls():
    return [Call(id=f"c{n}", name="find", raw_arguments=f'{{"order_id": "A-{n}"}}') for n in (1, 2)]


def request_in(dialect):
    earlier = Exchange(user="Hi", steps=[Step(text="Hello")])
    return dialect.request(
        "m", Conversation(setup=Setup(system_prompt="Mind.", tools=TOOLS), history=[earlier], user="Go")
    )


def said(step):
    return step.text, [(call.name, call.arguments) for call in step.calls]


@each_dialect
def test_a_conversation_is_read_back_as_it_was_written(dialect):
    step = Step(text="Looking.", calls=calls())
    response = dialect.saying(dialect.empty_response("m"), step)
    step.calls[0].result = Result(text="Shipped.")
    step.calls[1].result = Result(text="Error: no such order", status="error")
    request = dialect.continued(dialect.with_instruction(request_in(dialect), "Be brief."), response, step)
    read = read_request(dialect.encode(request))
    assert read.setup.system_prompt.split() == ["Mind.", "Be", "brief."]
    assert [(tool.name, tool.parameters) for tool in read.setup.tools] == [
        ("find", SCHEMA),
        ("cancel", SCHEMA),
    ]
    assert (read.history[0].reply, read.user, said(read.steps[0])) == ("Hello", "Go", said(step))
    assert [call.result.status for call in read.calls] == ["ok", "error"]
    assert dialect.with_items(request, dialect.items(request)) == request


@each_dialect
def test_a_replayed_stream_adds_up_to_the_calls_that_were_kept(dialect):
    response = dialect.saying(dialect.empty_response("m"), Step(text="Looking.", calls=calls()))
    content, _ = dialect.reply({"stream": True}, dialect.keeping(response, ["c2"]))
    assert said(read_response(join_stream(content.decode()))) == ("Looking.", [("find", {"order_id": "A-2"})])


@each_dialect
def test_a_tool_choice_is_read_back(dialect):
    request = request_in(dialect)
    assert (dialect.tool_choice(request), dialect.forced_tool(request)) == ("auto", None)
    forced = dialect.forcing(request, "cancel")
    assert dialect.forced_tool(forced) == "cancel"
    for choice in ("auto", "none", "required"):
        chosen = dialect.with_tool_choice(forced, choice)
        assert (dialect.tool_choice(chosen), dialect.forced_tool(chosen)) == (choice, None)
    assert [tool_name(tool) for tool in dialect.tools(dialect.without(request, ["find"]))] == ["cancel"]
    assert dialect.without(forced, ["find", "cancel"]).keys() == request.keys() - {"tools"}


@pytest.mark.parametrize(
    ("dialect", "path"), [(ANTHROPIC, "/v1/messages"), (GEMINI, "/v1/models/m:generateContent")]
)
def test_the_sdk_s_types_allow_a_request_with_a_schema(dialect, path):
    request = dialect.with_schema(request_in(dialect), "order", SCHEMA)
    headers = {"x-api-key": KEYS["anthropic"], "x-goog-api-key": KEYS["gemini"], "anthropic-version": "1"}
    status, answer = Vendors()._handle(path, headers, dialect.encode(request))
    assert (status, dialect.has_schema(request)) == (200, True), answer
    assert dialect.is_answer(json.loads(answer))


@pytest.mark.parametrize(
    ("url", "model", "other"),
    [
        (
            "/v1beta/models/a:streamGenerateContent?alt=sse&key=k",
            "a",
            "/v1beta/models/b:generateContent?key=k",
        ),
        (
            "/v1/projects/p/publishers/google/models/a:generateContent",
            "a",
            "/v1/projects/p/publishers/google/models/b:generateContent",
        ),
        (
            "/openai/deployments/a/chat/completions?api-version=1",
            "a",
            "/openai/deployments/b/chat/completions?api-version=1",
        ),
    ],
)
def test_a_model_in_the_url_is_read_and_replaced(url, model, other):
    dialect = dialect_at(url.partition("?")[0])
    request = dialect.decode(url, {})
    assert request["model"] == model
    assert dialect.url(url, dialect.unstreamed(request) | {"model": "b"}) == other


def test_gemini_streams_an_array_unless_it_is_asked_for_events():
    request = GEMINI.decode("/v1/models/m:streamGenerateContent", {})
    response = GEMINI.saying({}, Step(text="Hi"))
    assert json.loads(GEMINI.reply(request, response)[0]) == [response]


def test_gemini_s_calls_are_known_without_ids_and_apart_from_history():
    def turn(*orders):
        asked = [{"functionCall": {"name": "find", "args": {"order_id": order}}} for order in orders]
        answered = [{"functionResponse": {"name": "find", "response": {}}} for _ in orders]
        return [{"role": "model", "parts": asked}, {"role": "user", "parts": answered}]

    items = GEMINI.identified(GEMINI.items({"contents": turn("A-1") + turn("A-2", "A-1")}), calls())
    assert [GEMINI.call_ids(item) for item in items] == [set(), set(), {"c1", "c2"}, {"c2"}, {"c1"}]


def test_a_legacy_function_call_is_never_kept():
    message = {"role": "assistant", "function_call": {"name": "cancel", "arguments": "{}"}}
    assert not read_response(CHAT.keeping({"choices": [{"message": message}]}, [])).calls


def test_a_tool_is_no_hand_off_by_its_name_alone():
    tool = Tool(name="transfer_to_agent", parameters={"properties": {"agent_name": {"type": "string"}}})
    assert not is_handoff(tool.but(description="Put the caller through to a person."))
    assert is_handoff(tool.but(description="Transfer the query to another agent."))
