import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import evalkit
from evalkit.cli import main
from evalkit.runs.folder import Run
from tests.support.brain import finding
from tests.support.logs import REPLY, TOOLS, lookup, lookup_trace, says, user, write_log

GOOD = {"id": "good", "messages": lookup()}
WRONG = {"id": "wrong", "messages": lookup("")}
DOUBTED = {"id": "doubted", "messages": lookup("It has shipped, with tracking code ZX-99812.")}
CHECKS = """
from evalkit.stages import check, failed


@check("grounding")
def brief(context):
    if context.reply:
        return failed("too_long", "Say less.")
"""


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
    assert out.partition("Failed turns")[2].count("[2J") == 20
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
        (["log.jsonl", "--scoring", "empty_repli=off", "--out", "run"], "did you mean 'empty_reply'"),
        (["log.jsonl", "--trust-judge"], "--trust-judge goes with --judge"),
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


def test_the_command_that_asks_again_names_the_same_judge(capsys, stand_in, no_backoff):
    stand_in.faults, stand_in.fault_rate = (503,), 1
    status, _, err = score(capsys, "log.jsonl", "--out", "my run", "--judge-model", "strict")
    assert status == 3
    assert "`evalkit score 'my run' --judge --judge-model strict`" in err.splitlines()[-1]


def test_a_judge_that_refuses_every_turn_is_no_success_and_another_may_be_asked(capsys, stand_in):
    stand_in.faults, stand_in.fault_rate = (400,), 1
    status, _, err = score(capsys, "log.jsonl", "--out", "run", "--judge")
    assert (status, "voted on no turn" in err) == (3, True)
    stand_in.faults = ()
    assert [line["judge"] for line in score(capsys, "run", "--judge")[1]] == ["correct", "correct"]


def outcomes(lines):
    return [line["outcome"] for line in lines]


def test_a_doubt_is_counted_and_fails_only_when_asked(capsys):
    write_log(Path("log.jsonl"), DOUBTED)
    _, [line], err = score(capsys, "log.jsonl")
    assert "doubt" in err
    assert (line["outcome"], line["doubted"]) == ("pass", ["grounding"])
    assert outcomes(score(capsys, "log.jsonl", "--strict")[1]) == ["fail"]
    assert outcomes(score(capsys, "log.jsonl", "--scoring", "unsupported_value=fail")[1]) == ["fail"]
    [scored] = evalkit.score([DOUBTED], strict=True)
    assert scored.scores.outcome == "fail"


def test_a_lines_own_case_may_ignore_a_check_but_not_a_misspelt_one(capsys):
    rows = [WRONG | {"case": {"ignore": [name]}} for name in ("empty_reply", "empty_repli")]
    write_log(Path("log.jsonl"), *rows)
    status, lines, err = score(capsys, "log.jsonl")
    assert (status, outcomes(lines)) == (2, ["pass"])
    assert "log.jsonl:2" in err and "did you mean 'empty_reply'" in err


def test_a_run_remembers_its_levels_and_strictness_until_told_otherwise(capsys):
    write_log(Path("log.jsonl"), DOUBTED, WRONG)
    score(capsys, "log.jsonl", "--out", "run", "--strict", "--scoring", "empty_reply=off")
    assert outcomes(score(capsys, "run")[1]) == ["fail", "pass"]
    assert outcomes(score(capsys, "run", "--no-strict")[1]) == ["pass", "pass"]
    score(capsys, "run", "--scoring", "empty_reply=fail")
    assert outcomes(score(capsys, "run")[1]) == ["pass", "fail"]


def test_a_run_remembers_its_checks_and_is_not_scored_without_them(capsys):
    write_log(Path("log.jsonl"), GOOD)
    Path("checks.py").write_text(CHECKS)
    Path("other.py").touch()
    score(capsys, "log.jsonl", "--out", "run")
    score(capsys, "run", "--checks", "checks.py")
    assert outcomes(score(capsys, "run")[1]) == ["fail"]
    assert outcomes(score(capsys, "run", "--checks", "other.py")[1]) == ["fail"]
    Path("checks.py").rename("moved.py")
    status, _, err = score(capsys, "run")
    assert (status, "checks.py, which is gone" in err) == (2, True)
    assert outcomes(score(capsys, "run", "--checks", "moved.py")[1]) == ["fail"]


@pytest.mark.parametrize(
    "flags",
    [
        "--cases absent.yaml",
        "--checks absent.py",
        "--scoring nothing=off",
        "--tools tools.json",
        "--judge-model no-such-model",
        "--judge-model unpriced --max-cost 1",
    ],
)
def test_a_bad_option_leaves_no_copy(capsys, stand_in, flags):
    score(capsys, "log.jsonl", "--out", "run")
    status, _, _ = score(capsys, "run", "--out", "copy", *flags.split())
    assert (status, Path("copy").exists()) == (2, False)


STOPS = """
import os
from evalkit.stages import check, failed


@check("selection")
def stops(context):
    if context.turn.case_id == "wrong":
        os.kill(os.getpid(), {signal})
    return failed("stopped", "No.")
"""


@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_an_interruption_leaves_no_run_that_looks_whole_and_no_mixed_verdicts(capsys, how):
    Path("stops.py").write_text(STOPS.format(signal=int(getattr(signal, how))))

    def stopped(*words):
        command = [sys.executable, "-m", "evalkit", "score", *words, "--checks", "stops.py"]
        assert subprocess.run(command, capture_output=True, check=False).returncode in (3, -9)

    stopped("log.jsonl", "--out", "run")
    for command in ("report run", "score run", "inspect run good", "draft run", "compare run run"):
        assert main(command.split()) == 3
        assert "run is incomplete" in capsys.readouterr().err
    assert score(capsys, "log.jsonl", "--out", "run")[0] == 0
    before = Run("run").info, list(Run("run"))
    stopped("run")
    assert (Run("run").info, list(Run("run"))) == before


def test_checks_that_change_directory_lose_nothing(capsys):
    Path("checks.py").write_text("import os\nos.mkdir('elsewhere')\nos.chdir('elsewhere')\n")
    Path("cases.yaml").write_text("- {id: good}\n")
    out = Path("run").absolute()
    status, _, err = score(
        capsys, "log.jsonl", "--checks", "checks.py", "--cases", "cases.yaml", "--out", "run"
    )
    assert (status, len(list(Run(out))), "The turns are in run." in err) == (0, 2, True)


def test_a_known_secret_reaches_no_output_folder_or_judge(capsys, stand_in):
    key = stand_in.key
    messages = [
        {"role": "system", "content": key},
        user(key),
        says(key),
        user("Hi"),
        says("Hi"),
        *lookup(key),
    ]
    write_log(Path("log.jsonl"), {"messages": messages}, {"messages": messages, "repetition": key})
    _, lines, err = score(capsys, "log.jsonl", "--out", "run", "--judge", "--strict")
    assert main(["draft", "log.jsonl", "--turn", "2"]) == 0
    files = [file.read_text() for file in Path("run").iterdir()]
    assert key not in repr([lines, err, files, stand_in.requests, capsys.readouterr()])
    assert [scored.turn.history[0].user for scored in Run("run") if scored.turn.history] == ["[redacted]"] * 2


def test_nothing_is_sent_without_the_judge(capsys, stand_in):
    score(capsys, "log.jsonl", "--out", "run", "--strict")
    score(capsys, "run")
    evalkit.score("log.jsonl", trust_judge=True)
    assert stand_in.count == 0


def test_the_judge_says_what_it_will_send_and_stops_at_its_budget(capsys, stand_in):
    write_log(Path("log.jsonl"), *(GOOD | {"id": f"c{number}"} for number in range(4)))
    flags = "--judge", "--trust-judge", "--concurrency", "1"
    status, lines, err = score(capsys, "log.jsonl", "--out", "run", "--max-tokens", "1", *flags)
    assert (status, [line["judge"] for line in lines]) == (3, ["correct", None, None, None])
    assert "about 4 model requests" in err
    assert "with 3 turns to judge; `evalkit score run --judge --max-tokens 1 --trust-judge` goes on" in err
    status, lines, _ = score(capsys, "run", *flags)
    assert (status, [line["judge"] for line in lines]) == (0, ["correct"] * 4)


def test_a_judge_that_failed_its_exam_decides_nothing_until_it_is_trusted(capsys, stand_in):
    write_log(Path("log.jsonl"), GOOD)
    stand_in.brain.findings = lambda prompt, number: [finding("grounding", "unsupported", REPLY, None)]
    _, lines, err = score(capsys, "log.jsonl", "--out", "run", "--judge")
    assert (outcomes(lines), "failed its exam" in err) == (["pass"], True)
    [scored] = evalkit.score("run", judge=True, trust_judge=True)
    assert scored.scores.failed_stage == "grounding"


def test_a_long_conversation_is_stored_in_proportion_to_its_length(capsys):
    def stored(turns):
        messages = [message for number in range(turns) for message in lookup(f"Done {number}.")]
        write_log(Path("log.jsonl"), {"messages": messages})
        score(capsys, "log.jsonl", "--out", f"run{turns}")
        return sum(file.stat().st_size for file in Path(f"run{turns}").iterdir())

    assert stored(200) < 11 * stored(20)


@pytest.mark.parametrize(
    ("floor", "status"),
    [("50%", 0), ("0.51", 1), ("grounding=100%", 1), ("admission=0", 1), ("grouding=1", 2)],
)
def test_a_floor_sets_the_exit_status(capsys, floor, status):
    assert score(capsys, "log.jsonl", "--fail-under", floor)[0] == status


def test_a_missed_floor_outranks_an_unreadable_record(capsys):
    write_log(Path("log.jsonl"), GOOD, WRONG, "{broken")
    assert score(capsys, "log.jsonl", "--fail-under", "0.5")[0] == 2
    status, _, err = score(capsys, "log.jsonl", "--fail-under", "0.9")
    assert status == 1 and "FAIL passed at least 90%" in err and "1 record could not be read" in err


def test_a_check_that_crashes_passes_no_floor(capsys):
    Path("checks.py").write_text(CHECKS.replace('return failed("too_long", "Say less.")', "raise KeyError"))
    assert score(capsys, "log.jsonl", "--checks", "checks.py", "--fail-under", "0")[0] == 3
