import json
import subprocess
import sys

from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from evalkit.phoenix.spans import decision_attributes, emit_decision
from evalkit.phoenix.traces import TraceBuilder, otlp_requests, trace_id
from evalkit.records import Call, Decision, Result, Rule, RunInfo, Setup, Step, Tool, Turn, Usage
from evalkit.stages import score
from tests.support.phoenix import rich_turn
from tests.support.scored import scored

INFO = RunInfo(suite="shop", variant="gated", name="gated")


def spans_of(turn):
    return TraceBuilder(INFO, scored().but(turn=turn)).spans()


def test_a_turn_is_a_root_over_what_each_step_did():
    *children, root = spans_of(rich_turn().turn)
    kinds = "CHAIN DECISION LLM GUARDRAIL TOOL GUARDRAIL TOOL DECISION LLM"
    assert [span.attributes()["openinference.span.kind"] for span in children] == kinds.split()
    assert [span.name for span in children if span.error] == ["refund"]
    verdicts = [span.attributes()["output.value"] for span in children if span.kind == "GUARDRAIL"]
    assert verdicts == ["denied: needs a manager", "allowed"]
    assert all(
        root.start <= span.start < span.end <= root.end and span.parent == root.id for span in children
    )


def test_a_shortlist_leaves_its_candidates_scores_reason_and_latency():
    shortlist, _, chat, *_ = spans_of(rich_turn().turn)
    assert json.loads(shortlist.attributes()["input.value"]) == {
        "candidates": ["get_order", "refund", "search"]
    }
    assert json.loads(shortlist.attributes()["output.value"]) == {
        "kept": ["get_order", "refund"],
        "removed": ["search"],
        "reason": "the best 2",
        "cause": "not_routed",
        "scores": {"get_order": 2.5, "search": 0.1},
    }
    assert round(shortlist.end - shortlist.start, 3) == 0.02
    assert sum(key.startswith("llm.tools.") for key in chat.attributes()) == 2


def test_a_long_tool_list_is_stored_once_a_turn_and_a_long_result_is_cut():
    setup = Setup(tools=[Tool(name=f"tool_{number}") for number in range(500)])
    steps = [Step(calls=[Call(name="tool_1", result=Result(text="x" * 1_000_000))]), Step(text="Done.")]
    first, tool, second, _ = (span.attributes() for span in spans_of(Turn(setup=setup, steps=steps)))
    assert [sum(key.startswith("llm.tools.") for key in span) for span in (first, second)] == [500, 0]
    assert tool["output.value"].endswith("(968,000 more characters)")


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.text(st.characters(exclude_categories=[])), st.floats(0, 1e4))
def test_any_text_makes_a_valid_request_with_the_same_distinct_ids(text, seconds):
    call = Call(
        id=text, name=text, raw_arguments=text, result=Result(text=text, status="error", seconds=seconds)
    )
    turn = Turn(case_id=text, user=text, reply=text, steps=[Step(text=text, calls=[call, call])])
    (body,), (again,) = (otlp_requests("p", {trace_id(INFO, turn): spans_of(turn)}) for _ in "12")
    (group,) = ExportTraceServiceRequest.FromString(body).resource_spans
    assert body == again
    assert len({span.span_id for span in group.scope_spans[0].spans}) == 4


def test_a_decision_in_production_is_the_same_span_under_the_users_own():
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    decision = Decision(router="r", choice="a", confidence=0.8, usage=Usage(started=1.79e9, seconds=0.25))
    with provider.get_tracer("app").start_as_current_span("request"):
        emit_decision(provider.get_tracer("app"), decision, "Hello")
    span, parent = exporter.get_finished_spans()
    assert dict(span.attributes) == decision_attributes(decision, "Hello")
    assert (span.parent, span.end_time - span.start_time) == (parent.context, 250_000_000)


def test_the_light_modules_load_no_server_and_no_http_client():
    code = "import sys, evalkit.phoenix.spans, evalkit.phoenix.links; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"phoenix", "httpx", "google.protobuf", "pandas", "openai"} & set(loaded)


def test_a_guardrail_span_agrees_with_the_admission_stage_on_calls_made_together():
    setup = Setup(tools=[Tool(name="get"), Tool(name="refund")], policy={"refund": Rule(after=["get"])})
    calls = [Call(name=name, result=Result(text="done")) for name in ("get", "refund")]
    turn = Turn(setup=setup, steps=[Step(calls=calls)])
    [guard] = [span for span in spans_of(turn) if span.kind == "GUARDRAIL"]
    assert score(turn, None).stages["admission"].reason == "denied_but_executed"
    assert guard.attributes()["output.value"].startswith("against policy")
