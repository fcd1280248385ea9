import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.logs import files, read_log, read_rows
from evalkit.records import BadInputError, Case, Setup, Tool
from tests.support.logs import (
    ARGUMENTS,
    FOUND,
    LOOKUP,
    TOOLS,
    calls,
    lookup,
    lookup_trace,
    result,
    says,
    story,
    turns_of,
    user,
    write_log,
)

ROWS = [{"id": name, "messages": lookup(), "note": "café"} for name in "abc"]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)
DEEP = json.loads('{"a":' * 300 + "{}" + "}" * 300)
LAYOUTS = {
    "lines": LINES,
    "windows": "\ufeff\r\n" + LINES.replace("\n", "\r\n\r\n"),
    "array": json.dumps(ROWS),
    "indented": json.dumps(ROWS, indent=2),
    "array of lines": "[\n" + ",\n".join(map(json.dumps, ROWS)) + "\n]",
    "one after another": "\n".join(json.dumps(row, indent=1) for row in ROWS),
    "wrapped": json.dumps({"conversations": ROWS}, indent=1),
}


def read(path):
    broken = []
    return [turn.case_id for turn, _ in read_log(path, on_broken=broken.append)], broken


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout, pack):
    (tmp_path / "log").write_bytes(pack(LAYOUTS[layout].encode()))
    assert read(tmp_path / "log") == (["a", "b", "c"], [])


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("chunk", [2, 7, 64])
def test_an_array_is_read_across_chunks(tmp_path, monkeypatch, chunk, indent):
    monkeypatch.setattr(files, "_CHUNK", chunk)
    (tmp_path / "log").write_text(json.dumps(ROWS, indent=indent))
    assert read(tmp_path / "log") == (["a", "b", "c"], [])


ITEMS = [
    {"type": "message", **user()},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "call_id": "c", "name": "get_order", "arguments": ARGUMENTS},
    {"type": "function_call_output", "call_id": "c", "output": FOUND},
    {"type": "message", **says()},
]


@pytest.mark.parametrize("messages", [lookup(), ITEMS])
@pytest.mark.parametrize(
    "write",
    [json.dumps, lambda data: json.dumps(data, indent=1), lambda data: "\n".join(map(json.dumps, data))],
)
def test_bare_messages_are_one_conversation(tmp_path, write, messages):
    (tmp_path / "chat.json").write_text(write(messages))
    assert [story(turn) for turn, _ in read_log(tmp_path / "chat.json")] == [LOOKUP]


@pytest.mark.parametrize("place", [0, 1, 3])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"id": "x", "messages": [{"ro', "not valid JSON"),
        ("[INFO] started", "not valid JSON"),
        ("7", "expected a JSON object"),
        ('{"id": "x"}', "`messages`"),
        ('{"messages": "hello"}', "list of objects"),
        ('{"messages": []}', "no user or assistant"),
        ('{"messages": [{"role": "usr"}]}', "'usr'"),
        ('{"a":' * 100_000, "nested too deeply"),
        ({"messages": lookup(), "case": {"must_not_cal": []}}, "did you mean must_not_call"),
        ({"messages": lookup(), "case": {"match_mode": "exakt"}}, "'exact'"),
        ({"messages": lookup(), "policy": {"x": {"role": []}}}, "did you mean roles"),
        ({"messages": lookup(), "repetition": "first"}, "whole number"),
        ({"messages": lookup(), "tools": [{"name": "x", "parameters": DEEP}]}, "more than 64 levels"),
        ({"messages": lookup(), "case": {"expected_state": DEEP}}, "more than 64 levels"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_line_is_named_and_the_rest_is_read(tmp_path, line, cause, place):
    path = write_log(tmp_path / "log.jsonl", *ROWS[:place], line, *ROWS[place:])
    ids, (message,) = read(path)
    assert ids == ["a", "b", "c"]
    assert message.startswith(f"{path}:{place + 1}: ")
    assert cause in message
    with pytest.raises(BadInputError, match=f"log.jsonl:{place + 1}: "):
        list(read_log(path))


def test_what_comes_before_damage_is_read(tmp_path):
    path = tmp_path / "log"
    path.write_text(LAYOUTS["indented"].replace('"b"', "b"))
    ids, (message,) = read(path)
    assert (ids, message.endswith("nothing after it was read")) == (["a"], True)
    path.write_bytes(LINES.encode().replace("é".encode(), b"\xe9", 1))
    assert read(path) == (["b", "c"], [f"{path}:1: not UTF-8 text; save the file as UTF-8"])
    path.write_bytes(gzip.compress(LINES.encode())[:-8])
    ids, (message,) = read(path)
    assert (ids, "damaged" in message) == (["a", "b", "c"], True)


def test_a_case_scores_the_last_turn_and_no_case_scores_all():
    messages = [says("Hello!"), *lookup(), user("Thanks"), says("Welcome.")]
    assert [(turn.index, len(turn.history)) for turn in turns_of({"messages": messages})] == [(0, 1), (1, 2)]
    assert [turn.user for turn in turns_of({"messages": messages, "case": {}})] == ["Thanks"]
    case = Case(id="7")
    assert [found for _, found in read_rows([{"id": 7, "messages": messages}], "log", cases={"7": case})] == [
        case
    ]


def test_conversations_that_share_an_id_are_all_kept():
    row = {"id": "a", "messages": lookup()}
    assert [turn.repetition for turn in turns_of(row | {"repetition": 2}, row, row, row)] == [2, 1, 3, 4]


def test_a_lines_own_tools_and_policy_win():
    rows = [
        {"messages": lookup()},
        {"messages": lookup(), "tools": TOOLS, "policy": {"x": {"confirm": True}}},
    ]
    plain, own = (turn.setup for turn, _ in read_rows(rows, "log", Setup(tools=[Tool(name="given")])))
    assert (list(plain.tools_by_name), plain.policy) == (["given"], {})
    assert (list(own.tools_by_name), own.policy["x"].confirm) == (["get_order", "cancel_order"], True)
    assert turns_of(rows[0])[0].setup.tools is None


def test_an_inline_case_defines_tools_as_a_file_of_cases_does():
    (turn,) = turns_of({"messages": lookup(), "case": {"tools": TOOLS}})
    assert list(turn.setup.tools_by_name) == ["get_order", "cancel_order"]


def test_benchmark_runs():
    (tau,) = turns_of({"task_id": 4, "trial": 1, "traj": lookup()})
    assert (tau.key, story(tau)) == (("4", 2, 0), LOOKUP)
    messages = [user(), calls(), {"role": "tool", "id": "c1", "content": "gone", "error": True}]
    (tau2,) = turns_of(
        {"info": {"environment_info": {"policy": "Rules"}}, "simulations": [{"messages": messages}]}
    )
    assert (tau2.setup.system_prompt, tau2.calls[0].failed) == ("Rules", True)


def places(value, path=()):
    yield path
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from places(value[key], (*path, key))


SAMPLES = [
    {"id": "x", "messages": lookup(), "tools": TOOLS, "case": {}, "policy": {}, "repetition": 1},
    {
        "request": {"messages": [user(), calls(), result()]},
        "response": {"choices": [{"message": says()}], "usage": {}},
    },
    {"data": lookup_trace()},
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(
    path=st.sampled_from(list(places(SAMPLES))[1:]),
    wrong=st.sampled_from([None, True, -1, 1e400, "", "x", [], [1], [{}], {}, {"a": 1}]),
)
def test_no_wrong_value_ends_the_log(path, wrong):
    rows = parent = json.loads(json.dumps(SAMPLES))
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = wrong
    assert "a" in [turn.case_id for turn, _ in read_rows([*rows, ROWS[0]], "log", on_broken=[].append)]
