import gzip
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.records import BadInputError
from evalkit.stages.labels import coerce
from evalkit.suites import load_cases, load_suite
from evalkit.suites.files.syntax import parse_json, parse_yaml
from tests.support.suites import with_cases

CASES = [
    {
        "id": "007",
        "tags": ["a", "b"],
        "input": {"user_message": 'Ship "it", café'},
        "expected_tool_call": {"name": "ship", "arguments": {"zip": "02134", "count": 2}},
    },
    {"id": "hi", "input": {"user_message": "Hi"}, "expected_tool_calls": []},
]
CSV = """id,tags,user_message,expected_tool,expected_arguments
007,"a, b","Ship ""it"", café",ship,"{""zip"": ""02134"", ""count"": 2}"
hi,,Hi,,
"""
EUROPEAN_CSV = """My cases;;;;\r
;;;;\r
ID;Tags;User Message;Expected Tool;Expected-Arguments;Notes\r
007; a|b ;"Ship ""it"", café";ship;{zip: 02134, count: 2};ask Kim\r
;;;;\r
hi;;Hi;None\r
"""
FORMS = {
    "plain.yaml": yaml.safe_dump(CASES),
    "wrapped.yml": yaml.safe_dump({"cases": CASES}),
    "documents.yaml": yaml.safe_dump_all(CASES) + "---\n",
    "tabs.json": json.dumps(CASES, indent="\t"),
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, CASES)),
    "pretty.jsonl": "\n".join(json.dumps(case, indent=2) for case in CASES),
    "zipped.JSON.gz": gzip.compress(json.dumps(CASES).encode()),
    "plain.csv": CSV,
    "european.csv": "\ufeff" + EUROPEAN_CSV,
    "tabs.tsv": EUROPEAN_CSV.replace(";", "\t"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_same_cases(tmp_path, name):
    suite = load_suite(with_cases(tmp_path, FORMS[name], name))
    assert ([case.data() for case in suite.cases], suite.warnings) == (CASES, [])


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("zip: 02134, country: NO", {"zip": "02134", "country": "NO"}),
        ("version: 1.10, day: 2030-01-15", {"version": "1.10", "day": "2030-01-15"}),
        ("zip: 12:30, country: true", {"zip": "12:30", "country": "true"}),
        ("count: 010, gift: yes", {"count": 10, "gift": True}),
        ("count: '2', gift: 'false'", {"count": 2, "gift": False}),
        (
            "codes: [1e3, 0x1F], address: {zip: 90210}",
            {"codes": ["1e3", "0x1F"], "address": {"zip": "90210"}},
        ),
        ("zip: {$optional: {$any_of: [1.50, 7]}}", {"zip": {"$optional": {"$any_of": ["1.50", "7"]}}}),
        ("codes: {$unordered: [1, 2]}", {"codes": {"$unordered": ["1", "2"]}}),
        (
            "count: {$range: [1, 5]}, zip: {$absent: true}",
            {"count": {"$range": [1, 5]}, "zip": {"$absent": True}},
        ),
        ("address: {zip: null}", {"address": {"zip": None}}),
    ],
)
def test_a_label_is_read_by_the_tools_schema(tmp_path, written, meant):
    text = f"id: a\ninput: {{user_message: Hi}}\nexpected_tool_call:\n name: ship\n arguments: {{{written}}}"
    (case,) = load_suite(with_cases(tmp_path, text)).cases
    assert json.dumps(case.expected_tool_call.arguments) == json.dumps(meant)


def test_unquoted_text_stays_text_and_blank_keys_keep_their_default(tmp_path):
    text = """
        - &base
          id: 1.10
          tags:
          input: {user_message: no, history: [{role: user, content: 42}]}
          reply_contains: [19.90, 2030-01-15]
        - {<<: *base, id: 2}
    """
    first, second = load_suite(with_cases(tmp_path, text)).cases
    assert first.data() == {
        "id": "1.10",
        "input": {"user_message": "no", "history": [{"role": "user", "content": "42"}]},
        "reply_contains": ["19.90", "2030-01-15"],
    }
    assert second.data() == first.data() | {"id": "2"}


def test_cases_for_a_log_need_no_request_and_no_tools(tmp_path):
    (tmp_path / "cases.yaml").write_text(
        "- {id: a, expected_tool_call: {name: x, arguments: {n: 2, zip: 021}}}"
    )
    (case,) = load_cases(tmp_path / "cases.yaml", [])
    assert case.expected_tool_call.arguments == {"n": 2, "zip": "021"}


DATA = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(DATA)
def test_json_data_survives_both_readers(data):
    assert coerce(parse_json(json.dumps([data]))) == [data]
    assert coerce(parse_yaml(yaml.safe_dump([data], default_style='"'))) == [data]


@settings(derandomize=True, max_examples=120, deadline=None)
@given(
    st.sampled_from(["plain.yaml", "tabs.json", "plain.csv"]),
    st.integers(0, 250),
    st.text('[]{}:,"&*-\n a', max_size=3),
)
def test_a_damaged_file_loads_or_is_refused_with_its_name(tmp_path_factory, name, place, damage):
    path = tmp_path_factory.getbasetemp() / name
    path.write_text(FORMS[name][:place] + damage + FORMS[name][place + 2 :])
    try:
        assert load_cases(path)
    except BadInputError as error:
        assert f"{name}:" in str(error)
