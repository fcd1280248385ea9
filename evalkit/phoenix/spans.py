"""Span attributes in OpenInference's terms, and the spans of routing.

A production agent imports this module, so it loads no server and no HTTP client.
"""

import json
import math
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from evalkit._util.text import clip
from evalkit.records import Decision, Json, Narrowing

if TYPE_CHECKING:
    from opentelemetry.trace import Tracer

Attributes = dict[str, str | int | float | bool]
TEXT_LIMIT = 32_000
"""Characters of one message or result. The run folder has it whole."""
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def decision_attributes(decision: Decision, request: str = "", metadata: Json | None = None) -> Attributes:
    """A router's answer. Choice and confidence are also metadata, where a filter can reach them."""
    usage = decision.usage
    facts = {
        "choice": decision.choice,
        "confidence": decision.confidence,
        "threshold": decision.threshold,
        "pin": decision.pin,
        "fell_back": decision.pin is None,
    }
    answer = {**facts, "note": decision.note or None, "probabilities": _ranked(decision.probabilities)}
    metadata = {**(metadata or {}), "router": decision.router, **facts}
    return {
        **span_attributes("DECISION", request, _without_nulls(answer), metadata),
        "decision.model_name": usage.model or decision.router,
        "decision.token_count.input": usage.prompt_tokens,
        "decision.token_count.output": usage.completion_tokens,
    }


def narrowing_attributes(narrowing: Narrowing, candidates: list[str], metadata: Json) -> Attributes:
    """What a filter or shortlist kept of the candidates it was given, and why."""
    kept = set(narrowing.kept)
    removed = [name for name in candidates if name not in kept]
    answer = {
        "kept": narrowing.kept,
        "reason": narrowing.note or None,
        "cause": narrowing.cause if removed else None,
        "scores": _ranked(narrowing.scores) or None,
        "removed": removed,
    }
    counts = {"by": narrowing.by, "candidates": len(candidates), "kept": len(kept)}
    return span_attributes(
        "CHAIN", {"candidates": candidates}, _without_nulls(answer), {**metadata, **counts}
    )


def emit_decision(
    tracer: "Tracer", decision: Decision, request: str = "", metadata: Json | None = None
) -> None:
    """Record the decision on your own tracer, under the current span, as experiments record it."""
    usage = decision.usage
    start = int(usage.started * 1e9) or None
    attributes = decision_attributes(decision, request, metadata)
    span = tracer.start_span(f"route: {decision.router}", attributes=attributes, start_time=start)
    span.end(start + int(usage.seconds * 1e9) if start else None)


def span_attributes(kind: str, given: str | Json, answer: str | Json, metadata: Json) -> Attributes:
    """What every span has: its kind, input, output and metadata."""
    attributes: Attributes = {
        "openinference.span.kind": kind,
        "metadata": json.dumps(_without_nulls(metadata), ensure_ascii=False),
    }
    for side, value in (("input", given), ("output", answer)):
        if value and isinstance(value, str):
            attributes[f"{side}.value"] = clip(value, TEXT_LIMIT)
        elif value:
            attributes[f"{side}.value"] = json.dumps(value, ensure_ascii=False)
            attributes[f"{side}.mime_type"] = "application/json"
    return attributes


def storable(value: Any) -> Any:
    """JSON data without what Phoenix or its database would refuse: NUL, half a surrogate pair, NaN."""
    if isinstance(value, str):
        return _UNSTORABLE.sub("\ufffd", value)
    if isinstance(value, dict):
        return {storable(key): storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def _ranked(scores: Mapping[str, float]) -> dict[str, float]:
    return {name: round(scores[name], 4) for name in sorted(scores, key=lambda name: -scores[name])}


def _without_nulls(values: Json) -> Json:
    return {key: value for key, value in values.items() if value is not None}
