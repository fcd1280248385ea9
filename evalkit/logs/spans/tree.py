"""The spans of one trace that matter, each once, and the tool call that each happened inside."""

from collections.abc import Iterator

from evalkit.logs.spans.calls import tool_name
from evalkit.logs.spans.requests import Request, read_request
from evalkit.logs.spans.span import Span

_MERGED = "(merged tools)"  # Google's agent kit sums up parallel calls in one more tool span


class Tree:
    def __init__(self, spans: list[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: (span.start, -span.end))
        self._by_id = {span.span_id: span for span in spans}
        self.root = next((span for span in self.spans if span.parent_id not in self._by_id), self.spans[0])
        own = [span for span in self.spans if all(up.kind != "aside" for up in self.above(span))]
        self.tools = self._tools([span for span in own if span.kind == "tool" and tool_name(span) != _MERGED])
        self.requests = self._requests(own)

    def above(self, span: Span) -> Iterator[Span]:
        """Its ancestors, nearest first."""
        passed = {span.span_id}
        while (parent := self._by_id.get(span.parent_id)) and parent.span_id not in passed:
            passed.add(parent.span_id)
            yield (span := parent)

    def inside(self, span: Span) -> Span | None:
        """The tool call during which this span's work was done; None for the top agent's own."""
        return next((up for up in self.above(span) if up in self.tools), None)

    def agent(self, span: Span) -> Span | None:
        """The nearest agent span, itself included, below any tool call."""
        for up in (span, *self.above(span)):
            if up.kind == "agent":
                return up
            if up in self.tools and up is not span:
                break
        return None

    def _tools(self, spans: list[Span]) -> dict[Span, None]:
        """Not a nameless wrapper around other tool spans, nor a second span for the same call."""
        wrappers = {up for span in spans for up in self.above(span) if not tool_name(up)}
        kept: dict[Span, None] = {}
        for span in spans:
            outer = next((up for up in self.above(span) if up.kind), None)
            if outer in kept and outer and tool_name(outer) == tool_name(span):
                outer.attributes = span.attributes | outer.attributes
                outer.error = span.error if outer.error is None else outer.error
            elif span not in wrappers:
                kept[span] = None
        return kept

    def _requests(self, spans: list[Span]) -> dict[Span, Request]:
        """Where a framework and an SDK both recorded a request, the innermost, completed from the outer."""
        found = {span: request for span in spans if (request := read_request(span))}
        outers = set()
        for span, request in found.items():
            for up in self.above(span):
                if up in self.tools:
                    break
                if up in found:
                    outers.add(up)
                    request.tools = request.tools or found[up].tools
                    request.sent = request.sent or found[up].sent
        return {span: request for span, request in found.items() if span not in outers}
