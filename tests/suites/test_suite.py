import json

import pytest

from evalkit.records import BadInputError, Tool
from evalkit.suites import load_suite, load_tools
from evalkit.suites.names import VALID_NAME, Renaming, provider_names
from tests.support.suites import call_all, write_suite

PROFILED = """
    system_prompt: Use get_order before a refund, then `refund`.
    policy: {refund: {after: [get_order]}}
    tool_results: {get_order: shipped}
    groups: {money: {tools: [refund]}}
    escalation: [refund]
    profiles: {other: {get_order: {name: refund, description: Gets.}, refund: {name: pay}}}
"""
CASE = """
    - id: a
      input:
        user_message: Hi
        history:
          - {role: assistant, tool_calls: [{id: c, function: {name: get_order, arguments: "{}"}}]}
          - {role: tool, tool_call_id: c, content: ok}
      context: {confirmed: [refund]}
      tool_results: {refund: paid}
      expected_tool_call: {name: refund}
      may_call: [get_order]
"""
EXTRA = [Tool(name=f"extra.{n}", read_only=True) for n in range(40)] + [Tool(name="buy_product")]


def test_a_profile_renames_a_tool_everywhere(tmp_path):
    folder = write_suite(tmp_path, PROFILED, files={"cases.yaml": CASE})
    plain, other = load_suite(folder), load_suite(folder, "other")
    setup, (case,) = other.setup, other.cases
    assert [(it.name, it.description) for it in setup.tools[1:]] == [
        ("refund", "Gets."),
        ("pay", "Pays back. Call refund first."),
    ]
    assert setup.system_prompt == "Use refund before a refund, then `pay`."
    assert (setup.policy["pay"].after, setup.groups["money"].tools, setup.escalation) == (
        ["refund"],
        ["pay"],
        ["pay"],
    )
    assert (case.expected_tool_call.name, case.may_call, case.context.confirmed) == (
        "pay",
        ["refund"],
        ["pay"],
    )
    assert case.input.history[0]["tool_calls"][0]["function"]["name"] == "refund"
    assert [result.text for result in call_all(other, ("refund", {}), ("pay", {}))] == ["shipped", "paid"]
    assert other.original_case(case) == plain.cases[0]
    assert other.hashes["cases"] == plain.hashes["cases"]
    assert other.hashes["tools"] != plain.hashes["tools"]


def test_padding_is_seeded_and_nested_and_never_runs():
    suite = load_suite("toy_store")
    small, large = suite.padded(EXTRA, 15), suite.padded(EXTRA, 30)
    names = list(small.setup.tools_by_name)
    assert len(names) == 15
    assert set(suite.setup.tools_by_name) < set(names) < set(large.setup.tools_by_name)
    assert names == list(suite.padded(EXTRA[::-1], 15).setup.tools_by_name)
    assert set(names[:5]) != set(suite.setup.tools_by_name)
    assert small.setup.hash != suite.setup.hash
    distractor = next(name for name in names if name.startswith("extra_"))
    assert not small.may_run(distractor)
    assert call_all(small, (distractor, {}))[0].source == "placeholder"
    with pytest.raises(BadInputError, match="adds only 40"):
        suite.padded(EXTRA, 50)


@pytest.mark.parametrize(
    ("more", "part"),
    [("system_prompt: Hi", "prompt"), ("execute: all", "policy"), ("tool_results: {ship: 1}", "results")],
)
def test_a_change_shows_in_the_hash_of_its_part_alone(tmp_path, more, part):
    before, after = (load_suite(write_suite(tmp_path, text)).hashes for text in ("", more))
    assert [name for name in before if before[name] != after[name]] == [part]


def test_bundled_suites_load_by_name_from_anywhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert load_suite("datasets/refunds").path == load_suite("refunds").path == "refunds"
    write_suite(tmp_path / "refunds")
    assert load_suite("refunds").path == str(tmp_path / "refunds")


def test_names_for_providers_are_valid_and_distinct():
    safe = provider_names(["a.b", "a/b", "a_b", "x" * 70, "x" * 71, "天気", "予報"])
    assert safe["a_b"] == "a_b"
    assert len(set(safe.values())) == 7
    assert all(VALID_NAME.fullmatch(name) for name in safe.values())


SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WORDS = {"name": "weather", "description": "Forecasts."}


@pytest.mark.parametrize(
    "data",
    [
        [{"type": "function", "function": {**WORDS, "parameters": SCHEMA}}],
        {"model": "m", "tools": [{**WORDS, "input_schema": SCHEMA}]},
        {"jsonrpc": "2.0", "result": {"tools": [{**WORDS, "inputSchema": SCHEMA}]}},
        {"type": "function", **WORDS, "parameters": SCHEMA},
        {"weather": "Forecasts."},
    ],
)
def test_every_spelling_of_a_definition(tmp_path, data):
    (tmp_path / "tools.json").write_text(json.dumps(data))
    (tool,) = load_tools(tmp_path / "tools.json")
    assert (tool.name, tool.description, tool.origin) == ("weather", "Forecasts.", "tools.json")
    assert tool.parameters == SCHEMA or "weather" in data


def test_a_plain_word_that_opens_a_text_is_no_mention():
    assert Renaming({"search": "find"}).text("search with `search`") == "search with `find`"
