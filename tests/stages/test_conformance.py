import json
from pathlib import Path

import pytest

from evalkit.logs import read_log
from evalkit.records import Setup
from evalkit.stages import score
from evalkit.wire import read_tool

FOLDER = Path(__file__).parent / "conformance"
ROWS = [json.loads(line) for line in (FOLDER / "turns.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.fixture(scope="module")
def scores():
    tools = [read_tool(tool, "tools.json") for tool in json.loads((FOLDER / "tools.json").read_text())]
    turns = read_log(FOLDER / "turns.jsonl", setup=Setup(tools=tools))
    return {turn.case_id: score(turn, case) for turn, case in turns}


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_conformance(row, scores):
    got, want = scores[row["id"]], row["want"]
    assert got.outcome != "error", got
    assert got.failed_stage == want["failed_stage"], got
    if "reason" in want:
        assert got.stages[got.failed_stage].reason == want["reason"]
    for stage, verdict in want.get("verdicts", {}).items():
        assert got.stages[stage].verdict == verdict
