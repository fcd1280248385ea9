"""Routes that the embedded server adds to Phoenix, each writing a batch in a few statements.

Phoenix takes runs and evaluations one a request, and spends several statements on a span. These routes store
the same rows through its own database models, which are private. Every such name is imported below, so one
that has moved turns the routes off at start. A route writes all of its batch or none, and a publisher that
gets an error from one uses Phoenix's own endpoints. This module runs in the server's process alone.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter, Request
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from phoenix.db.insertion.helpers import should_calculate_span_cost
from phoenix.db.models import (
    ExperimentRun,
    ExperimentRunAnnotation,
    ProjectSession,
    Span,
    SpanAnnotation,
    Trace,
)
from phoenix.server.dml_event import (
    ExperimentRunAnnotationInsertEvent,
    ExperimentRunInsertEvent,
    SpanAnnotationInsertEvent,
    SpanInsertEvent,
)
from phoenix.trace.attributes import get_attribute_value
from phoenix.trace.otel import decode_otlp_span
from sqlalchemy import func, select
from sqlalchemy.dialects.sqlite import insert
from strawberry.relay import GlobalID

from evalkit.records import Json

router = APIRouter(prefix="/evalkit")


@router.post("/experiments/{experiment_id}/runs")
async def add_runs(request: Request, experiment_id: str) -> list[str]:
    """New runs. Returns their ids, in order."""
    rows = (await request.json())["data"]
    for row in rows:
        _parse_times(row)
        row["experiment_id"] = _row_id(experiment_id)
        row["dataset_example_id"] = _row_id(row["dataset_example_id"])
        row["output"] = {"task_output": row["output"]}
    async with request.app.state.db() as session:
        ids = await _insert(session, ExperimentRun, rows)
    request.state.event_queue.put(ExperimentRunInsertEvent(ids))
    return [str(GlobalID("ExperimentRun", str(row_id))) for row_id in ids]


@router.post("/experiment_evaluations")
async def put_evaluations(request: Request) -> int:
    rows = (await request.json())["data"]
    for row in rows:
        _parse_times(row)
        row.update(row.pop("result"), metadata={}, experiment_run_id=_row_id(row["experiment_run_id"]))
    async with request.app.state.db() as session:
        ids = await _insert(session, ExperimentRunAnnotation, rows, ("experiment_run_id", "name"))
    request.state.event_queue.put(ExperimentRunAnnotationInsertEvent(ids))
    return len(rows)


@router.post("/span_annotations")
async def put_annotations(request: Request) -> int:
    rows = (await request.json())["data"]
    async with request.app.state.db() as session:
        wanted = Span.span_id.in_({row["span_id"] for row in rows})
        row_ids = dict((await session.execute(select(Span.span_id, Span.id).where(wanted))).all())
        for row in rows:
            row.update(row.pop("result"), metadata={}, source="API", updated_at=datetime.now(UTC))
            row["span_rowid"] = row_ids[row.pop("span_id")]
        ids = await _insert(session, SpanAnnotation, rows, ("name", "span_rowid", "identifier"))
    request.state.event_queue.put(SpanAnnotationInsertEvent(ids))
    return len(rows)


@router.post("/projects/{project_id}/traces")
async def add_traces(request: Request, project_id: str) -> int:
    """New and whole traces, in OTLP: each is a root span, sent last, and its children."""
    traces: dict[str, list[Any]] = {}
    for group in TracesData.FromString(await request.body()).resource_spans:
        for span in map(decode_otlp_span, group.scope_spans[0].spans):
            traces.setdefault(span.context.trace_id, []).append(span)
    project = _row_id(project_id)
    async with request.app.state.db() as session:
        trace_rows = await _trace_rows(session, project, [spans[-1] for spans in traces.values()])
        trace_ids = await _insert(session, Trace, trace_rows)
        rows = []
        for trace_id, spans in zip(trace_ids, traces.values(), strict=True):
            rows += _span_rows(trace_id, spans)
        ids = await _insert(session, Span, rows)
        for row_id, row in zip(ids, rows, strict=True):
            if not should_calculate_span_cost(row["attributes"]):
                continue
            cost = request.app.state.span_cost_calculator.calculate_cost(row["start_time"], row["attributes"])
            if cost:
                cost.span_rowid, cost.trace_rowid = row_id, row["trace_rowid"]
                session.add(cost)
    request.state.event_queue.put(SpanInsertEvent((project,)))
    return len(ids)


async def _trace_rows(session: Any, project: int, roots: list[Any]) -> list[Json]:
    """The traces of these root spans. Their conversations are made, or lengthened."""
    rows = []
    conversations: dict[str, list[Json]] = {}
    for root in roots:
        row = {"project_rowid": project, "project_session_rowid": None, "trace_id": root.context.trace_id}
        row.update(start_time=root.start_time, end_time=root.end_time)
        rows.append(row)
        if session_id := get_attribute_value(root.attributes, "session.id"):
            conversations.setdefault(session_id, []).append(row)
    for session_id, traces in conversations.items():
        statement = insert(ProjectSession).values(
            session_id=session_id,
            project_id=project,
            start_time=min(row["start_time"] for row in traces),
            end_time=max(row["end_time"] for row in traces),
        )
        widened = {
            "start_time": func.min(ProjectSession.start_time, statement.excluded.start_time),
            "end_time": func.max(ProjectSession.end_time, statement.excluded.end_time),
        }
        statement = statement.on_conflict_do_update(["session_id"], set_=widened)
        row_id = await session.scalar(statement.returning(ProjectSession.id))
        for row in traces:
            row["project_session_rowid"] = row_id
    return rows


def _span_rows(trace_rowid: int, spans: list[Any]) -> list[Json]:
    rows = []
    for span in spans:
        row = {
            "trace_rowid": trace_rowid,
            "span_id": span.context.span_id,
            "parent_id": span.parent_id,
            "name": span.name,
            "span_kind": span.span_kind.value,
            "start_time": span.start_time,
            "end_time": span.end_time,
            "attributes": span.attributes,
            "events": [],
            "status_code": span.status_code.value,
            "status_message": span.status_message,
            "cumulative_error_count": int(span.status_code.value == "ERROR"),
        }
        for side in ("prompt", "completion"):
            tokens = get_attribute_value(span.attributes, f"llm.token_count.{side}") or 0
            row[f"llm_token_count_{side}"] = tokens if row["span_kind"] == "LLM" else None
            row[f"cumulative_llm_token_count_{side}"] = tokens
        rows.append(row)
    root = rows[-1]
    for column in root:
        if column.startswith("cumulative"):
            root[column] = sum(row[column] for row in rows)
    return rows


async def _insert(
    session: Any, model: Any, rows: list[Json], replace_by: Sequence[str] = ()
) -> tuple[int, ...]:
    """The ids of the rows written. SQLite numbers new rows as it inserts them, so that is their order.

    With `replace_by`, an annotation replaces the one that has those columns, unless a person wrote that.
    """
    table = model.__table__
    statement = insert(table)
    if replace_by:
        values = {name: statement.excluded[name] for name in rows[0]}
        by_a_program = table.c.annotator_kind != "HUMAN"
        statement = statement.on_conflict_do_update(replace_by, set_=values, where=by_a_program)
    return tuple(sorted(await session.scalars(statement.returning(table.c.id), rows)))


def _row_id(node_id: str) -> int:
    return int(GlobalID.from_id(node_id).node_id)


def _parse_times(row: Json) -> None:
    for column in ("start_time", "end_time"):
        row[column] = datetime.fromisoformat(row[column])
