"""Spans as OTLP JSON, Jaeger, the OpenTelemetry SDK and Phoenix write them, gathered into traces."""

import base64
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any

from evalkit.logs.spans.span import Span, flat
from evalkit.records import BadInputError, Json
from evalkit.wire.content import listed, parsed

MAX_HELD = 20_000
"""Spans held while waiting for the rest of their traces; the longest idle trace with a root goes first."""
_ENVELOPES = (
    *("resourceSpans", "resource_spans", "batches"),
    *("scopeSpans", "scope_spans", "instrumentationLibrarySpans", "spans"),
)
_SPAN_IDS = ("spanId", "span_id", "spanID", "context.span_id")
_TRACE_IDS = ("traceId", "trace_id", "traceID", "context.trace_id")
_PARENT_IDS = ("parentSpanId", "parent_span_id", "parent_id", "parentId", "parentSpanID")


def holds_spans(row: Json) -> bool:
    context = row.get("context")
    in_context = isinstance(context, dict) and "span_id" in context
    return in_context or any(key in row for key in (*_ENVELOPES, *_SPAN_IDS))


def read_spans(row: Json) -> Iterator[Span]:
    if key := next((key for key in _ENVELOPES if key in row), None):
        for item in listed(row[key], f"`{key}`"):
            yield from read_spans(item)
    elif isinstance(index := row.get("context.span_id"), dict):  # a data frame, column by column
        yield from (_span({name: column.get(label) for name, column in row.items()}) for label in index)
    elif holds_spans(row):
        yield _span(row)


class Traces:
    def __init__(self) -> None:
        self._traces: dict[str, dict[str, Span]] = {}
        self._rooted: dict[str, None] = {}
        self._held = 0

    def add(self, spans: Iterable[Span]) -> Iterator[list[Span]]:
        """Take spans in any order; one that was exported twice counts once."""
        for span in spans:
            trace = self._traces.setdefault(span.trace_id, {})
            self._held += span.span_id not in trace
            trace[span.span_id] = span
            if not span.parent_id or span.trace_id in self._rooted:
                self._rooted.pop(span.trace_id, None)
                self._rooted[span.trace_id] = None
        while self._held > MAX_HELD and len(self._rooted) > 1:
            yield self._release(next(iter(self._rooted)))

    def finish(self) -> Iterator[list[Span]]:
        starts = {name: min(span.start for span in trace.values()) for name, trace in self._traces.items()}
        return map(self._release, sorted(starts, key=starts.__getitem__))

    def _release(self, trace_id: str) -> list[Span]:
        self._rooted.pop(trace_id, None)
        self._held -= len(self._traces[trace_id])
        return list(self._traces.pop(trace_id).values())


def _span(row: Json) -> Span:
    ids = {**row, **(row.get("context") or {})}
    trace_id, span_id = _id(_first(ids, _TRACE_IDS)), _id(_first(ids, _SPAN_IDS))
    if not trace_id or not span_id:
        raise BadInputError("a span needs a trace id and a span id")
    parents = [link.get("spanID") for link in row.get("references") or () if link["refType"] == "CHILD_OF"]
    columns = {name[11:]: value for name, value in row.items() if name.startswith("attributes.")}
    attributes = flat(columns) | _attributes(row.get("attributes") or row.get("tags"))
    if kind := row.get("span_kind"):
        attributes.setdefault("openinference.span.kind", kind)
    recorded = parsed(row.get("events") or row.get("span_events")) or ()
    events = [(str(_first(e, ("name", "event_name"))), _attributes(e.get("attributes"))) for e in recorded]
    for name, details in events:
        if name == "gen_ai.client.inference.operation.details":
            attributes = details | attributes
    start = _seconds(_first(row, ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime")))
    end = _seconds(_first(row, ("endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime")))
    return Span(
        trace_id=trace_id,
        span_id=span_id,
        parent_id=_id(parents[0] if parents else _first(row, _PARENT_IDS)),
        name=str(row.get("name") or row.get("operationName") or ""),
        start=start,
        end=end or start + (row.get("duration") or 0) / 1e6,
        attributes=attributes,
        error=_error(row, attributes, dict(events).get("exception", {})),
        events=events,
    )


def _first(row: Json, names: Iterable[str]) -> Any:
    return next((row[name] for name in names if row.get(name) is not None), None)


def _id(value: Any) -> str:
    """Hexadecimal, which protobuf's own JSON writes as base64."""
    text = value if isinstance(value, str) else ""
    return base64.b64decode(text).hex() if text.endswith("=") else text.removeprefix("0x")


def _seconds(value: Any) -> float:
    """Since the epoch, from a date or a count of seconds, milliseconds, microseconds or nanoseconds."""
    if isinstance(value, str) and not value.isdecimal():
        value = datetime.fromisoformat(value) if value else 0
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    count = float(value or 0)
    return next((count / unit for unit in (1, 1e3, 1e6) if count / unit < 1e11), count / 1e9)


def _attributes(given: Any) -> Json:
    given = parsed(given)
    if isinstance(given, list):
        given = {item["key"]: _value(item.get("value")) for item in given}
    return flat(given or {})


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(((kind, item) for kind, item in value.items() if item is not None), ("", None))
    if kind.startswith("array"):
        return [_value(item) for item in inner.get("values", ())]  # type: ignore[union-attr]
    if kind.startswith("kvlist"):
        return {item["key"]: _value(item.get("value")) for item in inner.get("values", ())}  # type: ignore[union-attr]
    return int(inner) if kind.startswith("int") else inner  # type: ignore[arg-type]


def _error(row: Json, attributes: Json, exception: Json) -> str | None:
    status = row.get("status") or {}
    status = status if isinstance(status, dict) else {"code": status}
    code = _first(status, ("code", "status_code")) or row.get("status_code")
    code = str(code or attributes.get("otel.status_code")).upper()
    if not (code == "2" or code.endswith("ERROR") or attributes.get("error") is True):
        return str(attributes["error.type"]) if attributes.get("error.type") else None
    told = (status.get("message"), status.get("description"), row.get("status_message"))
    noted = (attributes.get("otel.status_description"), attributes.get("error.type"))
    return str(next(filter(None, (exception.get("exception.message"), *told, *noted)), ""))
