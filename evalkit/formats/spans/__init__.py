"""OpenInference and OTel GenAI spans, read into conversations."""

from evalkit.formats.spans.exports import Traces, holds_spans, read_spans
from evalkit.formats.spans.span import Span
from evalkit.formats.spans.trace import read_trace
from evalkit.formats.spans.unfinished import Unfinished

__all__ = ["Span", "Traces", "Unfinished", "holds_spans", "read_spans", "read_trace"]
