import json

import pytest

from evalkit.logs import read_log
from evalkit.logs.spans import span as span_module
from evalkit.records import UNOBSERVED_CALLS
from tests.support.logs import (
    ARGUMENTS,
    ASKED,
    FOUND,
    LOOKUP,
    REPLY,
    calls,
    llm_attributes,
    lookup,
    lookup_trace,
    result,
    says,
    span,
    story,
    tool_attributes,
    turns_of,
    user,
)

AGENT = {"openinference.span.kind": "AGENT"}
ORDER = json.loads(ARGUMENTS)


def parts(role, **part):
    return {"role": role, "parts": [part]}


def test_openinference():
    (turn,) = turns_of(*reversed(lookup_trace()))
    assert story(turn) == LOOKUP
    assert turn.source.data() == {"trace_id": "ab" * 16, "span_id": "root"}
    assert list(turn.setup.tools_by_name) == ["get_order", "cancel_order"]
    assert (turn.seconds, turn.calls[0].result.seconds) == (9, 1)


GENAI = [
    parts("user", type="text", content=ASKED),
    parts("assistant", type="tool_call", id="c1", name="get_order", arguments=ORDER),
    parts("tool", type="tool_call_response", id="c1", response=FOUND),
    parts("assistant", type="text", content=REPLY),
]
NUMBERED = [
    {"role": "user", "content": ASKED},
    {
        "role": "assistant",
        "tool_calls.0.id": "c1",
        "tool_calls.0.name": "get_order",
        "tool_calls.0.arguments": ARGUMENTS,
    },
    result(),
    says(),
]


def genai(n):
    return {
        "attributes": {"gen_ai.input.messages": json.dumps(GENAI[:n]), "gen_ai.output.messages": [GENAI[n]]}
    }


def numbered(n):
    return {"attributes": {"gen_ai": {"prompt": NUMBERED[:n], "completion": [NUMBERED[n]]}}}


def events(n):
    sent = [{"name": f"gen_ai.{m['role']}.message", "attributes": m | {"id": "c1"}} for m in lookup()[:n]]
    return {"events": [*sent, {"name": "gen_ai.choice", "attributes": {"message": json.dumps(lookup()[n])}}]}


def bodies(n):
    values = {
        "input.value": {"messages": lookup()[:n]},
        "output.value": {"choices": [{"message": lookup()[n]}]},
    }
    return {"span_kind": "LLM", "attributes": {key: json.dumps(value) for key, value in values.items()}}


@pytest.mark.parametrize("convention", [genai, numbered, events, bodies])
def test_other_conventions(convention):
    (turn,) = turns_of(*(span(f"s{n}", "absent", n, n + 1, {}) | convention(n) for n in (1, 3)))
    assert story(turn) == LOOKUP


def test_wrappers_and_second_records_add_no_calls():
    root, first, tool, second = lookup_trace()
    extra = [
        span("running tools", "root", 2.5, 4.5, {"openinference.span.kind": "TOOL"}),
        span("client", "OrderTool", 3.1, 3.9, tool_attributes()),
        span("sdk", "first", 1.1, 1.9, llm_attributes([user()], [calls()], tools=[])),
        span("title", "root", 7, 8, llm_attributes([user("Name this chat")], [says("Order")], tools=[])),
    ]
    (turn,) = turns_of(root, first, tool | {"parent_id": "running tools"}, second, *extra, first)
    assert (story(turn), len(turn.steps)) == (LOOKUP, 2)


def test_a_tool_span_supplies_what_the_messages_lack():
    root, first, tool, second = lookup_trace()
    assert turns_of(root, first, tool)[0].calls[0].result.text == FOUND
    assert (
        turns_of(root, first, tool | {"attributes": tool_attributes(output=None)})[0].calls[0].result is None
    )
    assert turns_of(root, first, tool | {"status_code": "ERROR"}, second)[0].calls[0].failed
    told = root | {"attributes": AGENT | {"input.value": ASKED, "output.value": REPLY}}
    assert story(turns_of(told, tool)[0]) == LOOKUP


def test_content_that_was_left_out_is_unobserved():
    (turn,) = turns_of(
        span("t", None, 0, 1, {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "x"})
    )
    assert (turn.calls[0].arguments_recorded, turn.calls[0].result, turn.reply) == (False, None, None)
    hidden = llm_attributes([user()], [says("__REDACTED__")])
    assert turns_of(span("m", None, 0, 1, hidden))[0].reply is None
    assert turns_of(span("GET /health", None, 0, 1, {"http.method": "GET"})) == []


@pytest.mark.parametrize("parent", ["OrderTool", "root"])
def test_a_sub_agent_has_a_turn_of_its_own(parent):
    inner = [
        span("helper", parent, 3.1, 3.9, AGENT),
        span("thinks", "helper", 3.2, 3.3, llm_attributes([user("Find it")], [says("Found")])),
    ]
    main, helper = turns_of(*lookup_trace(), *inner)
    assert story(main) == LOOKUP
    assert (helper.user, helper.index, helper.source.span_id) == ("Find it", 1, "helper")


def test_history_in_a_request_is_not_scored_again():
    (turn,) = turns_of(span("m", None, 0, 1, llm_attributes([*lookup(), user("Thanks")], [says("Welcome")])))
    assert (turn.user, story(turn.history[0])) == ("Thanks", LOOKUP)


def test_whose_failure_ended_the_turn():
    root, first, tool, _ = lookup_trace()
    failed = {"status_code": "ERROR", "status_message": "boom"}
    refused = span("second", "root", 5, 6, llm_attributes(lookup()[:3], []), **failed)
    assert turns_of(root | failed, first, tool, refused)[0].ending == "error"
    crashed = turns_of(root | failed, first, tool)[0]
    assert (crashed.ending, crashed.cause) == ("crashed", "boom")


def test_traces_are_released_while_the_file_is_read(monkeypatch):
    monkeypatch.setattr(span_module, "MAX_HELD", 6)
    spans = [item for n in range(5) for item in lookup_trace(trace=f"t{n}")]
    assert [story(turn) for turn in turns_of(*spans)] == [LOOKUP] * 5


def test_the_sdks_own_spans_as_otlp_and_console_json(tmp_path):
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk.trace import TracerProvider

    tracer = TracerProvider().get_tracer("test")
    with tracer.start_as_current_span("root") as root:
        children = []
        for item in lookup_trace()[1:]:
            children.append(tracer.start_span(item["name"], attributes=item["attributes"]))
            children[-1].end()
    spans = [*children, root]
    for text in (MessageToJson(encode_spans(spans)), "\n".join(item.to_json() for item in spans)):
        (tmp_path / "spans.json").write_text(text)
        ((turn, _),) = read_log(tmp_path / "spans.json")
        assert (story(turn), turn.source.span_id) == (LOOKUP, f"{root.context.span_id:016x}")


def test_requests_traced_with_no_span_around_them_are_one_turn():
    first = span("a", None, 1, 2, llm_attributes([user()], [calls()]), trace="t1")
    second = span("b", None, 5, 6, llm_attributes(lookup()[:3], [says()]), trace="t2")
    (turn,) = turns_of(second, first)
    assert (story(turn), turn.source.span_id, turn.seconds, len(turn.usages)) == (LOOKUP, "b", 5, 2)
    assert [turn.calls[0].result for turn in turns_of(first)] == [None]


def test_genai_parts_without_their_content():
    sent = [parts("user", type="text"), parts("assistant", type="tool_call", id="c", name="x")]
    sent += [parts("tool", type="tool_call_response", id="c")]
    attributes = {"gen_ai.input.messages": sent, "gen_ai.output.messages": [parts("assistant", type="text")]}
    (turn,) = turns_of(span("m", None, 0, 1, attributes))
    assert (turn.calls[0].arguments_recorded, turn.calls[0].result, turn.reply) == (False, None, None)


def test_a_call_recorded_under_another_id_than_its_result():
    root, first, _, second = lookup_trace()
    first["attributes"] = llm_attributes([user()], [calls(("item-id", "get_order"))])
    assert story(turns_of(root, first, second)[0]) == LOOKUP


def test_parallel_calls_in_output_messages_of_their_own_are_one_step():
    root, first, tool, _ = lookup_trace()
    first["attributes"] = llm_attributes([user()], [calls(), calls(("c2", "cancel_order"))])
    other = span("other", "root", 3, 4, tool_attributes("cancel_order"))
    (turn,) = turns_of(root, first, tool, other)
    assert [[call.name for call in step.calls] for step in turn.steps] == [["get_order", "cancel_order"]]


def test_a_span_that_dropped_attributes_has_no_whole_list_of_tools_or_calls():
    (turn,) = turns_of(span("m", None, 0, 1, llm_attributes([user()], [says()]), droppedAttributesCount=3))
    assert (turn.setup.tools, UNOBSERVED_CALLS in turn.unobserved) == (None, True)


def test_a_call_that_only_the_next_request_shows():
    root, first, _, second = lookup_trace()
    first["attributes"] = llm_attributes([user()], [says("Let me look.")])
    assert story(turns_of(root, first, second)[0]) == LOOKUP


@pytest.mark.parametrize(
    ("raised", "code", "failed"),
    [("KeyError", "OK", True), ("langgraph.errors.GraphInterrupt", "ERROR", False)],
)
def test_an_exception_fails_a_call_unless_it_is_a_pause(raised, code, failed):
    event = {"name": "exception", "attributes": {"exception.type": raised}}
    (turn,) = turns_of(span("t", None, 0, 1, tool_attributes(output=None), events=[event], status_code=code))
    assert turn.calls[0].failed is failed


def test_traces_of_tools_alone_take_their_history_from_their_session():
    attributes = tool_attributes() | {"session.id": "s"}
    first, second = turns_of(*(span("t", None, n, n + 1, attributes, trace=f"t{n}") for n in (0, 5)))
    assert (len(first.history), second.history[0].calls) == (0, first.calls)


def test_genai_log_records_as_the_sdk_exports_them(tmp_path):
    from google.protobuf.json_format import MessageToJson
    from opentelemetry.exporter.otlp.proto.common._log_encoder import encode_logs
    from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
    from opentelemetry.sdk._logs import LoggerProvider, export
    from opentelemetry.sdk.trace import TracerProvider

    exporter = export.InMemoryLogRecordExporter()
    provider = LoggerProvider()
    provider.add_log_record_processor(export.SimpleLogRecordProcessor(exporter))
    logger, tracer = provider.get_logger("test"), TracerProvider().get_tracer("test")
    spans = []
    for n in (1, 3):
        with tracer.start_as_current_span("chat", attributes={"gen_ai.operation.name": "chat"}) as chat:
            for message in lookup()[:n]:
                body = {key: value for key, value in message.items() if value}
                logger.emit(event_name=f"gen_ai.{message['role']}.message", body=body)
            answer = {key: value for key, value in lookup()[n].items() if value}
            logger.emit(event_name="gen_ai.choice", body={"index": 0, "message": answer})
        spans.append(chat)
    records = exporter.get_finished_logs()
    (tmp_path / "spans").write_text(MessageToJson(encode_spans(spans)))
    for text in (MessageToJson(encode_logs(records)), "\n".join(record.to_json() for record in records)):
        (tmp_path / "logs").write_text(text)
        for names in (["logs"], ["logs", "spans"], ["spans", "logs"]):
            assert [story(turn) for turn, _ in read_log(tmp_path / name for name in names)] == [LOOKUP]


def test_a_turn_names_the_session_of_its_trace():
    trace = lookup_trace()
    trace[1]["attributes"]["session.id"] = "chat-7"
    assert [turn.source.session for turn in turns_of(*trace)] == ["chat-7"]
