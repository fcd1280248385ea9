"""Routes that the embedded server adds to Phoenix, each writing a batch in a few statements.

Phoenix takes runs and evaluations one a request, and spends several statements on a span. These routes store
the same rows through its own models. A publisher that gets any error from them uses the usual endpoints.
This module runs in the server's process alone.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from fastapi import APIRouter, Request
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
from phoenix.db import models
from phoenix.db.insertion.helpers import should_calculate_span_cost
from phoenix.server import dml_event
from phoenix.trace.attributes import get_attribute_value
from phoenix.trace.otel import decode_otlp_span
from sqlalchemy import select
from sqlalchemy.dialects.sqlite import insert
from strawberry.relay import GlobalID

from evalkit.records import Json

router = APIRouter(prefix="/evalkit")


@router.post("/experiments/{experiment_id}/runs")
async def add_runs(request: Request, experiment_id: str) -> list[str]:
    """New runs. Returns their ids, in order."""
    rows = [
        _timed(run)
        | {"experiment_id": _row(experiment_id), "dataset_example_id": _row(run["dataset_example_id"])}
        | {"output": {"task_output": run["output"]}}
        for run in (await request.json())["data"]
    ]
    async with request.app.state.db() as session:
        ids = await _insert(session, models.ExperimentRun, rows)
    request.state.event_queue.put(dml_event.ExperimentRunInsertEvent(ids))
    return [str(GlobalID("ExperimentRun", str(key))) for key in ids]


@router.post("/experiment_evaluations")
async def put_evaluations(request: Request) -> int:
    rows = [
        _unpacked(_timed(row)) | {"experiment_run_id": _row(row["experiment_run_id"])}
        for row in (await request.json())["data"]
    ]
    async with request.app.state.db() as session:
        ids = await _insert(session, models.ExperimentRunAnnotation, rows, ("experiment_run_id", "name"))
    request.state.event_queue.put(dml_event.ExperimentRunAnnotationInsertEvent(ids))
    return len(ids)


@router.post("/span_annotations")
async def put_annotations(request: Request) -> int:
    rows = list(map(_unpacked, (await request.json())["data"]))
    async with request.app.state.db() as session:
        wanted = models.Span.span_id.in_({row["span_id"] for row in rows})
        spans = dict((await session.execute(select(models.Span.span_id, models.Span.id).where(wanted))).all())
        for row in rows:
            row.update(span_rowid=spans[row.pop("span_id")], source="API", updated_at=datetime.now(UTC))
        ids = await _insert(session, models.SpanAnnotation, rows, ("name", "span_rowid", "identifier"))
    request.state.event_queue.put(dml_event.SpanAnnotationInsertEvent(ids))
    return len(ids)


@router.post("/projects/{project_id}/traces")
async def add_traces(request: Request, project_id: str) -> int:
    """New and whole traces, in OTLP: each is a root span, sent last, and its children."""
    traces: dict[str, list[Any]] = {}
    for group in TracesData.FromString(await request.body()).resource_spans:
        for span in map(decode_otlp_span, group.scope_spans[0].spans):
            traces.setdefault(span.context.trace_id, []).append(span)
    project, calculator = _row(project_id), request.app.state.span_cost_calculator
    rows = [
        {"project_rowid": project, "trace_id": key, "start_time": root.start_time, "end_time": root.end_time}
        for key, (*_, root) in traces.items()
    ]
    async with request.app.state.db() as session:
        trace_ids = await _insert(session, models.Trace, rows)
        pairs = [
            pair for key, own in zip(trace_ids, traces.values(), strict=True) for pair in _span_rows(key, own)
        ]
        ids = await _insert(session, models.Span, [row for _, row in pairs])
        for key, (span, row) in zip(ids, pairs, strict=True):
            priced = should_calculate_span_cost(span.attributes)
            if priced and (cost := calculator.calculate_cost(span.start_time, span.attributes)):
                cost.span_rowid, cost.trace_rowid = key, row["trace_rowid"]
                session.add(cost)
    request.state.event_queue.put(dml_event.SpanInsertEvent((project,)))
    return len(ids)


def _span_rows(trace_rowid: int, spans: list[Any]) -> list[tuple[Any, Json]]:
    rows = []
    for span in spans:
        row = {
            key: getattr(span, key) for key in ("name", "parent_id", "start_time", "end_time", "attributes")
        }
        row.update(trace_rowid=trace_rowid, span_id=span.context.span_id, span_kind=span.span_kind.value)
        row.update(status_code=span.status_code.value, status_message=span.status_message, events=[])
        row["cumulative_error_count"] = int(row["status_code"] == "ERROR")
        for side in ("prompt", "completion"):
            tokens = get_attribute_value(span.attributes, f"llm.token_count.{side}") or 0
            row[f"llm_token_count_{side}"] = tokens if row["span_kind"] == "LLM" else None
            row[f"cumulative_llm_token_count_{side}"] = tokens
        rows.append(row)
    rows[-1] |= {key: sum(row[key] for row in rows) for key in rows[-1] if key.startswith("cumulative")}
    return list(zip(spans, rows, strict=True))


async def _insert(
    session: Any, model: Any, rows: list[Json], replace_by: Sequence[str] = ()
) -> tuple[int, ...]:
    """The rows' ids. SQLite numbers new rows as it inserts them, so for those this is their order."""
    statement = insert(model.__table__)
    if replace_by:
        values = {name: statement.excluded[name] for name in rows[0]}
        statement = statement.on_conflict_do_update(replace_by, set_=values)
    return tuple(sorted(await session.scalars(statement.returning(model.__table__.c.id), rows)))


def _row(node_id: str) -> int:
    return int(GlobalID.from_id(node_id).node_id)


def _timed(row: Json) -> Json:
    return row | {key: datetime.fromisoformat(row[key]) for key in ("start_time", "end_time")}


def _unpacked(row: Json) -> Json:
    return {key: row[key] for key in row if key != "result"} | dict(row["result"]) | {"metadata": {}}
