"""Scoring a real Phoenix's project, and its exports."""

import json
import time
import uuid
from datetime import UTC, datetime

import httpx
import pytest

from evalkit.cli import main
from evalkit.logs import read_log
from tests.support.logs import ASKED, LOOKUP, REPLY, lookup_trace, story
from tests.support.phoenix import get, wait_until


def send(phoenix, project, reply, hours_ago):
    """Returns the id of the trace's root."""
    spans = lookup_trace(reply, trace=uuid.uuid4().hex)
    ids = {span["name"]: uuid.uuid4().hex[:16] for span in spans}
    for span in spans:
        span["context"]["span_id"], span["parent_id"] = ids[span["name"]], ids.get(span["parent_id"])
        span |= {"span_kind": span["attributes"].pop("openinference.span.kind"), "status_code": "OK"}
        for key in ("start_time", "end_time"):
            moment = span[key] - 1.8e9 + time.time() - hours_ago * 3600
            span[key] = datetime.fromtimestamp(moment, UTC).isoformat()
    httpx.post(
        f"{phoenix.url}/v1/projects/{project}/spans", json={"data": spans}, trust_env=False
    ).raise_for_status()
    return ids["root"]


@pytest.fixture
def project(phoenix):
    name = f"shop-{uuid.uuid4().hex[:8]}"
    httpx.post(f"{phoenix.url}/v1/projects", json={"name": name}, trust_env=False).raise_for_status()
    roots = [
        send(phoenix, name, reply, age) for reply, age in [(REPLY, 48), (REPLY, 2), ("It is ZX-99812.", 1)]
    ]
    wait_until(lambda: len(get(phoenix, f"projects/{name}/spans")) == 12)
    return name, roots


def test_verdicts_land_on_the_roots_once(phoenix, project, capsys):
    name, roots = project

    def marks(*flags):
        assert main(["score", "--project", name, "--since", "24h", "--json", "--strict", *flags]) == 0
        lines = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
        assert [line["source"]["span_id"] for line in lines] == roots[1:]
        return get(phoenix, f"projects/{name}/span_annotations", span_ids=roots, limit=100)

    assert marks("--read-only") == marks("--no-phoenix") == []
    first = marks()
    stages = {row["span_id"]: row["result"]["label"] for row in first if row["name"] == "failed_stage"}
    assert stages == {roots[1]: "none", roots[2]: "grounding"}
    assert marks() == first
    assert main(["draft", "--project", name, "--span", roots[2]]) == 0
    assert ASKED in capsys.readouterr().out


def test_phoenix_exports(phoenix, project, tmp_path):
    from phoenix.client import Client

    name, roots = project
    frame = Client(base_url=phoenix.url).spans.get_spans_dataframe(project_identifier=name)
    frame.to_json(tmp_path / "lines.jsonl", orient="records", lines=True, date_format="iso")
    frame.to_json(tmp_path / "columns.json", date_format="iso")
    frame.to_parquet(tmp_path / "spans.parquet")
    for path in ("spans", "spans/otlpv1"):
        page = {"data": get(phoenix, f"projects/{name}/{path}"), "next_cursor": None}
        (tmp_path / f"{path.replace('/', '-')}.json").write_text(json.dumps(page))
    files = list(tmp_path.glob("*.*"))
    assert len(files) == 5
    for file in files:
        turns = [turn for turn, _ in read_log(file)]
        assert [turn.source.span_id for turn in turns] == roots, file.name
        assert (story(turns[0]), len(turns[0].setup.tools)) == (LOOKUP, 2), file.name


def test_a_trend_reads_the_project_by_day_and_writes_nothing(phoenix, project, capsys):
    name, roots = project
    assert main(["trend", "--project", name, "--json"]) == 0
    periods = json.loads(capsys.readouterr().out)["periods"]
    assert len(periods) > 1 and sum(period["turns"] for period in periods) == 3
    assert get(phoenix, f"projects/{name}/span_annotations", span_ids=roots) == []
