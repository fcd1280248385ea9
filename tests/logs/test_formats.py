"""Every format tells the same story, and the rules that logs share with live runs."""

import json
import time
from pathlib import Path

import pytest

from evalkit.logs import read_log, read_rows
from evalkit.records import UNOBSERVED_CALLS, BadInputError, Case
from tests.support.logs import (
    ARGUMENTS,
    ASKED,
    FOUND,
    LOOKUP,
    ORDER,
    REPLY,
    SCHEMA,
    TOOLS,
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
    write_log,
)

RUN = [  # kind, name, input, output
    ("agent", "shop", ASKED, REPLY),
    ("llm", "chat", [user()], calls()),
    ("tool", "get_order", ORDER, FOUND),
    ("llm", "chat", lookup()[:3], says()),
]
REQUESTS = [(given, output) for kind, _, given, output in RUN if kind == "llm"]


def traced(write):
    return [write(f"s{n}", "s0" if n else None, 1.8e9 + n, *step) for n, step in enumerate(RUN)]


def langfuse(key, parent, start, kind, name, given, output):
    if kind == "llm":
        given = [*given, *({"role": "tool", "content": tool} for tool in TOOLS)]
    ids = {"id": key, "traceId": "t", "parentObservationId": parent}
    kind = "GENERATION" if kind == "llm" else kind.upper()
    return ids | {"type": kind, "name": name, "startTime": start, "input": given, "output": output}


def langsmith(key, parent, start, kind, name, given, output):
    run = {"id": key, "trace_id": "t", "parent_run_id": parent, "run_type": kind, "name": name}
    if kind != "llm":
        return run | {"start_time": start, "inputs": {"input": given}, "outputs": {"output": output}}
    return run | {
        "start_time": start,
        "inputs": {"messages": [given]},
        "outputs": {"generations": [[{"message": output}]]},
        "extra": {"invocation_params": {"tools": TOOLS}},
    }


def braintrust(key, parent, start, kind, name, given, output):
    return {
        **{"span_id": key, "root_span_id": "s0", "span_parents": parent and [parent]},
        **{"span_attributes": {"name": name, "type": kind}, "metrics": {"start": start}},
        **{"input": given, "output": [{"index": 0, "message": output}] if kind == "llm" else output},
        "metadata": {"tools": TOOLS},
    }


def mlflow(key, parent, start, kind, name, given, output):
    values = {"spanType": kind.upper(), "spanInputs": given, "spanOutputs": output, "chat.tools": TOOLS}
    attributes = {f"mlflow.{key}": json.dumps(value) for key, value in values.items()}
    ids = {"trace_id": "t", "span_id": key, "parent_span_id": parent}
    return ids | {"name": name, "start_time_unix_nano": int(start * 1e9), "attributes": attributes}


def ai_sdk(key, parent, start, kind, name, given, output):
    if kind == "agent":
        values = {"operationId": "ai.generateText", "response.text": output}
    elif kind == "tool":
        values = {"operationId": "ai.toolCall", "toolCall.name": name, "toolCall.args": ARGUMENTS}
    else:
        made = [{"toolCallId": "c1", "toolName": "get_order", "input": ARGUMENTS}]
        values = {"operationId": "ai.generateText.doGenerate", "prompt.messages": json.dumps(given)}
        values["prompt.tools"] = [json.dumps(tool["function"]) for tool in TOOLS]
        values |= {"response.text": REPLY} if output["content"] else {"response.toolCalls": json.dumps(made)}
    return {
        **{"name": name, "spanContext": {"traceId": "t", "spanId": key}, "startTime": [start, 0]},
        "parentSpanContext": parent and {"spanId": parent},
        "attributes": {f"ai.{key}": value for key, value in values.items()},
    }


def claude(role, content, **more):
    return {"type": role, "sessionId": "s", "message": {"role": role, "content": content}, **more}


def tool_use(name="get_order"):
    return [{"type": "tool_use", "id": "c", "name": name, "input": ORDER}]


def tool_result(content=FOUND):
    return [{"type": "tool_result", "tool_use_id": "c", "content": content, "is_error": False}]


def codex(kind, **payload):
    return {
        "timestamp": "2027-01-02T09:00:00Z",
        "type": "response_item",
        "payload": {"type": kind, **payload},
    }


def adk(author, part, **more):
    return {"invocationId": "i", "author": author, "content": {"parts": [part]}, **more}


def sharegpt(*pairs):
    return [{"from": speaker, "value": value} for speaker, value in pairs]


WRITTEN_CALL = json.dumps({"name": "get_order", "arguments": ORDER})
ATIF_STEP = {
    "source": "agent",
    "message": "",
    "tool_calls": [{"tool_call_id": "c", "function_name": "get_order", "arguments": ORDER}],
    "observation": {"results": [{"source_call_id": "c", "content": FOUND}]},
}
ADK_EVENTS = [
    adk("user", {"text": ASKED}),
    adk("shop", {"functionCall": {"name": "get_order", "args": ORDER}}),
    adk("shop", {"functionResponse": {"name": "get_order", "response": json.loads(FOUND)}}),
    adk("shop", {"text": "Order"}, partial=True),
    adk("shop", {"text": REPLY}),
]
WITH_TOOLS = {
    "Langfuse observations": traced(langfuse),
    "Langfuse download": [{"trace": {"id": "t"}, "observations": traced(langfuse)}],
    "LangSmith": traced(langsmith),
    "LangSmith, nested": [traced(langsmith)[0] | {"child_runs": traced(langsmith)[1:]}],
    "Braintrust": [{"events": traced(braintrust)}],
    "MLflow": [{"info": {}, "data": {"spans": traced(mlflow)}}],
    "AI SDK spans": traced(ai_sdk),
    "LiteLLM": [
        {"call_type": "acompletion", "startTime": 0, "messages": sent, "model_parameters": {"tools": TOOLS}}
        | {"response": {"choices": [{"message": answer}]}}
        for sent, answer in REQUESTS
    ]
    + [{"call_type": "aembedding", "startTime": 0, "messages": ["kite"]}],
    "Bedrock": [
        {
            "schemaType": "ModelInvocationLog",
            "modelId": "m",
            "input": {
                "inputBodyJson": {
                    "messages": lookup()[:3],
                    "toolConfig": {
                        "tools": [{"toolSpec": {"name": "get_order", "inputSchema": {"json": SCHEMA}}}]
                    },
                }
            },
            "output": {"outputBodyJson": {"output": {"message": says([{"text": REPLY}])}}},
        }
    ],
    "ATIF": [
        {
            "schema_version": "ATIF-v1.6",
            "agent": {"tool_definitions": TOOLS},
            "steps": [{"source": "user", "message": ASKED}, ATIF_STEP, {"source": "agent", "message": REPLY}],
        }
    ],
    "ShareGPT": [
        {
            "system": "Be brief.",
            "tools": json.dumps([TOOLS[0]["function"]]),
            "conversations": sharegpt(
                ("human", ASKED), ("function_call", WRITTEN_CALL), ("observation", FOUND), ("gpt", REPLY)
            ),
        }
    ],
    "Hermes": [
        {
            "conversations": sharegpt(
                ("system", f"Tools are in <tools></tools> tags.\n<tools>\n{TOOLS}\n</tools>"),
                ("human", ASKED),
                ("gpt", f"<tool_call>\n{WRITTEN_CALL}\n</tool_call>"),
                ("tool", f'<tool_response>{{"name": "get_order", "content": {FOUND}}}</tool_response>'),
                ("gpt", REPLY),
            )
        }
    ],
    "a reply beside the messages": [{"messages": lookup()[:3], "response": REPLY, "tools": TOOLS}],
    "input and output": [{"input": sent, "output": answer, "tools": TOOLS} for sent, answer in REQUESTS],
}
WITHOUT_TOOLS = {
    "Claude Code": [
        {"type": "summary", "summary": "Orders", "leafUuid": "u"},
        claude("user", "Caveat", isMeta=True),
        claude("user", ASKED, uuid="u"),
        claude("user", ASKED, uuid="u"),
        claude("assistant", [{"type": "thinking", "thinking": "Hm"}]),
        claude("assistant", tool_use()),
        claude("user", tool_result()),
        claude("assistant", REPLY),
        claude("user", "<local-command-stdout>Bye</local-command-stdout>"),
    ],
    "Codex": [
        {"type": "session_meta", "payload": {"id": "s"}},
        codex("message", **user([{"type": "input_text", "text": "<environment_context>/home"}])),
        codex("message", **user()),
        {"type": "event_msg", "payload": {"type": "user_message", "message": ASKED}},
        codex("function_call", call_id="c", name="get_order", arguments=ARGUMENTS),
        codex("function_call_output", call_id="c", output=FOUND),
        codex("message", **says()),
    ],
    "ADK session": [{"id": "s", "events": ADK_EVENTS}],
    "ADK events": ADK_EVENTS,
    "a LangSmith root alone": [traced(langsmith)[0] | {"outputs": {"messages": lookup()}}],
}
LOGS = WITH_TOOLS | WITHOUT_TOOLS


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize("name", LOGS)
def test_every_format_tells_the_same_story(tmp_path, name, as_array):
    rows = [json.dumps(LOGS[name], indent=1)] if as_array else LOGS[name]
    ((turn, _),) = read_log(write_log(tmp_path / "log", *rows), on_unread=pytest.fail)
    assert (story(turn), len(turn.steps), turn.unobserved) == (LOOKUP, 2, [])
    if name in WITH_TOOLS:
        assert turn.setup.tools_by_name["get_order"].parameters == SCHEMA
    else:
        assert turn.setup.tools is None


@pytest.mark.parametrize(
    ("record", "named"),
    [
        ({"mapping": {}, "current_node": "n"}, "ChatGPT"),
        ({"type": "thread.started", "thread_id": "t"}, "codex exec"),
        ({"object": "thread.message", **says()}, "Assistants"),
        (
            {
                "messages": [{"source": "user", "models_usage": None, "type": "TextMessage"}],
                "stop_reason": None,
            },
            "AutoGen",
        ),
        ({"projectHash": "h", "sessionId": "s", "messages": [{"type": "user"}]}, "Gemini CLI"),
        ({"timestamp": "2027-01-02", "observations": ["id"]}, "Langfuse trace without its observations"),
        ({"call_type": "completion", "startTime": 0, "messages": [user("redacted-by-litellm")]}, "LiteLLM"),
    ],
)
def test_a_known_format_that_is_not_read_is_refused_by_name(record, named):
    with pytest.raises(BadInputError, match=named):
        turns_of(record)


def test_a_claude_code_command_that_only_prints_an_error_has_not_failed():
    (turn,) = turns_of(
        claude("user", ASKED), claude("assistant", tool_use()), claude("user", tool_result("Error: x"))
    )
    assert not turn.calls[0].failed


def test_a_claude_code_api_error_is_not_the_agents_reply():
    (turn,) = turns_of(claude("user", ASKED), claude("assistant", "API Error: 529", isApiErrorMessage=True))
    assert (turn.reply, turn.ending) == (None, "error")


def test_a_claude_code_subagent_in_a_file_of_its_own(tmp_path):
    main = [claude("user", ASKED), claude("assistant", tool_use("Task")), claude("user", tool_result())]
    inner = [line | {"isSidechain": True, "agentId": "a"} for line in WITHOUT_TOOLS["Claude Code"][4:8]]
    paths = [write_log(tmp_path / "a", *inner), write_log(tmp_path / "s", *main)]
    ((turn, _),) = read_log(paths, cases={"s": Case()})
    assert [call.name for call in turn.calls] == ["Task", "get_order"]
    assert len(list(read_log(paths))) == 2
    ((alone, _),) = read_log(paths[1])
    assert alone.unobserved == [UNOBSERVED_CALLS]


def test_labels_cover_a_traced_subagents_calls():
    inner = [
        span("helper", "OrderTool", 3.1, 3.9, {"openinference.span.kind": "AGENT"}),
        span("thinks", "helper", 3.2, 3.3, llm_attributes([user("Do it")], [calls(("c2", "cancel_order"))])),
    ]
    ((turn, _),) = read_rows([*lookup_trace(), *inner], "log", cases={"ab" * 16: Case()})
    assert ([call.name for call in turn.calls], turn.reply) == (["get_order", "cancel_order"], REPLY)


def test_an_output_tool_carries_the_reply_unless_a_label_names_it():
    messages = [*lookup()[:3], calls(("f", "final_result")), result("Final result processed.", "f")]
    assert story(turns_of(messages)[0]) == (*LOOKUP[:2], ARGUMENTS)
    (named,) = turns_of({"messages": messages, "case": {"must_not_call": ["final_result"]}})
    assert [call.name for call in named.calls] == ["get_order", "final_result"]


@pytest.mark.parametrize(("answer", "kept"), [('{"assistant": "Billing"}', 0), ("Moved $20.", 1)])
def test_a_handoff_is_no_call_but_a_transfer_of_money_is(answer, kept):
    (turn,) = turns_of([user(), calls(("c1", "transfer_to_billing"), arguments="{}"), result(answer), says()])
    assert len(turn.calls) == kept


def one_conversation(n):
    return [[message for _ in range(n) for message in lookup()]]


def parallel_calls(n):
    made = calls(*((f"c{i}", "get_order") for i in range(n)))
    return [[user(), made, *(result(key=f"c{i}") for i in reversed(range(n)))]]


def chained_bodies(n):
    return [
        {
            "request": {"input": [result()] if i else ASKED, "previous_response_id": i and f"r{i - 1}"},
            "response": {"id": f"r{i}", "output": [calls()]},
        }
        for i in range(n)
    ]


def tool_spans(n):
    return [span(f"s{i}", "root", i, i + 0.5, tool_attributes()) for i in range(n)]


def session(n):
    return WITHOUT_TOOLS["Codex"][2:] * n


@pytest.mark.parametrize("write", [one_conversation, parallel_calls, chained_bodies, tool_spans, session])
def test_reading_is_linear(write):
    def seconds(n):
        rows = write(n)
        start = time.process_time()
        assert sum(len(turn.calls) for turn in turns_of(*rows)) == n
        return time.process_time() - start

    # Twenty times the input would cost 400 times as much if it were quadratic.
    assert min(seconds(3000), seconds(3000)) < 100 * seconds(150)


EXPORTS = Path(__file__).parents[3] / "shared" / "data" / "exports"
EXPECTED = {  # the calls of each turn, model-labelled from reading the files
    "adk-session": ["", "update_fc"],
    "aisdk-v6-spans": ["", "", "", ""],
    "atif-openhands": ["str_replace_editor finish"],
    "bedrock-converse-request": ["get_weather"],
    "braintrust-aisdk-spans": ["get_store_price get_store_price apply_discount"],
    "claude-code-session": ["Write Bash", ""],
    "gemini-request": ["get_weather"],
    "langfuse-openai-agents": ["get_weather"],
    "langfuse-vercel-aisdk": ["getWeather"],
}


@pytest.mark.skipif(not EXPORTS.is_dir(), reason="the public exports are not in ../shared/data")
@pytest.mark.parametrize("name", EXPECTED)
def test_other_projects_own_exports(name):
    turns = [turn for turn, _ in read_log(EXPORTS.glob(f"{name}.json*"))]
    assert [" ".join(call.name for call in turn.calls) for turn in turns] == EXPECTED[name]
    assert all(turn.user and not turn.unobserved for turn in turns)


@pytest.mark.parametrize(
    "own",
    [
        {"type": "chat", "session_id": "s", "uuid": "u"},
        {"type": "llm", "sessionId": "s"},
        {"trace_id": "t", "span_id": "s"},
    ],
)
def test_a_records_own_keys_do_not_make_it_another_formats(own):
    body = {"request": {"messages": lookup()[:3]}, "response": says(), "role": "admin"}
    for record in ({"messages": lookup()}, {"input": lookup()}, body):
        assert [story(turn) for turn in turns_of(record | own)] == [LOOKUP]
    assert [story(turn) for turn in turns_of(*(row | {"sessionId": "s"} for row in traced(langfuse)))] == [
        LOOKUP
    ]


@pytest.mark.parametrize("tools", [["get_order"], {"get_order": {"inputSchema": {"_def": {}}}}])
def test_tools_known_only_by_name_take_any_arguments(tools):
    (tool,) = turns_of({"messages": json.dumps(lookup()), "tools": tools})[0].setup.tools
    assert (tool.name, tool.parameters["additionalProperties"]) == ("get_order", True)
