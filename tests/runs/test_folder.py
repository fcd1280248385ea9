"""The run folder stores each message once, and survives a kill at any point."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.records import (
    STAGES,
    BadInputError,
    Exchange,
    History,
    IncompleteError,
    RunInfo,
    ScoredTurn,
    Scores,
    Step,
    Turn,
    Verdict,
)
from evalkit.runs.folder import Run, find_runs

INFO = RunInfo(suite="log", variant="log", name="log")


def scores(verdict="pass"):
    return Scores(stages=dict.fromkeys(STAGES, Verdict(verdict=verdict)))


def conversation(name, length):
    history, turns = History(), []
    for index in range(length):
        exchange = Exchange(user=f"{name} asks {index}.", steps=[Step(text="Yes")], reply="Yes")
        turn = Turn(case_id=name, index=index, history=history, **dict(exchange))
        turns.append(ScoredTurn(turn=turn, checked=scores()))
        history = history.then(exchange)
    return turns


def text_of(folder):
    return "".join(file.read_text() for file in folder.glob("*.jsonl"))


def test_each_message_is_stored_once_and_read_once(tmp_path):
    pairs = zip(conversation("a", 30), conversation("b", 30)[::-1], strict=True)
    turns = [turn for pair in pairs for turn in pair]
    read = list(Run.write(tmp_path, INFO, [], turns))
    assert read == turns
    assert text_of(tmp_path).count("a asks 0.") == 1
    assert read[2].turn.history[0] is read[-2].turn.history[0]


def test_a_history_that_is_no_turn_is_stored_once_across_commands(tmp_path):
    last = conversation("a", 3)[-1]
    Run.create(tmp_path, INFO).append(last)
    Run(tmp_path).append(last.but(turn=last.turn.but(repetition=2)))
    assert [scored.turn.history for scored in Run(tmp_path)] == [last.turn.history] * 2
    assert text_of(tmp_path).count("a asks 0.") == 1


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 5), st.text("ab", max_size=4)), min_size=1), st.booleans())
def test_any_tree_of_conversations_reads_back_as_last_written(tmp_path_factory, writes, rewritten):
    run, expected = Run.create(tmp_path_factory.mktemp("run"), INFO), {}
    for index, said in writes:
        turn = Turn(index=index, user=said[-1:], history=[Exchange(user=word) for word in said[:-1]])
        expected[index] = ScoredTurn(turn=turn, checked=scores())
        run.append(expected[index])
    if rewritten:
        run.replace(INFO, [], run)
    assert {scored.turn.index: scored for scored in Run(run.path)} == expected


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\n\n"])
def test_other_spacing_key_order_and_line_ends_are_read_and_appended_to(tmp_path, end):
    *turns, later = conversation("a", 4)
    Run.write(tmp_path, INFO, [], turns)
    file = tmp_path / "turns.jsonl"
    lines = [json.dumps(json.loads(line), sort_keys=True) for line in file.read_text().splitlines()]
    file.write_bytes(end.join(lines).encode("utf-8-sig"))
    assert list(Run(tmp_path)) == turns
    Run(tmp_path).append(later)
    assert list(Run(tmp_path)) == [*turns, later]


def test_a_run_cut_anywhere_keeps_its_whole_turns_and_takes_the_rest(tmp_path):
    turns = conversation("a", 3)
    Run.write(tmp_path, INFO, [], turns)
    file = tmp_path / "turns.jsonl"
    whole = file.read_bytes()
    for size in range(0, len(whole), 41):
        file.write_bytes(whole[:size])
        run = Run(tmp_path)
        for scored in turns[len(list(run)) :]:
            run.append(scored)
        assert file.read_bytes() == whole


def test_a_missing_exchange_is_named_by_file_and_line(tmp_path):
    Run.write(tmp_path, INFO, [], conversation("a", 3))
    file = tmp_path / "turns.jsonl"
    file.write_text(file.read_text().partition("\n")[2])
    with pytest.raises(BadInputError, match=r"turns.jsonl:1: .*the exchange before it"):
        list(Run(tmp_path))


def interrupted(turns):
    yield from turns
    raise KeyboardInterrupt


def test_an_unfinished_write_opens_nowhere_and_may_be_done_again(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        Run.write(tmp_path, INFO, [], interrupted(conversation("a", 2)))
    with pytest.raises(IncompleteError, match="has not finished"):
        find_runs([tmp_path])
    assert list(Run.write(tmp_path, INFO, [], conversation("b", 1))) == conversation("b", 1)


def test_an_interrupted_replacement_leaves_the_old_run(tmp_path):
    turns = conversation("a", 3)
    run = Run.write(tmp_path, INFO, [], turns)
    with pytest.raises(KeyboardInterrupt):
        run.replace(INFO.but(name="new"), [], interrupted(old.but(checked=scores("fail")) for old in run))
    assert (Run(tmp_path).info, list(Run(tmp_path))) == (INFO, turns)


def test_a_replacement_killed_between_two_files_counts_whole(tmp_path, monkeypatch):
    run = Run.write(tmp_path, INFO, [], conversation("a", 3))
    new = [old.but(checked=scores("fail")) for old in run]

    def replace(file, target):
        if target.name == "turns.jsonl":
            raise KeyboardInterrupt
        os.replace(file, target)  # noqa: PTH105

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace)
        run.replace(INFO.but(name="new"), [], new)
    run = Run(tmp_path)
    assert (run.info.name, list(run)) == ("new", new)
    with run.locked():
        run.append(conversation("b", 1)[0])
    assert list(Run(tmp_path)) == new + conversation("b", 1)


def test_a_change_of_directory_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = Run.create(Path("out"), INFO)
    monkeypatch.chdir(tmp_path.parent)
    run.append(conversation("a", 1)[0])
    assert (len(list(Run(tmp_path / "out"))), run.shown) == (1, Path("out"))


def test_the_users_own_files_are_not_written_over(tmp_path):
    (tmp_path / "cases.jsonl").write_text("mine")
    with pytest.raises(BadInputError, match="already holds a file named cases"):
        Run.create(tmp_path, INFO)
    assert (tmp_path / "cases.jsonl").read_text() == "mine"
