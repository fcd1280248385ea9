"""Matchers, schemas, and labels read by them."""

import socket

import pytest

from evalkit.records import ExpectedCall, Result, Tool
from evalkit.stages.labels import label_problems
from evalkit.stages.matchers import ABSENT, BUILT_IN_MATCHERS
from evalkit.stages.results import is_empty
from tests.support.turns import call, said, turn

SHIP = Tool(
    name="ship",
    parameters={
        "type": "object",
        "properties": {"to": {"$ref": "#/$defs/place"}, "count": {"type": "integer", "minimum": 1}},
        "$defs": {
            "place": {"properties": {"zips": {"items": {"anyOf": [{"type": "string"}, {"type": "null"}]}}}}
        },
    },
)


@pytest.mark.parametrize(
    ("label", "right", "wrong"),
    [
        ({"a": [1, {"b": 2}]}, {"a": [1.0, {"b": 2}]}, {"a": [1, {"b": 2, "c": 3}]}),
        (0, 0.0, False),
        (None, None, ABSENT),
        ({"$text": "Café  Noir"}, "CAFENOIR", "cafe-noir"),
        ({"$text": "1 5"}, " 1  5", "15"),
        ({"$text": "ガス"}, "ｶﾞｽ", "カス"),
        ({"$contains": "kite"}, "Red Kites", ["kites"]),
        ({"$contains": {"$range": [1, 2]}}, [5, 2], [5, True]),
        ({"$regex": r"^A-\d+$"}, "A-12", "a-12"),
        ({"$range": [None, 5]}, 5, "4"),
        ({"$range": ["2027-01-01", "2027-01-31"]}, "2027-01-15", "2027-02-01"),
        ({"$unordered": [{"$any": True}, 1, 1]}, [1, 1, 2], [1, 2, 2]),
        ({"x": {"$optional": 1}}, {}, {"x": 2}),
        ({"$absent": True}, ABSENT, None),
        ({"$any": True}, None, ABSENT),
        ({"$any_of": [1, {"$absent": True}]}, ABSENT, True),
    ],
)
def test_matchers(label, right, wrong):
    assert BUILT_IN_MATCHERS.matches(right, label)
    assert not BUILT_IN_MATCHERS.matches(wrong, label)


def test_a_label_is_read_by_the_schema_at_any_depth():
    made = turn("To 90210", call("ship", {"to": {"zips": ["90210"]}, "count": 2}), tools=[SHIP])
    label = {"to": {"zips": {"$unordered": [{"$any_of": [90210, 10001]}]}}, "count": "2"}
    assert said("arguments", made, expected_tool_call={"name": "ship", "arguments": label}) == "pass"


@pytest.mark.parametrize(
    ("arguments", "severity", "words"),
    [
        ({"to": [{"$anyof": [1]}]}, "error", "the nearest is $any_of"),
        ({"count": {"$range": [5, 1]}}, "error", "low at most high"),
        ({"count": {"$regex": "("}}, "error", "no regular expression"),
        ({"count": {"$any": True, "x": 1}}, "error", "beside plain keys"),
        ({"count": 0}, "warning", "minimum"),
        ({"colour": "red"}, "warning", "no parameter colour"),
    ],
)
def test_label_problems(arguments, severity, words):
    [problem] = label_problems(ExpectedCall(name="ship", arguments=arguments), SHIP)
    assert problem.severity == severity
    assert words in problem.message


def test_a_partial_label_has_no_problem():
    assert (
        label_problems(ExpectedCall(name="ship", arguments={"count": {"$range": [1, 3]}, "to": {}}), SHIP)
        == []
    )


@pytest.mark.parametrize(
    ("schema", "arguments", "verdict"),
    [
        ({"properties": {}, "additionalProperties": False}, {"x": 1}, "unknown_parameter"),
        ({"properties": {}, "additionalProperties": {"type": "integer"}}, {"x": 1}, "pass"),
        ({"properties": {}, "additionalProperties": {"type": "integer"}}, {"x": "a"}, "schema"),
        ({"properties": {}, "patternProperties": {"^x_": {}}}, {"x_a": 1}, "pass"),
        ({"allOf": [{"properties": {"x": {}}}, {"properties": {"y": {}}}]}, {"x": 1, "y": 1}, "pass"),
        ({"properties": {"x": {"type": "string", "nullable": True}}}, {"x": None}, "pass"),
        ({"properties": {"x": {"type": "float"}, "y": {"type": "integer"}}}, {"x": 1, "y": "a"}, "schema"),
        ({"properties": {"x": {"pattern": "^(a+)+$"}}}, {"x": "a" * 80 + "!"}, "schema"),
        ({"$ref": "#"}, {}, "pass"),
        ({"properties": {"x": {"type": "string"}}}, '{"x": NaN}', "malformed"),
    ],
)
def test_schemas(schema, arguments, verdict):
    assert (
        said("arguments", turn("Hi", call("t", arguments), tools=[Tool(name="t", parameters=schema)]))
        == verdict
    )


@pytest.mark.parametrize("keyword", ["$ref", "$schema", "$dynamicRef"])
def test_remote_schemas_are_never_fetched(keyword):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        remote = {keyword: f"http://127.0.0.1:{server.getsockname()[1]}/schema.json"}
        tool = Tool(name="t", parameters={**remote, "properties": {"x": remote, "y": {"type": "integer"}}})
        assert said("arguments", turn("Hi", call("t", {"x": 1, "y": "a"}), tools=[tool])) == "schema"
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        "{}",
        "null",
        '{"hits": [], "total": 0}',
        '{"data": {"rows": []}, "query": "kite", "ok": true}',
    ],
)
def test_empty_results(text):
    assert is_empty(Result(text=text))
    assert not is_empty(Result(text=text, status="error"))


@pytest.mark.parametrize(
    "text",
    [
        "0",
        "false",
        '{"ok": true}',
        '{"balance": 0}',
        '{"id": "A-1", "items": []}',
        '{"status": "shipped", "notes": []}',
    ],
)
def test_results_that_say_something(text):
    assert not is_empty(Result(text=text))
