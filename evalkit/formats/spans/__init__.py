"""OpenInference and OTel GenAI spans, read into conversations."""

from evalkit.formats.spans.exports import Traces, holds_spans, read_spans
from evalkit.formats.spans.span import Span
from evalkit.formats.spans.trace import read_trace

__all__ = ["Span", "Traces", "holds_spans", "read_spans", "read_trace"]
