"""One span, with its attributes flat whichever way the export nested them, and spans gathered into traces."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from evalkit.records import Json

MAX_HELD = 20_000
"""Spans held while waiting for the rest of their traces; the longest idle trace with a root goes first."""
REDACTED = "__REDACTED__"

_USER_DATA = re.compile(
    r"(^|\.)(json_schema|parameters|arguments|value|metadata|result|definitions|system_instructions"
    r"|(in|out)put\.messages|llm_request|llm_response|tool_call_args|tool_response|all_messages)$"
    r"|^(mlflow\.(span|chat)\S+|ai\.(prompt|response|toolCall)\.\w+)$"
)
_KIND_ATTRIBUTES = (
    *("ai.operationId", "openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind"),
    *("mlflow.spanType", "langfuse.observation.type"),
)
_KINDS = {
    **dict.fromkeys(("llm", "chat", "generate_content", "text_completion"), "model"),
    **dict.fromkeys(("chat_model", "generation", "dogenerate", "dostream"), "model"),
    **dict.fromkeys(("tool", "execute_tool", "toolcall"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
    **dict.fromkeys(("generatetext", "streamtext", "generateobject", "streamobject"), "agent"),
    **dict.fromkeys(("evaluator", "guardrail", "score", "embedding", "embeddings", "embed"), "aside"),
}
# Frameworks raise these to pause for a person, or to hand over.
_CONTROL_FLOW = re.compile(
    r"(\w+\.)*(GraphInterrupt|NodeInterrupt|ParentCommand|ApprovalRequired|CallDeferred)\b"
)


@dataclass(eq=False)
class Span:
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start: float
    end: float
    attributes: Json
    """Flat, under the names of OpenInference or another convention that `conventions` reads."""
    error: str | None = None
    """The status message of a span that failed."""
    events: list[tuple[str, Json]] = field(default_factory=list)
    cut: bool = False
    """The tracer dropped some of its attributes."""
    redacted: bool = False
    only_events: bool = False
    """It stands for log records, whose own span may come apart from them."""

    def __post_init__(self) -> None:
        hidden = [name for name, value in self.attributes.items() if value == REDACTED]
        for name in hidden:
            del self.attributes[name]
        self.redacted = bool(hidden)
        if self.error and is_control_flow(self.error):
            self.error = None

    @cached_property
    def kind(self) -> str:
        """`model`, `tool`, `agent`, `aside` (no part of the agent's own work), or empty."""
        for name in _KIND_ATTRIBUTES:
            # The AI SDK's operations are dotted, as in `ai.generateText.doGenerate`.
            if name in self.attributes and (
                kind := _KINDS.get(str(self.get(name)).lower().rpartition(".")[2])
            ):
                return kind
        return ""

    @property
    def is_plain(self) -> bool:
        """Whether it says nothing of what it did, unlike a retriever's or a prompt template's span."""
        return str(self.get(*_KIND_ATTRIBUTES)).lower() in ("none", "span", "unknown", "function", "task")

    def get(self, *names: str) -> Any:
        """The first of these attributes that was recorded."""
        for name in names:
            if name in self.attributes:
                return self.attributes[name]
        return None


def is_control_flow(exception: str) -> bool:
    """Whether an exception's type or message shows that nothing failed."""
    return _CONTROL_FLOW.match(exception) is not None


def flat(value: Json, prefix: str = "") -> Json:
    """Dotted names for nested attributes. A user's own data stays whole."""
    found: Json = {}
    for key, item in value.items():
        name = f"{prefix}{key}"
        nested = isinstance(item, dict) or (isinstance(item, list) and item and isinstance(item[0], dict))
        if nested and not _USER_DATA.search(name):
            found |= flat(item if isinstance(item, dict) else dict(enumerate(item)), name + ".")  # type: ignore[arg-type]
        elif item is not None and item == item:  # a table's empty cell is NaN
            found[name] = item
    return found


def indexed(attributes: Json, prefix: str) -> list[Json]:
    """The list that `prefix.0.x`, `prefix.1.x` ... spell out."""
    items: dict[int, Json] = {}
    prefix += "."
    for name, value in attributes.items():
        if name.startswith(prefix):
            index, _, rest = name[len(prefix) :].partition(".")
            if index.isdecimal():
                items.setdefault(int(index), {})[rest] = value
    return [items[index] for index in sorted(items)]


def epoch_seconds(value: Any) -> float:
    """From a date, a count in any unit from seconds to nanoseconds, or Node's pair of those two."""
    if isinstance(value, list):
        return float(value[0] + value[1] / 1e9)
    if isinstance(value, str) and value and not value.isdecimal():
        value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    count = float(value or 0)
    for unit in (1, 1e3, 1e6):
        if count / unit < 1e11:  # seconds until the year 5138
            return count / unit
    return count / 1e9


class Traces:
    """Gathers spans, which come in any order, into traces."""

    def __init__(self) -> None:
        self._traces: dict[str, dict[str, Span]] = {}
        self._rooted: dict[str, None] = {}
        self._held = 0

    def add(self, spans: Iterable[Span]) -> Iterator[list[Span]]:
        """A span that was exported twice counts once."""
        for span in spans:
            trace = self._traces.setdefault(span.trace_id, {})
            known = trace.get(span.span_id)
            if known is None:
                self._held += 1
            elif span.only_events:
                known.events += span.events
                known.attributes = span.attributes | known.attributes
                continue
            elif known.only_events:
                span.events += known.events
                span.attributes = known.attributes | span.attributes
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
