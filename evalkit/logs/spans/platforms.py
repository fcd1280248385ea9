"""The exports of tracing platforms: Langfuse, LangSmith, Braintrust and MLflow, each read into spans."""

from collections.abc import Iterator
from typing import Any

from evalkit.logs.spans import otel
from evalkit.logs.spans.span import Span, epoch_seconds, flat
from evalkit.records import BadInputError, Json
from evalkit.wire.content import either_case, first, listed, parsed


def _attributes(
    kind: Any,
    name: Any,
    given: Any,
    output: Any,
    *,
    tools: Any,
    model: Any,
    tokens: Json,
    session: Any = None,
) -> Json:
    """What every platform records, under the names that `conventions` reads."""
    found = {
        "openinference.span.kind": kind,
        "input.value": given,
        "output.value": output,
        "tool.name": name if str(kind).lower() == "tool" else None,
        "gen_ai.tool.definitions": tools,
        "session.id": session,
        "llm.model_name": model,
        "llm.token_count.prompt": first(tokens, "prompt_tokens", "input"),
        "llm.token_count.completion": first(tokens, "completion_tokens", "output"),
    }
    return {key: value for key, value in found.items() if value is not None}


def _object(value: Any) -> Json:
    data = parsed(value)
    return data if isinstance(data, dict) else {}


def is_langfuse(row: Json) -> bool:
    """A trace as its page downloads it or as its API gives it, or one observation."""
    if "observations" in row:
        return "trace" in row or "timestamp" in row
    if "htmlPath" in row or ("bookmarked" in row and "timestamp" in row):
        return True
    has_ids = "id" in row and either_case(row, "traceId") and either_case(row, "startTime")
    return bool(has_ids) and isinstance(row.get("type"), str) and row["type"].isupper()


def read_langfuse(row: Json) -> Iterator[Span]:
    if "type" in row:
        yield _observation(row, None)
        return
    observations = row.get("observations")
    if observations is None or not all(isinstance(item, dict) for item in observations):
        raise BadInputError("this is a Langfuse trace without its observations; export the observations")
    session = either_case(row.get("trace") or row, "sessionId")
    for observation in observations:
        yield _observation(observation, session)


def _observation(row: Json, session: Any) -> Span:
    metadata = _object(row.get("metadata"))
    given, tools = row.get("input"), metadata.get("tools")
    messages = parsed(given) if row["type"] == "GENERATION" else None
    if isinstance(messages, list):
        # Its LangChain handler appends each tool's definition to the messages.
        tools = [item["content"] for item in messages if _is_definition(item)] or tools
        given = [item for item in messages if not _is_definition(item)]
    attributes = _attributes(
        row["type"],
        row.get("name"),
        given,
        row.get("output"),
        tools=tools,
        session=session or either_case(row, "sessionId"),
        model=first(row, "model", "provided_model_name"),
        tokens=_object(either_case(row, "usageDetails") or row.get("usage")),
    )
    attributes |= flat(_object(metadata.get("attributes")))  # those of a span that came by OpenTelemetry
    error = str(either_case(row, "statusMessage") or "") if row.get("level") == "ERROR" else None
    start = epoch_seconds(either_case(row, "startTime"))
    end = epoch_seconds(either_case(row, "endTime")) or start
    ids = str(either_case(row, "traceId")), str(row["id"]), either_case(row, "parentObservationId") or ""
    return Span(*ids, str(row.get("name") or ""), start, end, attributes, error)


def _is_definition(message: Any) -> bool:
    if not isinstance(message, dict) or message.get("role") != "tool" or message.get("tool_call_id"):
        return False
    content = message.get("content")
    return isinstance(content, dict) and ("function" in content or "input_schema" in content)


def read_langsmith(row: Json) -> Iterator[Span]:
    """A run, with any that are nested in it."""
    extra = _object(row.get("extra"))
    settings, metadata = _object(extra.get("invocation_params")), _object(extra.get("metadata"))
    given, output = parsed(row["inputs"]), parsed(row.get("outputs"))
    if isinstance(output, dict) and output.keys() == {"output"}:  # it wraps whatever is no object
        output = output["output"]
    attributes = _attributes(
        row["run_type"],
        row.get("name"),
        given,
        output,
        tools=first(settings, "tools", "functions"),
        session=first(metadata, "thread_id", "session_id", "conversation_id"),
        model=metadata.get("ls_model_name") or settings.get("model"),
        tokens=row,
    )
    start = epoch_seconds(row.get("start_time"))
    end = epoch_seconds(row.get("end_time")) or start
    ids = str(row.get("trace_id") or row["id"]), str(row["id"]), str(row.get("parent_run_id") or "")
    yield Span(*ids, str(row.get("name") or ""), start, end, attributes, row.get("error") or None)
    for child in listed(row.get("child_runs"), "`child_runs`"):
        yield from read_langsmith({"inputs": None, **child, "trace_id": ids[0], "parent_run_id": ids[1]})


def read_braintrust(row: Json) -> Iterator[Span]:
    about, metadata, metrics = (_object(row.get(key)) for key in ("span_attributes", "metadata", "metrics"))
    kind = "score" if about.get("purpose") == "scorer" else about.get("type")
    given = row.get("input")
    if kind == "tool" and isinstance(given, list):  # a JavaScript function's arguments, the model's first
        given = given[0] if given and isinstance(given[0], dict) else None
    attributes = _attributes(
        kind,
        about.get("name"),
        given,
        row.get("output"),
        tools=metadata.get("tools"),
        model=metadata.get("model"),
        tokens=metrics,
    )
    start = epoch_seconds(metrics.get("start") or row.get("created"))
    end = epoch_seconds(metrics.get("end")) or start
    parents = row.get("span_parents") or [""]
    error = str(row["error"]) if row.get("error") else None
    ids = str(row["root_span_id"]), str(row["span_id"]), str(parents[0])
    yield Span(*ids, str(about.get("name") or ""), start, end, attributes, error)


def is_mlflow(row: Json) -> bool:
    """A trace's JSON, or a row of `search_traces` that holds it."""
    if "trace_metadata" in row or "request_metadata" in row:
        return "trace" in row
    return "info" in row and isinstance(row.get("data"), dict) and "spans" in row["data"]


def read_mlflow(row: Json) -> Iterator[Span]:
    """Its spans are OpenTelemetry's, with attributes of its own that `conventions` reads."""
    for span in otel.read_spans(_object(row.get("trace", row))["data"]):
        span.trace_id = str(span.get("mlflow.traceRequestId") or span.trace_id)  # the id that MLflow shows
        yield span
