"""What a span recorded of a request to a model or of a tool's run, under each attribute convention."""

from dataclasses import dataclass
from typing import Any

from evalkit.logs.spans.span import Span, indexed, is_control_flow
from evalkit.records import Call, Json, Result, Usage
from evalkit.wire import langchain
from evalkit.wire.bodies import MESSAGE_KEYS, join_stream, request_messages, request_tools, response_messages
from evalkit.wire.content import ROLES, Message, Unknown, dumped, first, make_call, parsed
from evalkit.wire.messages import is_message
from evalkit.wire.results import read_result

INPUT = ("input.value", "mlflow.spanInputs", "langfuse.observation.input", "traceloop.entity.input")
OUTPUT = ("output.value", "mlflow.spanOutputs", "langfuse.observation.output", "traceloop.entity.output")
REPLY = (*OUTPUT, "final_result", "ai.response.text")
SESSION = ("session.id", "gen_ai.conversation.id")

_TOOL_NAME = ("tool.name", "gen_ai.tool.name", "ai.toolCall.name", "traceloop.entity.name")
_CALL_ID = ("gen_ai.tool.call.id", "tool_call.id", "ai.toolCall.id", "tool.id")
_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "tool_call.function.arguments", "tool_arguments"),
    *("gcp.vertex.agent.tool_call_args", "ai.toolCall.args", "ai.toolCall.input", *INPUT),
)
_RESULT = (
    *("gen_ai.tool.call.result", "tool_response", "gcp.vertex.agent.tool_response"),
    *("ai.toolCall.result", "ai.toolCall.output", *OUTPUT),
)

_Found = tuple[Any, Any, Any]
"""The messages sent, the messages answered, and the tool definitions."""
_NOTHING = None, None, None


@dataclass(eq=False)
class Request:
    span: Span
    sent: list[Json | Message]
    answer: list[Json | Message]
    tools: list[Json] | None


def read_request(span: Span) -> Request | None:
    """None when the span holds no messages."""
    if span.kind in ("tool", "aside"):
        return None
    request = Request(span, [], [], None)
    for convention in (_openinference, _genai, _numbered, _events, _google, _ai_sdk, _bodies):
        sent, answer, tools = convention(span)
        request.sent = request.sent or _with_known_roles(sent, "system")
        request.answer = request.answer or _with_known_roles(answer, "assistant")
        request.tools = request.tools or _definitions(tools)
        if request.sent and request.answer and request.tools:
            break
    if not request.sent and not request.answer:
        return None
    if system := parsed(span.get("gen_ai.system_instructions")):
        request.sent.insert(0, {"role": "system", "content": system})
    return request


def read_whole_run(span: Span) -> Request | None:
    """The conversation that a framework's outermost span returned, for a trace without its requests."""
    output = parsed(span.get(*OUTPUT))
    messages = parsed(span.get("pydantic_ai.all_messages"))
    if isinstance(output, dict):
        messages = messages or output.get("messages")
    if isinstance(messages, list) and messages and all(map(is_message, messages)):
        return Request(span, list(messages), [], None)
    if isinstance(output, dict) and "steps" in output and (answer := response_messages(output)):
        return Request(span, list(_sent(span)[0] or ()), list(answer), None)
    return None


def read_usage(span: Span) -> Usage:
    def count(openinference: str, *genai: str) -> int:
        counted = span.get(f"llm.token_count.{openinference}", *(f"gen_ai.usage.{name}" for name in genai))
        return int(counted or (span.get("mlflow.chat.tokenUsage") or {}).get(genai[0]) or 0)

    cached = count("prompt_details.cache_read", "cache_read.input_tokens", "cache_read_input_tokens")
    return Usage(
        model=str(span.get("llm.model_name", "gen_ai.response.model", "gen_ai.request.model") or ""),
        started=span.start,
        seconds=max(span.end - span.start, 0),
        requests=1,
        prompt_tokens=count("prompt", "input_tokens", "prompt_tokens"),
        cached_tokens=cached,
        completion_tokens=count("completion", "output_tokens", "completion_tokens"),
    )


def _with_known_roles(messages: Any, default: str) -> list[Json | Message]:
    """Frameworks make roles up, such as `tool-response` for what an agent's code printed."""
    found: list[Json | Message] = []
    if not isinstance(messages, list):
        return found
    for item in messages:
        if isinstance(item, Message):
            found.append(item)
        elif isinstance(item, dict):
            role = str(item.get("role") or "").lower()
            if role in ROLES or (not role and ("type" in item or is_message(item))):
                found.append(item)
            elif role and "call" not in role:  # smolagents' `tool-call` only repeats the model's code
                found.append({**item, "role": default})
    return found


def _definitions(tools: Any) -> list[Json] | None:
    """None unless the whole list can be read, since a part of it would make the other tools unknown."""
    tools = parsed(tools)
    if not isinstance(tools, list):
        return None
    definitions = [parsed(tool) for tool in tools]
    return definitions if definitions and all(isinstance(tool, dict) for tool in definitions) else None


def _openinference(span: Span) -> _Found:
    tools = [item.get("tool.json_schema") for item in indexed(span.attributes, "llm.tools")]
    settings = None if tools else parsed(span.get("llm.invocation_parameters"))
    if isinstance(settings, dict):
        tools = request_tools(settings)
    sent = [_openinference_message(item, None) for item in indexed(span.attributes, "llm.input_messages")]
    outputs = indexed(span.attributes, "llm.output_messages")
    answer = [_openinference_message(item, "assistant") for item in outputs]
    if not any(item["content"] is not None or item["tool_calls"] for item in answer):
        answer = []  # its words were hidden, or are in `output.value` alone
    for message in (*sent, *answer):
        if span.kind == "model" and message["tool_calls"]:
            # Each item of a Responses answer has a message of its own, and together they are one step.
            message["type"] = "message"
    return sent, answer, tools


def _openinference_message(item: Json, role: str | None) -> Json:
    parts = [
        {"type": part.get("message_content.type", "text"), "text": part.get("message_content.text")}
        for part in indexed(item, "message.contents")
        if part.get("message_content.type") != "tool_use"  # repeated among the calls
    ]
    parts += [{"type": "text", "text": part.get("")} for part in indexed(item, "message.content")]
    calls = [
        _call(call, "tool_call.id", "tool_call.function.") for call in indexed(item, "message.tool_calls")
    ]
    if "message.function_call_name" in item:
        arguments = item.get("message.function_call_arguments_json")
        calls.append({"name": item["message.function_call_name"], "arguments": arguments})
    answers = item.get("message.tool_call_id")  # Anthropic's results come under the role `user`
    return {
        "role": "tool" if answers and not calls else item.get("message.role", role),
        "content": item.get("message.content", parts or None),
        "name": item.get("message.name"),
        "tool_call_id": answers,
        "tool_calls": calls,
    }


def _genai(span: Span) -> _Found:
    sent, answer = parsed(span.get("gen_ai.input.messages")), parsed(span.get("gen_ai.output.messages"))
    return sent, answer, span.get("gen_ai.tool.definitions", "mlflow.chat.tools")


def _numbered(span: Span) -> _Found:
    """The earlier GenAI convention: `gen_ai.prompt.0.role` and so on."""

    def messages(prefix: str, role: str) -> list[Json]:
        return [
            {
                "role": item.get("role", role),
                "content": _parts(item.get("content")),
                "tool_call_id": item.get("tool_call_id"),
                "name": item.get("name"),
                "tool_calls": [_call(call, "id", "") for call in indexed(item, "tool_calls")],
            }
            for item in indexed(span.attributes, prefix)
        ]

    tools = indexed(span.attributes, "llm.request.functions")
    return messages("gen_ai.prompt", "user"), messages("gen_ai.completion", "assistant"), tools


def _events(span: Span) -> _Found:
    """The GenAI convention that gives each message a span event or a log record."""
    sent: list[Json] = []
    answer: list[Json] = []
    for name, details in span.events:
        if name == "gen_ai.choice":
            message = _event_message(details)
            if not answer and (message.get("content") is not None or message.get("tool_calls")):
                answer.append({**message, "role": "assistant"})
        elif name.startswith("gen_ai.") and name.endswith(".message"):
            message = _event_message(details)
            if message.get("content") is None and not message.get("tool_calls"):
                span.redacted = True  # content is captured only on request
            sent.append({**message, "role": name.split(".")[1]})
    return sent, answer, None


def _event_message(details: Json) -> Json:
    body = details.get("body") or {}
    message = parsed(body.get("message") or body or details.get("message"))
    if isinstance(message, dict):
        if isinstance(message.get("content"), dict) and "parts" in message["content"]:  # ADK
            return {"content": message["content"]["parts"]}
        # A call's arguments count as content, and may be left out.
        return {**message, "tool_calls": [_typed(call) for call in message.get("tool_calls") or ()]}
    prefix = "message." if any(key.startswith("message.") for key in details) else ""
    calls = [_call(call, "id", "function.") for call in indexed(details, f"{prefix}tool_calls")]
    return {
        "content": _parts(details.get(f"{prefix}content", details.get("message"))),
        "tool_calls": calls or parsed(details.get(f"{prefix}tool_calls")),
        "tool_call_id": details.get("id"),
    }


def _typed(call: Json) -> Json:
    return {**call, "type": "tool_call"} if call.get("type") != "custom" else call


def _google(span: Span) -> _Found:
    """ADK records Gemini bodies beside its GenAI attributes."""
    request = parsed(span.get("gcp.vertex.agent.llm_request"))
    if not isinstance(request, dict) or not request.get("contents"):
        return _NOTHING
    answer = response_messages(parsed(span.get("gcp.vertex.agent.llm_response")))
    return request_messages(request), answer, request_tools(request)


def _ai_sdk(span: Span) -> _Found:
    if span.kind != "model":
        return _NOTHING
    text = span.get("ai.response.text", "ai.response.object", "ai.result.text")
    calls = parsed(span.get("ai.response.toolCalls", "ai.result.toolCalls"))
    answer = (
        [{"role": "assistant", "content": text, "toolCalls": calls}] if text is not None or calls else None
    )
    return parsed(span.get("ai.prompt.messages")), answer, span.get("ai.prompt.tools")


def _bodies(span: Span) -> _Found:
    """A model span whose input and output are in a dialect of their own."""
    if span.kind != "model":
        return _NOTHING
    sent, tools = _sent(span)
    recorded = span.get(*OUTPUT)
    output = parsed(recorded)
    answer: Any = response_messages(output)
    if answer is None and isinstance(output, list):
        answer = response_messages(join_stream(output))
    if answer is None and sent and recorded and span.error is None:
        # An object may be structured output, or an envelope round calls.
        said = (
            Unknown("the output of a model's span") if isinstance(output, dict | list) else dumped(recorded)
        )
        answer = [Message("assistant", [said])]
    if isinstance(output, dict) and output.get("object") == "response":  # it repeats what it was given
        tools = tools or output.get("tools")
        if sent and isinstance(output.get("instructions"), str):
            sent = [{"role": "system", "content": output["instructions"]}, *sent]
    return sent, answer, tools


def _sent(span: Span) -> tuple[list[Json] | None, Any]:
    """The messages and tools in a span's input."""
    request = parsed(span.get(*INPUT))
    if isinstance(request, list):
        request = {"messages": request}
    if not isinstance(request, dict):
        return None, None
    given = first(request, *MESSAGE_KEYS)
    if isinstance(given, str):
        readable = "messages" not in request
    else:
        readable = isinstance(given, list) and all(isinstance(item, dict | list) for item in given)
    return request_messages(request) if readable else None, request_tools(request)


def _call(item: Json, id_key: str, prefix: str) -> Json:
    name, arguments = (item.get(prefix + key, item.get(f"function.{key}")) for key in ("name", "arguments"))
    return {"id": item.get(id_key), "type": "tool_call", "name": name, "arguments": arguments}


def _parts(content: Any) -> Any:
    """Content parts that were recorded as JSON text; other text stays text."""
    parts = parsed(content)
    keys = {"type", "text", "toolUse", "toolResult"}
    if isinstance(parts, list) and parts and all(isinstance(it, dict) and it.keys() & keys for it in parts):
        return parts
    return content


def tool_name(span: Span) -> str:
    """The name that the span's attributes give; its own name may be a class's or a wrapper's."""
    if span.get("mlflow.spanType", "langfuse.observation.type") in ("TOOL", "tool"):
        return str(span.get(*_TOOL_NAME) or span.name)
    return str(span.get(*_TOOL_NAME) or "")


def read_tool_span(span: Span) -> Call:
    events = dict(span.events)
    name, arguments = tool_name(span), span.get(*_ARGUMENTS)
    if arguments is None:
        arguments = events.get("gen_ai.tool.message", {}).get("content")
    if not name:
        name, arguments = _dispatched(arguments) or (span.name.removeprefix("execute_tool "), arguments)
    arguments = _named_arguments(arguments, span)
    call = make_call(span.get(*_CALL_ID), name, arguments, recorded=arguments is not None)
    call.result = _result(span, events)
    return call


def _dispatched(given: Any) -> tuple[str, Any] | None:
    """The tool and arguments that a dispatching function was given, perhaps as its one argument."""
    data = parsed(given)
    if isinstance(data, dict) and len(data) == 1:
        (data,) = data.values()
    if not isinstance(data, dict):
        return None
    name, arguments = first(data, "tool_name", "toolName", "name"), first(data, "args", "arguments")
    return (name, arguments) if isinstance(name, str) and arguments is not None else None


def _named_arguments(arguments: Any, span: Span) -> Any:
    """None when the span holds something other than what the model wrote, such as one bare value."""
    data = parsed(arguments)
    if not isinstance(data, dict):
        return arguments if isinstance(data, list) else None
    if not isinstance(data.get("kwargs"), dict) or not isinstance(data.get("args"), list):
        return arguments
    schema = parsed(span.get("tool.parameters"))  # a Python call, recorded as `args` and `kwargs`
    names = list(schema.get("properties", schema)) if isinstance(schema, dict) else []
    if len(names) < len(data["args"]):
        return None
    return dict(zip(names, data["args"], strict=False)) | data["kwargs"]


def _result(span: Span, events: dict[str, Json]) -> Result | None:
    output, error = span.get(*_RESULT), span.error
    if output is None:
        output = parsed(events.get("gen_ai.choice", {}).get("message"))
    exception = events.get("exception")
    # Some instrumentations record a tool's exception and still set the status to OK.
    if output is None and exception and not is_control_flow(str(exception.get("exception.type"))):
        error = error or str(first(exception, "exception.message", "exception.type") or "")
    if output is None and error is None:
        return None
    failed = error is not None
    message = langchain.as_chat(parsed(output))
    if message and message["role"] == "tool":
        output, failed = message["content"], failed or message.get("status") == "error"
    result = read_result(error if error is not None and not output else output, failed or None)
    result.started, result.seconds = span.start, max(span.end - span.start, 0)
    return result
