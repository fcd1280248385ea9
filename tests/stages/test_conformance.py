"""Small model-labelled conversations, each of which stands for a kind of input."""

import json
from pathlib import Path

import pytest

from evalkit.logs import read_log
from evalkit.records import Setup
from evalkit.stages import Scorer, score
from evalkit.wire import read_tool

FOLDER = Path(__file__).parent / "conformance"
ROWS = [json.loads(line) for line in (FOLDER / "turns.jsonl").read_text(encoding="utf-8").splitlines()]


@pytest.fixture(scope="module")
def turns():
    tools = [read_tool(tool, "tools.json") for tool in json.loads((FOLDER / "tools.json").read_text())]
    return {
        turn.case_id: (turn, case)
        for turn, case in read_log(FOLDER / "turns.jsonl", setup=Setup(tools=tools))
    }


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_strict_scoring_gives_the_labelled_verdicts(row, turns):
    got, want = Scorer(strict=True).score(*turns[row["id"]]), row["want"]
    assert got.outcome != "error", got
    assert got.failed_stage == want["failed_stage"], got
    if "reason" in want:
        assert got.stages[got.failed_stage].reason == want["reason"]
    for stage, verdict in want.get("verdicts", {}).items():
        assert got.stages[stage].verdict == verdict


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row["id"])
def test_by_default_only_a_guess_is_a_doubt_in_place_of_the_failure(row, turns):
    got, stage = score(*turns[row["id"]]), row["want"]["failed_stage"]
    if got.failed_stage != stage:
        assert got.failed_stage is None and got.doubted[0] == stage
        assert {finding.by for finding in got.stages[stage].findings} == {"heuristic"}


def test_no_good_turn_among_the_hard_ones_fails():
    outcomes = {
        (turn.case_id, turn.index): score(turn, case).outcome
        for turn, case in read_log(FOLDER / "hard.jsonl")
        if turn.case_id.startswith("good_")
    }
    assert len(outcomes) > 20 and set(outcomes.values()) == {"pass"}, outcomes
