"""Run folders that the released evalkit wrote open whole in every command."""

import json
import shutil
from pathlib import Path

import pytest

from evalkit.cli import main
from evalkit.runs.folder import Run, find_runs

FIXTURES = Path(__file__).with_name("format_1")
FOLDERS = ["judged", "interrupted", "with_agent", "bypassed", "log"]


@pytest.fixture(autouse=True)
def old_runs(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)
    for file in tmp_path.rglob("run.json"):
        file.write_text(file.read_text().replace("/FOLDER", tmp_path.as_posix()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALKIT_HOME", str(tmp_path / "home"))


def rows(file):
    return [json.loads(line) for line in file.read_text().splitlines()]


def on_disk():
    return {file: file.read_bytes() for name in FOLDERS for file in Path(name).rglob("*") if file.is_file()}


def declared_format(run):
    return json.loads((run.path / "run.json").read_text())["format"]


@pytest.mark.parametrize("name", FOLDERS)
def test_every_turn_and_verdict_is_read_as_it_was_stored(name):
    for run in find_runs([name]):
        for row, scored in zip(rows(run.path / "turns.jsonl"), run, strict=True):
            turn = scored.turn.data()
            if turn.pop("bypassed", False):
                turn["source"]["bypassed"] = "the bridge"
            assert turn == row["turn"]
            for stage, old in row["scores"]["stages"].items():
                verdict = scored.scores.stages[stage]
                assert verdict.but(findings=[]).data() == old
                reasons = [finding.reason for finding in verdict.findings]
                assert reasons == ([old["reason"]] if old["verdict"] == "fail" else [])


def test_old_votes_are_kept_and_decide_nothing():
    run = Run("judged/gated")
    stored = [row["judgement"] for row in rows(run.path / "judgements.jsonl")]
    assert [scored.judgement.data() for scored in run] == stored
    assert all(scored.scores == scored.checked for scored in run)


@pytest.mark.parametrize(
    "command",
    [
        "report judged --out report.html",
        "report log --out report.html",
        "report interrupted --out report.html",
        "compare judged",
        "compare judged/as-shipped bypassed",
        "inspect judged/gated tricky",
        "inspect log chat --turn 1",
        "audit judged/gated",
        "draft log",
        "score log --out copy",
    ],
)
def test_a_command_that_reads_changes_nothing(command):
    before = on_disk()
    assert main(command.split()) == 0
    assert on_disk() == before


@pytest.mark.parametrize("name", ["interrupted", "with_agent"])
def test_a_resume_keeps_the_old_turn_and_declares_the_new_format(name, stand_in):
    [[old]] = find_runs([name])
    assert main(["experiment", "--resume", name]) in (0, 3)  # the agent goes round the bridge in one case
    [run] = find_runs([name])
    turns = {scored.turn.case_id: scored.turn for scored in run}
    assert turns["where"] == old.turn
    assert "tricky" in turns
    assert declared_format(run) == 2


def test_a_new_vote_declares_the_new_format():
    run = Run("judged/gated")
    scored = next(iter(run))
    run.append_judgement(scored.turn, scored.judgement)
    assert declared_format(run) == 2


@pytest.mark.parametrize("name", FOLDERS)
def test_scoring_again_keeps_every_turn_and_vote(name):
    def recorded():
        return [(scored.turn, scored.judgement) for run in find_runs([name]) for scored in run]

    before = recorded()
    assert main(["score", name]) == 0
    assert recorded() == before
    assert {declared_format(run) for run in find_runs([name])} == {2}


def test_checks_that_the_old_run_does_not_name_are_asked_for(capsys):
    file = Path("log/run.json")
    file.write_text(json.dumps(json.loads(file.read_text()) | {"settings": {}}))
    before = on_disk()
    assert main(["score", "log"]) == 2
    assert "failed said_goodbye" in capsys.readouterr().err
    assert on_disk().items() >= before.items()
    assert main(["score", "log", "--checks", "checks.py"]) == 0
    assert list(Run("log"))[-1].scores.stages["grounding"].reason == "said_goodbye"
