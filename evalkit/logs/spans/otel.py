"""Spans and GenAI log records, as OTLP JSON, Jaeger, the OpenTelemetry SDKs and Phoenix write them."""

import base64
from collections.abc import Iterator
from typing import Any

from evalkit.logs.spans.span import Span, epoch_seconds, flat, is_control_flow
from evalkit.records import BadInputError, Json
from evalkit.wire.content import either_case, first, listed, parsed

_ATTRIBUTE_LIMIT = 128
"""The SDKs' default. Not every export says that attributes were dropped, so a full span counts as cut."""
_ENVELOPES = (
    *("resourceSpans", "resource_spans", "batches", "resourceLogs", "resource_logs"),
    *("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "scopeLogs", "scope_logs"),
    *("spans", "logRecords", "log_records"),
)
_CONTEXTS = ("context", "spanContext", "_spanContext")
_SPAN_IDS = ("spanId", "span_id", "spanID", "context.span_id")
_TRACE_IDS = ("traceId", "trace_id", "traceID", "context.trace_id")
_PARENT_IDS = ("parentSpanId", "parent_span_id", "parent_id", "parentId", "parentSpanID")
_STARTS = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
_ENDS = ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")
_LOG_TIMES = ("timeUnixNano", "time_unix_nano", "timestamp", "observedTimeUnixNano", "observed_timestamp")
_DETAILS_EVENT = "gen_ai.client.inference.operation.details"


def holds_spans(row: Json) -> bool:
    if "messages" in row or ("attributes" not in row and ("input" in row or "contents" in row)):
        return False  # a conversation that names the span it was logged in
    context = first(row, *_CONTEXTS)
    if isinstance(context, dict) and ("span_id" in context or "spanId" in context):
        return True
    from_node_console = row.keys() >= {"traceId", "id", "attributes"}
    return from_node_console or any(key in row for key in (*_ENVELOPES, *_SPAN_IDS))


def read_spans(row: Json) -> Iterator[Span]:
    envelope = next((key for key in _ENVELOPES if key in row), None)
    if envelope:
        for item in listed(row[envelope], f"`{envelope}`"):
            yield from read_spans(item)
    elif isinstance(row.get("context.span_id"), dict):  # a data frame, column by column
        for label in row["context.span_id"]:
            yield _span({name: column.get(label) for name, column in row.items()})
    elif "name" not in row and row.keys() & {"body", "eventName", "event_name"}:
        yield from _log_record(row)
    elif holds_spans(row):
        yield _span(row)


def _ids(row: Json) -> tuple[str, str]:
    ids = {**row, **(first(row, *_CONTEXTS) or {})}
    trace_id, span_id = _id(first(ids, *_TRACE_IDS)), _id(first(ids, *_SPAN_IDS, "id"))
    if not trace_id.strip("0") or not span_id:
        raise BadInputError("a span or log record needs a trace id and a span id")
    return trace_id, span_id


def _span(row: Json) -> Span:
    columns = {name[11:]: value for name, value in row.items() if name.startswith("attributes.")}
    attributes = flat(columns) | _attributes(row.get("attributes") or row.get("tags"))
    dropped = either_case(row, "droppedAttributesCount") or attributes.get("otel.dropped_attributes_count")
    cut = bool(dropped) or len(attributes) == _ATTRIBUTE_LIMIT
    if row.get("span_kind"):
        attributes.setdefault("openinference.span.kind", row["span_kind"])
    for name in attributes:
        if name.startswith("mlflow."):  # it writes every value as JSON
            attributes[name] = parsed(attributes[name])
    events = []
    for event in parsed(row.get("events") or row.get("span_events")) or ():
        events.append((str(first(event, "name", "event_name")), _attributes(event.get("attributes"))))
    by_name = dict(events)
    attributes = by_name.get(_DETAILS_EVENT, {}) | attributes
    start = epoch_seconds(first(row, *_STARTS))
    end = epoch_seconds(first(row, *_ENDS)) or start + (row.get("duration") or 0) / 1e6
    name = str(row.get("name") or row.get("operationName") or "")
    error = _error(row, attributes, by_name.get("exception", {}))
    return Span(*_ids(row), _parent_id(row), name, start, end, attributes, error, events, cut)


def _log_record(row: Json) -> Iterator[Span]:
    attributes = _attributes(row.get("attributes"))
    name = str(either_case(row, "eventName") or attributes.get("event.name") or "")
    if not name.startswith("gen_ai."):
        return
    body = row.get("body")
    if isinstance(body, dict) and len(body) == 1 and next(iter(body)).lower().endswith("value"):
        body = _value(body)
    body = parsed(body) or {}
    time = epoch_seconds(first(row, *_LOG_TIMES))
    span = Span(*_ids(row), "", name, time, time, {}, only_events=True)
    if name == _DETAILS_EVENT:
        span.attributes = flat(body) | attributes
    else:
        span.events = [(name, {"body": body})]
    yield span


def _parent_id(row: Json) -> str:
    for reference in row.get("references") or ():  # Jaeger
        if reference["refType"] == "CHILD_OF":
            return _id(reference.get("spanID"))
    return _id(first(row, *_PARENT_IDS) or (row.get("parentSpanContext") or {}).get("spanId"))


def _id(value: Any) -> str:
    """Hexadecimal, which protobuf's own JSON writes as base64."""
    text = value if isinstance(value, str) else ""
    return base64.b64decode(text).hex() if text.endswith("=") else text.removeprefix("0x")


def _attributes(given: Any) -> Json:
    given = parsed(given)
    if isinstance(given, list):
        given = {item["key"]: _value(item.get("value")) for item in given}
    return flat(given or {})


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    for kind, inner in value.items():
        if inner is None:
            continue
        if kind.startswith("array"):
            return [_value(item) for item in inner.get("values", ())]
        if kind.startswith("kvlist"):
            return {item["key"]: _value(item.get("value")) for item in inner.get("values", ())}
        return int(inner) if kind.startswith("int") else inner
    return None


def _error(row: Json, attributes: Json, exception: Json) -> str | None:
    if is_control_flow(str(exception.get("exception.type"))):
        return None
    status = row.get("status") or {}
    if not isinstance(status, dict):
        status = {"code": status}
    code = (
        first(status, "code", "status_code") or row.get("status_code") or attributes.get("otel.status_code")
    )
    failed = str(code).upper().endswith("ERROR") or str(code) == "2" or attributes.get("error") is True
    if not failed and not attributes.get("error.type"):
        return None
    causes = (
        *(exception.get("exception.message"), status.get("message"), status.get("description")),
        *(row.get("status_message"), attributes.get("otel.status_description"), attributes.get("error.type")),
    )
    return str(next(filter(None, causes), ""))
