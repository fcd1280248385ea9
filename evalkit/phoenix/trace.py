"""A turn as a trace: a root AGENT span over what each step did.

A stored span cannot be changed, so spans hold what happened and no verdict; verdicts are annotations.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from evalkit._util.hashing import digest
from evalkit.phoenix.messages import llm_attributes
from evalkit.phoenix.spans import Attributes, common, decision_attributes, narrowing_attributes
from evalkit.records import Call, Json, RunInfo, Step, Turn

_INSTANT = 1e-5  # keeps spans that took no time in order


@dataclass
class Span:
    id: str
    parent: str
    name: str
    kind: str
    start: float
    end: float
    error: str
    attributes: Callable[[], Attributes]
    """Built only when the span is sent."""


class _Part(NamedTuple):
    name: str
    kind: str
    seconds: float
    attributes: Callable[[Json], Attributes]
    error: str = ""
    joins_previous: bool = False


def trace_id(info: RunInfo, turn: Turn) -> str:
    """The same for every publishing. A turn that erred is run again, so each such attempt has its own."""
    return digest([info.id, turn.key, turn.started if turn.ending == "error" else None], 32)


def root_id(info: RunInfo, turn: Turn) -> str:
    return trace_id(info, turn)[:16]


def spans(info: RunInfo, turn: Turn) -> list[Span]:
    """The turn's spans, the root last. They lie end to end, without the time spent waiting for a slot."""
    root = root_id(info, turn)
    metadata = {"run": info.id, "variant": info.name, "case": turn.case_id, "repetition": turn.repetition}
    begin = start = end = turn.started or info.started
    found: list[Span] = []
    for part in _parts(turn):
        start = start + _INSTANT if part.joins_previous else end
        stop = start + max(part.seconds, _INSTANT)
        end = max(end, stop)
        attributes = partial(part.attributes, metadata)
        key = digest([root, len(found)])
        found.append(Span(key, root, part.name, part.kind, start, stop, part.error, attributes))
    error = "" if turn.ending == "finished" else f"{turn.ending}: {turn.cause}".removesuffix(": ")
    attributes = partial(_root_attributes, info, turn, metadata)
    name = f"{turn.case_id or 'turn'} · {info.name}"
    return [*found, Span(root, "", name, "AGENT", begin, max(end, begin + turn.seconds), error, attributes)]


def _root_attributes(info: RunInfo, turn: Turn, metadata: Json) -> Attributes:
    facts = {
        "turn": turn.index,
        "confidence": turn.confidence,
        "recorded": info.recorded or None,
        "context": turn.context.data() or None,
        "source": turn.source.data() or None,
    }
    return common("AGENT", turn.user, turn.reply or "", {**metadata, **info.provenance.data(), **facts})


def _parts(turn: Turn) -> Iterator[_Part]:
    for number, step in enumerate(turn.steps):
        offered = list(turn.setup.tools_by_name)
        for narrowing in step.narrowings:
            seconds = narrowing.usage.seconds if narrowing.usage else 0
            attributes = partial(narrowing_attributes, narrowing, offered)
            yield _Part(f"narrow: {narrowing.by}", "CHAIN", seconds, attributes)
            offered = narrowing.kept
        if decision := step.decision:
            attributes = partial(decision_attributes, decision, turn.user)
            yield _Part(f"route: {decision.router}", "DECISION", decision.usage.seconds, attributes)
        seconds = step.usage.seconds if step.usage else 0
        yield _Part("chat", "LLM", seconds, partial(llm_attributes, turn, number))
        yield from _calls(turn, step)


def _calls(turn: Turn, step: Step) -> Iterator[_Part]:
    busy_until = 0.0
    for call in step.calls:
        result, rule = call.result, turn.setup.policy.get(call.name)
        denied = bool(result and result.status == "denied")
        if denied or (rule and rule.restricts):
            yield _Part(f"policy: {call.name}", "GUARDRAIL", 0, partial(_guard_attributes, turn, step, call))
            busy_until = 0.0
        error = f"{result.status}: {result.text[:200]}" if result and call.failed else ""
        started, seconds = (result.started, result.seconds) if result else (0, 0)
        attributes = partial(_tool_attributes, turn, call)
        yield _Part(call.name or "tool", "TOOL", seconds, attributes, error, 0 < started < busy_until - 1e-3)
        busy_until = started + seconds


def _guard_attributes(turn: Turn, step: Step, call: Call, metadata: Json) -> Attributes:
    rule = turn.setup.policy.get(call.name)
    if call.result and call.result.status == "denied":
        answer = f"denied: {call.result.text}"
    elif call.result and call.result.source == "guard":
        answer = f"not run: {call.result.text}"
    else:
        objections = rule.objections(call.name, turn.context, turn.succeeded(step)) if rule else {}
        answer = f"against policy: {'; '.join(objections.values())}" if objections else "allowed"
    asked = {"tool": call.name, "rule": rule.data() if rule else {}, "context": turn.context.data()}
    return common("GUARDRAIL", asked, answer, metadata)


def _tool_attributes(turn: Turn, call: Call, metadata: Json) -> Attributes:
    result = call.result
    facts = {"status": result.status, "result_from": result.source} if result else {"status": "not recorded"}
    given = call.arguments or call.raw_arguments
    attributes = common("TOOL", given, result.text if result else "", {**metadata, **facts})
    attributes |= {"tool.name": call.name, "tool.id": call.id}
    if tool := turn.setup.tools_by_name.get(call.name):
        attributes |= {"tool.description": tool.description, "tool.parameters": json.dumps(tool.parameters)}
    return attributes
