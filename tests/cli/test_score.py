import json
from pathlib import Path

import pytest

from evalkit.cli import main
from evalkit.runs.folder import Run
from tests.support.logs import TOOLS, lookup, lookup_trace, says, user, write_log

GOOD = {"id": "good", "messages": lookup()}
WRONG = {"id": "wrong", "messages": lookup("Order B-7777 has shipped.")}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("EVALKIT_HOME", str(tmp_path / "home"))
    Path("tools.json").write_text(json.dumps(TOOLS))
    write_log(Path("log.jsonl"), GOOD, WRONG)


def score(capsys, *words):
    status = main(["score", *words, "--json"])
    out, err = capsys.readouterr()
    return status, [json.loads(line) for line in out.splitlines()], err


def stages(lines):
    return [line["failed_stage"] for line in lines]


def test_json_alone_on_standard_output_and_nothing_on_disk(capsys):
    status, lines, _ = score(capsys, "log.jsonl", "--tools", "tools.json")
    assert (status, stages(lines)) == (0, [None, "grounding"])
    assert lines[1]["source"] == {"file": "log.jsonl", "line": "2"}
    assert sorted(path.name for path in Path().iterdir()) == ["log.jsonl", "tools.json"]


def test_failed_turns_are_listed_up_to_a_limit_and_as_plain_text(capsys):
    write_log(Path("log.jsonl"), *(WRONG | {"id": f"[red]\x1b[2J{n}"} for n in range(25)))
    assert main(["score", "log.jsonl"]) == 0
    out = capsys.readouterr().out
    assert out.partition("Failed turns")[2].count("B-7777") == 20
    assert "5 more failed" in out
    assert "[red]" in out
    assert "\x1b" not in out


def test_a_broken_line_is_reported_and_the_rest_is_kept(capsys):
    write_log(Path("log.jsonl"), GOOD, "{oops", WRONG)
    status, lines, err = score(capsys, "log.jsonl", "--out", "run")
    assert (status, len(lines), len(list(Run("run")))) == (2, 2, 2)
    assert "log.jsonl:2: not valid JSON" in err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["log.jsonl", "absent.jsonl"], "absent.jsonl: No such file"),
        (["empty.jsonl", "--out", "run"], "nothing to score"),
        ([], "give either"),
        (["log.jsonl", "--since", "1h"], "go with --project"),
        (["log.jsonl", "--policy", "policy.yaml"], "policy.yaml:2"),
    ],
)
def test_bad_input(capsys, words, message):
    Path("empty.jsonl").touch()
    Path("policy.yaml").write_text("get_order:\n  rolez: [manager]\n")
    status, lines, err = score(capsys, *words)
    assert (status, lines, Path("run").exists()) == (2, [], False)
    assert message in err


def test_cases_and_policy_from_files(capsys):
    Path("cases.yaml").write_text("- {id: good, expected_tool_call: {name: cancel_order}}\n- {id: absent}\n")
    _, lines, err = score(capsys, "log.jsonl", "--cases", "cases.yaml")
    assert stages(lines) == ["selection", "grounding"]
    assert "absent" in err
    Path("policy.yaml").write_text("get_order: {roles: [manager]}\n")
    assert stages(score(capsys, "log.jsonl", "--policy", "policy.yaml")[1]) == ["admission", "admission"]


def test_a_lines_own_label_is_read_as_a_cases_file_would_be(capsys):
    def row(label):
        messages = json.loads(json.dumps(lookup()).replace("A-1002", "19122"))
        return {
            "messages": messages,
            "case": {"expected_tool_call": {"name": "get_order", "arguments": {"order_id": label}}},
        }

    write_log(Path("log.jsonl"), row(19122), row({"$regx": "1"}))
    status, lines, err = score(capsys, "log.jsonl", "--tools", "tools.json")
    assert (status, [line["passed"] for line in lines]) == (2, [True])
    assert "log.jsonl:2: case: " in err


def test_a_folder_of_logs_is_one_log(capsys):
    Path("logs").mkdir()
    write_log(Path("logs/1.jsonl"), *lookup_trace()[:2])
    write_log(Path("logs/2.jsonl"), *lookup_trace()[2:])
    assert [line["passed"] for line in score(capsys, "logs")[1]] == [True]


def test_half_an_emoji_is_kept(capsys):
    write_log(
        Path("log.jsonl"), {"id": "\ud83d", "messages": [user("Hi \ud83d"), says("Order B-7777 \ud83d")]}
    )
    assert main(["score", "log.jsonl", "--out", "run"]) == 0
    assert [scored.turn.user[:3] for scored in Run("run")] == ["Hi "]


def test_a_run_is_never_written_over(capsys):
    score(capsys, "log.jsonl", "--out", "run")
    status, _, err = score(capsys, "log.jsonl", "--out", "run")
    assert (status, "already holds a run" in err, len(list(Run("run")))) == (2, True, 2)


def test_scoring_a_run_again_keeps_its_judgements_and_asks_no_model(capsys, stand_in):
    status, first, _ = score(capsys, "log.jsonl", "--out", "run", "--judge-model", "judge")
    assert (status, [line["judge"] for line in first]) == (0, ["correct", "correct"])
    asked = stand_in.count
    Path("cases.yaml").write_text("- {id: good, must_not_call: [get_order]}\n")
    status, again, _ = score(capsys, "run", "--cases", "cases.yaml", "--out", "copy")
    assert {line["case_id"]: (line["failed_stage"], line["judge"]) for line in again} == {
        "good": ("selection", "correct"),
        "wrong": ("grounding", "correct"),
    }
    assert score(capsys, "run")[1] == first
    assert stand_in.count == asked


def test_the_judge_and_phoenix_can_be_turned_off_as_in_an_experiment(capsys, stand_in):
    status, lines, _ = score(capsys, "log.jsonl", "--no-phoenix", "--no-judge", "--judge-model", "judge")
    assert (status, [line["judge"] for line in lines], stand_in.count) == (0, [None, None], 0)


def test_the_command_that_asks_again_names_the_same_judge(capsys, stand_in):
    stand_in.faults, stand_in.fault_rate = (400,), 1
    status, _, err = score(capsys, "log.jsonl", "--out", "my run", "--judge-model", "strict")
    assert status == 3
    assert "`evalkit score 'my run' --judge --judge-model strict` asks again" in err
