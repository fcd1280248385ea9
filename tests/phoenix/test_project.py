from datetime import UTC, datetime

import pytest

from evalkit.phoenix import project
from evalkit.records import BadInputError
from tests.support.phoenix import (
    HTTP,
    Relay,
    doubted,
    get,
    make_run,
    post,
    published,
    rich_turn,
    shown_by,
    wait_until,
)
from tests.support.scored import scored

NOON = 1.79e9


def test_traces_come_whole_and_paged_since_a_time(embedded_phoenix, tmp_path, monkeypatch):
    monkeypatch.setattr(project, "_TRACES_A_PAGE", 2)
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
    with pytest.raises(BadInputError, match=f"did you mean '{run.info.suite}'"):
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
    assert [link.name for link in links] == ["failed", "grounding", "judged incorrect"]

    # A person comments on one of ours, and then the turn is scored again.
    comment = {"label": "fail", "score": 0, "explanation": "The date is right."}
    edit = {"span_id": "b" * 16, "name": "6_grounding", "identifier": "evalkit", "annotator_kind": "HUMAN"}
    post(phoenix, "span_annotations", {"data": [edit | {"result": comment}]})
    (link,) = project.write_verdicts(phoenix, "live", [doubted("x", source={"span_id": "b" * 16})])
    assert (link.name, shown_by(phoenix, link.url)) == ("doubted", ["request"])
    project.write_verdicts(phoenix, "live", [scored("x", source={"span_id": "b" * 16})])
    assert shown_by(phoenix, link.url) == []
    rows = get(phoenix, "projects/live/span_annotations", span_ids="b" * 16, limit=100)
    assert [row["result"] for row in rows if row["name"] == "6_grounding"] == [comment]
