import asyncio
from datetime import UTC, datetime

import pytest

from evalkit.phoenix import project
from evalkit.phoenix.people import Annotation, human_annotations
from evalkit.records import BadInputError
from tests.support.phoenix import HTTP, Relay, Stored, get, make_run, published, rich_turn, wait_until
from tests.support.scored import scored

NOON = 1.79e9


def post(phoenix, path, body):
    HTTP.post(f"{phoenix.url}/v1/{path}", params={"sync": True}, json=body).raise_for_status()


def test_traces_come_whole_and_paged_since_a_time(embedded_phoenix, tmp_path, monkeypatch):
    monkeypatch.setattr(project, "_TRACES", 2)
    run = make_run(
        tmp_path / "gated", [rich_turn(f"c{n}", started=NOON + 10 * n) for n in range(6)], suite="paged"
    )
    published(embedded_phoenix, run)
    since = datetime.fromtimestamp(NOON + 0.5, UTC)  # in the middle of the first
    traces = list(project.read_traces(embedded_phoenix, run.info.suite, since))
    cases = [[span["attributes"]["metadata.case"] for span in spans] for spans in traces]
    assert cases == [[f"c{n}"] * 10 for n in range(1, 6)]
    assert (
        project.read_trace(embedded_phoenix, run.info.suite, traces[0][3]["context"]["span_id"]) == traces[0]
    )
    with pytest.raises(BadInputError, match="has no span 'ab'"):
        project.read_trace(embedded_phoenix, run.info.suite, "ab")
    with pytest.raises(BadInputError, match=f"nearest are '{run.info.suite}'"):
        next(project.read_traces(embedded_phoenix, run.info.suite + "x"))


def test_verdicts_go_on_the_projects_own_spans_once_and_spare_its_annotations(phoenix):
    span = {"name": "request", "span_kind": "AGENT", "status_code": "OK"}
    span |= {"start_time": "2026-01-01T00:00:00Z", "end_time": "2026-01-01T00:00:01Z"}
    post(
        phoenix,
        "projects/live/spans",
        {"data": [span | {"context": {"trace_id": "a" * 32, "span_id": "b" * 16}}]},
    )
    wait_until(lambda: HTTP.get(f"{phoenix.url}/v1/projects/live/spans").text.count("b" * 16))
    theirs = {"span_id": "b" * 16, "name": "judge", "annotator_kind": "LLM", "result": {"label": "theirs"}}
    post(phoenix, "span_annotations", {"data": [theirs]})
    turn = scored("x", "grounding", votes="iic", source={"span_id": "b" * 16})
    with Relay(phoenix) as relay:
        links = project.write_verdicts(relay.phoenix, "live", [turn])
        relay.writes.clear()
        project.write_verdicts(relay.phoenix, "live", [turn])
        project.write_verdicts(relay.phoenix, "live", [turn.model_copy(update={"judgement": None})])
        assert relay.writes == []
    rows = get(phoenix, "projects/live/span_annotations", span_ids="b" * 16, limit=100)
    assert sorted(row["result"]["label"] for row in rows if row["name"] == "judge") == ["incorrect", "theirs"]
    assert len(rows) == 14
    assert [link.label for link in links] == ["failed", "grounding", "judged incorrect"]


def test_peoples_annotations_are_read_and_survive_publishing(embedded_phoenix, tmp_path):
    phoenix, run = (
        embedded_phoenix,
        make_run(tmp_path / "gated", [scored(case, votes="ccc") for case in "abcd"]),
    )
    assert asyncio.run(human_annotations(phoenix, run)) == {}
    result = published(phoenix, run)
    ids = {case: Stored(result).root(case)["context"] for case in "abc"}
    said = {"name": "review", "annotator_kind": "HUMAN", "result": {"label": "incorrect", "score": 0}}
    post(phoenix, "span_annotations", {"data": [said | {"span_id": ids["a"]["span_id"]}]})
    post(phoenix, "trace_annotations", {"data": [said | {"trace_id": ids["b"]["trace_id"]}]})
    rows = get(phoenix, f"experiments/{result.experiment['id']}/runs")
    (row,) = (row for row in rows if row["trace_id"] == ids["c"]["trace_id"])
    times = {"start_time": row["start_time"], "end_time": row["end_time"]}
    post(phoenix, "experiment_evaluations", said | times | {"experiment_run_id": row["id"]})
    published(phoenix, run)
    expected = {(case, 1, 0): [Annotation("review", "incorrect", 0, None)] for case in "abc"}
    assert asyncio.run(human_annotations(phoenix, run)) == expected
