"""One span, with its attributes flat whichever way the export nested them."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from evalkit.records import Json

_DATA = re.compile(
    r"(^|\.)(json_schema|parameters|arguments|value|metadata|result|definitions|system_instructions"
    r"|(in|out)put\.messages|llm_request|llm_response|tool_call_args|tool_response)$"
)
_KINDS = {
    **dict.fromkeys(("llm", "chat", "generate_content", "text_completion"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("agent", "invoke_agent"), "agent"),
    **dict.fromkeys(("evaluator", "guardrail", "embedding", "embeddings"), "aside"),
}


@dataclass(eq=False)
class Span:
    trace_id: str
    span_id: str
    parent_id: str
    name: str
    start: float
    end: float
    attributes: Json
    error: str | None = None
    """The status message of a span that failed."""
    events: list[tuple[str, Json]] = field(default_factory=list)

    @cached_property
    def kind(self) -> str:
        """`model`, `tool`, `agent`, `aside` (no part of the agent's own work), or empty."""
        names = ("openinference.span.kind", "gen_ai.operation.name", "traceloop.span.kind")
        kinds = (_KINDS.get(str(self.attributes.get(name)).lower()) for name in names)
        return next(filter(None, kinds), "")

    def get(self, *names: str) -> Any:
        """The first of these attributes that was recorded."""
        return next((self.attributes[name] for name in names if name in self.attributes), None)


def flat(value: Json, prefix: str = "") -> Json:
    """Dotted names for nested attributes. A user's own data stays whole, and a hidden value is left out."""
    found: Json = {}
    for key, item in value.items():
        name = f"{prefix}{key}"
        nested = isinstance(item, dict) or (isinstance(item, list) and item and isinstance(item[0], dict))
        if nested and not _DATA.search(name):
            found |= flat(item if isinstance(item, dict) else dict(enumerate(item)), name + ".")  # type: ignore[arg-type]
        elif item is not None and item != "__REDACTED__" and item == item:  # a table's empty cell is NaN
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
