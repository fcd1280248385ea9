"""A turn as a trace: a root AGENT span over what each step did, and over what failed.

Ids derive from the run and the turn, so publishing again finds the same spans. A stored span cannot be
changed, so only the EVALUATOR spans hold a verdict, and their ids derive from it: a new one is a new span.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from evalkit._util.hashing import digest
from evalkit._util.text import clip
from evalkit.phoenix.spans import (
    TEXT_LIMIT,
    Attributes,
    decision_attributes,
    narrowing_attributes,
    span_attributes,
    storable,
)
from evalkit.phoenix.verdicts import decided_by_judge, describe
from evalkit.records import STAGES, Call, Exchange, Json, RunInfo, ScoredTurn, Scores, Step, Turn
from evalkit.wire import chat

_INSTANT = 1e-5  # keeps spans that took no time in order
_EXCERPT = 300
"""Characters of a message on a span that only refers to it."""
_SHORT_PROMPT_STEPS = 5
_SHORT_PROMPT_CHARACTERS = 4000
"""Up to both limits a prompt is repeated whole, so that Phoenix's playground can send it again."""
_SHORT_TOOL_LIST = 50
_REQUEST_BYTES = 2_000_000
_OTLP_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}


@dataclass
class Span:
    id: str
    parent: str
    name: str
    kind: str
    start: float
    end: float
    status: str
    """`OK`, `ERROR` or `UNSET`."""
    error: str
    attributes: Callable[[], Attributes]
    """Built only when the span is sent."""


class _Child(NamedTuple):
    """A span that has no id or time yet."""

    name: str
    kind: str
    seconds: float
    attributes: Callable[[], Attributes]
    error: str = ""
    beside_previous: bool = False


def trace_id(info: RunInfo, turn: Turn) -> str:
    """A turn that erred is run again, and so is its whole conversation. Each such attempt has its own."""
    if turn.session_id:
        return digest([info.id, turn.key, turn.session_id], 32)
    return digest([info.id, turn.key, turn.started if turn.ending == "error" else None], 32)


def root_id(info: RunInfo, turn: Turn) -> str:
    return trace_id(info, turn)[:16]


def is_verdict_span(trace_id: str, span_id: str) -> bool:
    """Their ids start as the trace's does, which tells them from any span that someone else has added."""
    return span_id[:8] == trace_id[:8] and span_id != trace_id[:16]


class TraceBuilder:
    """Makes the spans of one turn.

    Args:
        info: The turn's run.
        scored: The turn.
        run_name: What Phoenix calls the run, which differs from its name when another run has that too.
        earlier_exchanges: For a turn of a longer conversation, how many exchanges of its history are in the
            traces of earlier turns. They are not stored again. None for a turn that stands alone.
    """

    def __init__(
        self, info: RunInfo, scored: ScoredTurn, run_name: str = "", earlier_exchanges: int | None = None
    ) -> None:
        turn = scored.turn
        self._info = info
        self._scored = scored
        self._turn = turn
        self._root = root_id(info, turn)
        self._run_name = run_name or info.name
        self._title = f"{turn.case_id or 'turn'} · {self._run_name}"
        self._earlier_exchanges = earlier_exchanges or 0
        self._session: Attributes = {}
        if earlier_exchanges is not None:
            self._session["session.id"] = f"conversation-{digest([info.id, turn.case_id, turn.repetition])}"
        self._metadata: Json = {
            "run": info.id,
            "experiment": self._run_name,
            "variant": info.name,
            "case": turn.case_id,
            "repetition": turn.repetition,
        }

    def spans(self) -> list[Span]:
        """The spans, the root last. They lie end to end, without the time spent waiting for a slot."""
        turn = self._turn
        # A log may have no times, and Phoenix orders a conversation's turns by theirs.
        begin = turn.started or self._info.started + turn.index / 1000
        start = end = begin
        spans: list[Span] = []
        for number, child in enumerate(self._children()):
            start = start + _INSTANT if child.beside_previous else end
            stop = start + max(child.seconds, _INSTANT)
            end = max(end, stop)
            spans.append(self._span(digest([self._root, number]), child, start, stop))
        end = max(end, begin + turn.seconds, begin + _INSTANT)
        spans += self._verdict_spans(self._scored.scores, end)
        error = "" if turn.ending == "finished" else f"{turn.ending}: {turn.cause}".removesuffix(": ")
        root = _Child(self._title, "AGENT", 0, self._root_attributes, error)
        return [*spans, self._span(self._root, root, begin, end)]

    def _span(self, span_id: str, child: _Child, start: float, end: float) -> Span:
        parent = "" if span_id == self._root else self._root
        status = "ERROR" if child.error else "OK"
        return Span(
            span_id, parent, child.name, child.kind, start, end, status, child.error, child.attributes
        )

    def _root_attributes(self) -> Attributes:
        turn = self._turn
        metadata = {
            **self._metadata,
            **self._info.provenance.data(),
            "turn": turn.index,
            "confidence": turn.confidence,
            "recorded": self._info.recorded or None,
            "context": turn.context.data() or None,
            "source": turn.source.data() or None,
        }
        return span_attributes("AGENT", turn.user, turn.reply or "", metadata) | self._session

    def _verdict_spans(self, scores: Scores, end: float) -> Iterator[Span]:
        """One for each stage that failed or is doubted.

        Phoenix's table opens on a span's status and name, with no annotation in sight. So the links list
        these spans, whose status and name say that the turn failed, where and why.
        """
        doubted = scores.doubted
        for number, stage in enumerate(STAGES):
            verdict = scores.stages[stage]
            facts: Json
            if verdict.verdict == "fail":
                name, error = f"{stage}: {verdict.reason}", clip(verdict.explanation, 1000) or "failed"
                facts = {"failed_at": stage, "reason": verdict.reason}
                if scores.outcome == "fail" and stage == scores.failed_stage:
                    facts["outcome"] = "failed"
            elif stage in doubted:
                name, error = f"doubt: {verdict.doubts[0].reason}", ""
                facts = {"doubted_at": stage, "reason": verdict.doubts[0].reason}
                if stage == doubted[0]:
                    facts["outcome"] = "doubted"
            else:
                continue
            facts["decided_by"] = "judge" if decided_by_judge(verdict) else "checks"
            # The name has the reason, and the table shows only the first words of the output.
            findings = describe(verdict).removeprefix(f"{verdict.reason}: ")
            metadata = {**self._metadata, "turn": self._turn.index, **facts}
            request = clip(self._turn.user, _EXCERPT)
            attributes = partial(span_attributes, "EVALUATOR", request, findings, metadata)
            span_id = self._root[:8] + digest([self._root, facts, findings], 8)
            child = _Child(f"{name} · {self._title}", "EVALUATOR", 0, attributes, error)
            when = end - (len(STAGES) - 1 - number) * _INSTANT / len(STAGES)  # in order, inside the root
            span = self._span(span_id, child, when, when)
            if not error:
                span.status = "UNSET"  # a doubt earns no green tick
            yield span

    def _children(self) -> Iterator[_Child]:
        turn = self._turn
        succeeded: set[str] = set()
        if turn.setup.policy and turn.steps:
            succeeded = turn.succeeded(before=turn.steps[0])
        for number, step in enumerate(turn.steps):
            yield from self._routing(number, step)
            seconds = step.usage.seconds if step.usage else 0
            yield _Child("chat", "LLM", seconds, partial(self._llm_attributes, number))
            yield from self._calls(step, succeeded)
            succeeded.update(call.name for call in step.calls if not call.failed)

    def _routing(self, number: int, step: Step) -> Iterator[_Child]:
        candidates = None
        for narrowing in step.narrowings:
            if candidates is None:
                candidates = list(self._turn.setup.tools_by_name)
            seconds = narrowing.usage.seconds if narrowing.usage else 0
            attributes = partial(narrowing_attributes, narrowing, candidates, self._metadata)
            yield _Child(f"narrow: {narrowing.by}", "CHAIN", seconds, attributes)
            candidates = narrowing.kept
        if decision := step.decision:
            request = clip(self._turn.user, _EXCERPT if number else None)
            attributes = partial(decision_attributes, decision, request, self._metadata)
            yield _Child(f"route: {decision.router}", "DECISION", decision.usage.seconds, attributes)

    def _calls(self, step: Step, succeeded: set[str]) -> Iterator[_Child]:
        busy_until = 0.0
        for call in step.calls:
            result = call.result
            rule = self._turn.setup.policy.get(call.name)
            if (result and result.status == "denied") or (rule and rule.restricts):
                attributes = partial(self._guardrail_attributes, call, self._admission(call, succeeded))
                yield _Child(f"policy: {call.name}", "GUARDRAIL", 0, attributes)
                busy_until = 0.0
            error = f"{result.status}: {result.text[:200]}" if result and call.failed else ""
            started, seconds = (result.started, result.seconds) if result else (0, 0)
            concurrent = 0 < started < busy_until - 1e-3
            attributes = partial(self._tool_attributes, call)
            yield _Child(call.name or "tool", "TOOL", seconds, attributes, error, concurrent)
            busy_until = started + seconds

    def _admission(self, call: Call, succeeded: set[str]) -> str:
        if call.result and call.result.status == "denied":
            return f"denied: {call.result.text}"
        if call.result and call.result.source == "guard":
            return f"not run: {call.result.text}"
        objections = self._turn.setup.policy[call.name].objections(call.name, self._turn.context, succeeded)
        return f"against policy: {'; '.join(objections.values())}" if objections else "allowed"

    def _guardrail_attributes(self, call: Call, admission: str) -> Attributes:
        rule = self._turn.setup.policy.get(call.name)
        asked = {"tool": call.name, "rule": rule.data() if rule else {}, "context": self._turn.context.data()}
        return span_attributes("GUARDRAIL", asked, admission, self._metadata)

    def _tool_attributes(self, call: Call) -> Attributes:
        metadata = {**self._metadata, "status": "not recorded"}
        output = ""
        if call.result:
            metadata.update(status=call.result.status, result_from=call.result.source)
            output = call.result.text
        attributes = span_attributes("TOOL", call.arguments or call.raw_arguments, output, metadata)
        attributes["tool.name"] = call.name
        attributes["tool.id"] = call.id
        if tool := self._turn.setup.tools_by_name.get(call.name):
            attributes["tool.description"] = tool.description
            attributes["tool.parameters"] = json.dumps(tool.parameters)
        return attributes

    def _llm_attributes(self, number: int) -> Attributes:
        """A request to the chat model. Unless its prompt is short, it holds only the new messages."""
        turn = self._turn
        step = turn.steps[number]
        new = self._new_messages(number)
        whole = self._short_prompt(number)
        messages = new if whole is None else whole
        if turn.setup.system_prompt and (whole is not None or number == 0):
            messages = [{"role": "system", "content": turn.setup.system_prompt}, *messages]
        offered = self._offered(step)
        metadata = {**self._metadata, "tools_offered": len(offered)}
        if self._session:
            metadata.update(turn=turn.index, step=number, new_messages=len(new))
        if whole is None and (number or self._earlier_exchanges):
            metadata["earlier_messages"] = "on earlier spans"

        asked = clip(messages[-1]["content"] or "", _EXCERPT) if messages else ""
        said = step.text or "\n".join(f"{call.name}({call.raw_arguments})" for call in step.calls)
        attributes = span_attributes("LLM", asked, clip(said, _EXCERPT), metadata) | self._session
        for position, message in enumerate(messages):
            attributes |= _message_attributes(f"llm.input_messages.{position}.message", message)
        attributes |= _message_attributes("llm.output_messages.0.message", _answer(step))

        repeated = number > 0 and offered == self._offered(turn.steps[number - 1])
        if not repeated or (whole is not None and len(offered) <= _SHORT_TOOL_LIST):
            tools = turn.setup.tools_by_name
            for position, name in enumerate(name for name in offered if name in tools):
                attributes[f"llm.tools.{position}.tool.json_schema"] = json.dumps(
                    chat.definition(tools[name])
                )
        return attributes | _usage_attributes(step)

    def _new_messages(self, number: int) -> list[Json]:
        """What the model was sent at this step that no earlier LLM span holds."""
        turn = self._turn
        if number:
            return [
                {"role": "tool", "tool_call_id": call.id, "content": call.result.text}
                for call in turn.steps[number - 1].calls
                if call.result
            ]
        exchanges = [*turn.history[self._earlier_exchanges :], Exchange(user=turn.user)]
        return [message for exchange in exchanges for message in chat.messages(exchange)]

    def _short_prompt(self, number: int) -> list[Json] | None:
        """All the messages that the model was sent at this step; None when they are too long to repeat."""
        turn = self._turn
        if max(number, len(turn.history)) > _SHORT_PROMPT_STEPS:
            return None
        if number + sum(len(exchange.steps) for exchange in turn.history) > _SHORT_PROMPT_STEPS:
            return None
        exchanges = [*turn.history, Exchange(user=turn.user, steps=turn.steps[:number])]
        if sum(map(text_size, exchanges)) > _SHORT_PROMPT_CHARACTERS:
            return None
        return [message for exchange in exchanges for message in chat.messages(exchange)]

    def _offered(self, step: Step) -> list[str]:
        registered = self._turn.setup.tools_by_name
        if step.decision and step.decision.pin in ("only_tool", "instructed"):
            return [name for name in registered if name == step.decision.choice]
        return step.narrowings[-1].kept if step.narrowings else list(registered)


def text_size(exchange: Exchange) -> int:
    """The characters of its messages."""
    size = len(exchange.user)
    for step in exchange.steps:
        size += len(step.text)
        for call in step.calls:
            size += len(call.name) + len(call.raw_arguments)
            if call.result:
                size += len(call.result.text)
    return size


def _answer(step: Step) -> Json:
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": call.raw_arguments}}
        for call in step.calls
    ]
    return {"role": "assistant", "content": step.text, "tool_calls": calls}


def _message_attributes(prefix: str, message: Json) -> Attributes:
    attributes: Attributes = {}
    for key in ("role", "content", "tool_call_id"):
        if message.get(key):
            attributes[f"{prefix}.{key}"] = clip(message[key], TEXT_LIMIT)
    for position, call in enumerate(message.get("tool_calls", [])):
        call_prefix = f"{prefix}.tool_calls.{position}.tool_call"
        attributes[f"{call_prefix}.id"] = call["id"]
        for key, text in call["function"].items():
            attributes[f"{call_prefix}.function.{key}"] = clip(text, TEXT_LIMIT)
    return attributes


def _usage_attributes(step: Step) -> Attributes:
    usage = step.usage
    if not usage:
        return {}
    attributes: Attributes = {
        "llm.model_name": usage.model,
        "llm.token_count.prompt": usage.prompt_tokens,
        "llm.token_count.completion": usage.completion_tokens,
        "llm.token_count.total": usage.tokens,
        "llm.token_count.prompt_details.cache_read": usage.cached_tokens,
    }
    return {key: value for key, value in attributes.items() if value}


def otlp_requests(project: str, traces: dict[str, list[Span]]) -> Iterator[bytes]:
    """Bodies for `/v1/traces` that hold these spans, given by trace id. No trace is split."""
    body = bytearray()
    for key, spans in traces.items():
        body += _encode(project, key, spans)  # protobuf messages merge when they are joined
        if len(body) > _REQUEST_BYTES:
            yield bytes(body)
            body.clear()
    if body:
        yield bytes(body)


def _encode(project: str, trace_id: str, spans: list[Span]) -> bytes:
    # On the wire this is the collector's request, whose own class would load gRPC.
    from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

    data = TracesData()
    group = data.resource_spans.add()
    group.resource.attributes.add(key="openinference.project.name").value.string_value = project
    scope = group.scope_spans.add()
    for span in spans:
        message = scope.spans.add(
            trace_id=bytes.fromhex(trace_id),
            span_id=bytes.fromhex(span.id),
            parent_span_id=bytes.fromhex(span.parent),
            name=storable(span.name),
            start_time_unix_nano=int(span.start * 1e9),
            end_time_unix_nano=int(span.end * 1e9),
        )
        message.status.code = Status.StatusCode.Value(f"STATUS_CODE_{span.status}")
        message.status.message = storable(span.error)
        for key, value in span.attributes().items():
            setattr(message.attributes.add(key=key).value, _OTLP_FIELDS[type(value)], storable(value))
    return data.SerializeToString()
