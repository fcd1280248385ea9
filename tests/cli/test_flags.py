"""What holds for the flags of every command."""

import os
import subprocess
import sys

import pytest

import evalkit
from evalkit.cli import COMMANDS, main
from evalkit.runs.settings import OPTIONS, flag_of


def refused(capsys, command):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    return capsys.readouterr().err.splitlines()[-1]


def help_of(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    return capsys.readouterr().out


@pytest.mark.parametrize(
    "command",
    [
        "experiment --judge-model a --judge-model b",
        "experiment --tool-count 5 --tool-count 9",
        "test --baseline a --baseline=b",
        "score log --cases a --cases b",
    ],
)
def test_two_values_for_a_flag_that_takes_one_are_refused(capsys, command):
    assert "given twice" in refused(capsys, command)


def test_the_same_value_twice_is_no_mistake(shop, stand_in):
    assert shop("test", "--suite", "shop", "--suite", "shop", "--case", "where") == 0


@pytest.mark.parametrize(
    ("levels", "said"), [("retry_loop", "NAME=fail"), ("retry_loop=off,retry_loop=fail", "two levels")]
)
def test_a_malformed_level_is_refused(capsys, levels, said):
    assert said in refused(capsys, f"test --scoring {levels}")


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_takes_verbose(capsys, command):
    assert "--verbose" in help_of(capsys, command)


def test_every_setting_is_a_flag_and_a_documented_option(capsys):
    text = help_of(capsys, "experiment")
    assert [name for name in OPTIONS if flag_of(name) not in text] == ["routing"]
    assert [name for name in OPTIONS if f" {name}: " not in evalkit.run.__doc__] == []


def test_verbose_logs_the_run_and_shows_the_traceback_behind_an_error(shop, stand_in):
    assert shop("test", "--suite", "shop", "--case", "where", "--verbose") == 0
    assert "evalkit.runs.runner: " in shop.stderr
    assert shop("test", "--suite", "nowhere") == 2 and len(shop.stderr.splitlines()) == 1
    assert shop("--verbose", "test", "--suite", "nowhere") == 2
    assert "Traceback" in shop.stderr and shop.stderr.splitlines()[-1].startswith("evalkit: nowhere")


def test_the_list_of_commands_loads_no_library():
    program = (
        "import sys, atexit; atexit.register(lambda: print(*sys.modules)); import evalkit.cli as c; c.main()"
    )
    said = subprocess.run([sys.executable, "-c", program, "--help"], capture_output=True, text=True).stdout
    assert "experiment" in said and not {"pydantic", "rich", "asyncio"} & set(said.split())


def test_standard_output_that_cannot_encode_our_text_gives_no_traceback(shop, tmp_path):
    said = '[{"role": "user", "content": "Où est ☃?"}, {"role": "assistant", "content": ""}]'
    (tmp_path / "☃.jsonl").write_text(f'{{"id": "☃", "messages": {said}}}', encoding="utf-8")

    def output(*words):
        command, ascii_only = [sys.executable, "-m", "evalkit", *words], {"PYTHONIOENCODING": "ascii"}
        return subprocess.run(command, capture_output=True, check=True, env=os.environ | ascii_only).stdout

    assert b"\\u2603" in output("score", "☃.jsonl")
    assert "Où est ☃?" in output("draft", "☃.jsonl", "☃").decode()


@pytest.mark.parametrize(("command", "offered"), [("experiment", True), ("test", False)])
def test_only_experiment_offers_several_arms(capsys, command, offered):
    entries = {entry.split()[0]: entry for entry in help_of(capsys, command).split("\n  --")}
    for flag in ("model", "prompt", "profile", "variant"):
        assert ("repeatable" in entries[flag]) == offered
    assert (",all}" in entries["variant"]) == ("study" in entries) == offered
