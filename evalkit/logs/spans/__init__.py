"""OpenInference and OTel GenAI spans, read into conversations."""

from evalkit.logs.spans.exports import Traces, holds_spans, read_spans
from evalkit.logs.spans.span import Span
from evalkit.logs.spans.trace import read_trace
from evalkit.logs.spans.unfinished import Unfinished

__all__ = ["Span", "Traces", "Unfinished", "holds_spans", "read_spans", "read_trace"]
