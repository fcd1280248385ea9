"""Spans as an OTLP request."""

from collections.abc import Iterator

from opentelemetry.proto.trace.v1 import trace_pb2

from evalkit.phoenix.text import storable
from evalkit.phoenix.trace import Span

_REQUEST_BYTES = 2_000_000
_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


def requests(project: str, traces: dict[str, list[Span]]) -> Iterator[bytes]:
    """Bodies for `/v1/traces` that hold these spans, given by trace id. No trace is split."""
    body = bytearray()
    for trace_id, spans in traces.items():
        for span in spans:
            body += _encode(project, trace_id, span)  # protobuf messages merge when joined
        if len(body) > _REQUEST_BYTES:
            yield bytes(body)
            body.clear()
    if body:
        yield bytes(body)


def _encode(project: str, trace_id: str, span: Span) -> bytes:
    data = trace_pb2.TracesData()  # the same on the wire as the collector's request, which would load gRPC
    group = data.resource_spans.add()
    group.resource.attributes.add(key="openinference.project.name").value.string_value = project
    message = group.scope_spans.add().spans.add(
        trace_id=bytes.fromhex(trace_id),
        span_id=bytes.fromhex(span.id),
        parent_span_id=bytes.fromhex(span.parent),
        name=storable(span.name),
        start_time_unix_nano=int(span.start * 1e9),
        end_time_unix_nano=int(span.end * 1e9),
    )
    message.status.code = message.status.STATUS_CODE_ERROR if span.error else message.status.STATUS_CODE_OK
    message.status.message = storable(span.error)
    for key, value in span.attributes().items():
        setattr(message.attributes.add(key=key).value, _FIELDS[type(value)], storable(value))
    return data.SerializeToString()
