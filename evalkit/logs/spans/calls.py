"""What a tool span recorded, and which of the model's calls it belongs to."""

from typing import Any

from evalkit.logs.spans.span import Span
from evalkit.records import Call, Result
from evalkit.wire.content import dumped, parsed
from evalkit.wire.results import read_result

_ARGUMENTS = (
    *("gen_ai.tool.call.arguments", "tool_call.function.arguments", "tool_arguments"),
    *("gcp.vertex.agent.tool_call_args", "input.value", "traceloop.entity.input"),
)
_RESULT = (
    *("gen_ai.tool.call.result", "tool_response", "gcp.vertex.agent.tool_response"),
    *("output.value", "traceloop.entity.output"),
)


def tool_name(span: Span) -> str:
    """The name that the span's attributes give; its own name may be a class's or a wrapper's."""
    return str(span.get("tool.name", "gen_ai.tool.name", "traceloop.entity.name") or "")


def read_tool_span(span: Span) -> Call:
    events = dict(span.events)
    arguments = span.get(*_ARGUMENTS)
    if arguments is None:
        arguments = events.get("gen_ai.tool.message", {}).get("content")
    arguments = _named(arguments, span)
    return Call(
        id=str(span.get("gen_ai.tool.call.id", "tool_call.id", "tool.id") or ""),
        name=tool_name(span) or span.name.removeprefix("execute_tool "),
        raw_arguments="" if arguments is None else dumped(arguments),
        arguments_recorded=arguments is not None,
        result=_result(span, events.get("gen_ai.choice", {}).get("message")),
    )


def match(ran: Call, calls: list[Call]) -> Call | None:
    """The model's call that a tool span carried out: same id, else same arguments, else the first by name."""
    named = [call for call in calls if call.name == ran.name]
    same_id = [call for call in calls if ran.id and call.id == ran.id]
    candidates = [call for call in named if call.id == ran.id and ran.id] or same_id or named
    same = (call for call in candidates if call.arguments == ran.arguments)
    return next(same, candidates[0] if candidates else None)


def complete(call: Call, ran: Call) -> None:
    """What the model was told stands; the span adds a result it lacks, a failure's flag and the times."""
    if call.result is None or ran.result is None:
        call.result = call.result or ran.result
        return
    call.result.started, call.result.seconds = ran.result.started, ran.result.seconds
    if ran.failed:
        call.result.status = ran.result.status


def _result(span: Span, in_event: Any) -> Result | None:
    output = span.get(*_RESULT)
    output = parsed(in_event) if output is None else output
    if output is None and span.error is None:
        return None
    failed = span.error is not None
    message = parsed(output)
    if isinstance(message, dict) and message.get("type") == "tool":  # LangChain's ToolMessage
        message = message.get("data", message)
        output, failed = message.get("content"), failed or message.get("status") == "error"
    result = read_result(span.error if output is None else output, failed or None)
    result.started, result.seconds = span.start, max(span.end - span.start, 0)
    return result


def _named(arguments: Any, span: Span) -> Any:
    """Arguments by name; None when the span holds something else, such as one bare value."""
    data = parsed(arguments)
    if not isinstance(data, dict):
        return None
    if not isinstance(data.get("kwargs"), dict) or not isinstance(data.get("args"), list):
        return arguments
    schema = parsed(span.get("tool.parameters"))  # a Python call, recorded as `args` and `kwargs`
    names = list(schema.get("properties", schema)) if isinstance(schema, dict) else []
    enough = len(names) >= len(data["args"])
    return dict(zip(names, data["args"], strict=False)) | data["kwargs"] if enough else None
