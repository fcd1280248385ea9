import gzip

import pytest

from evalkit.records import BadInputError
from evalkit.suites import load_suite
from tests.support.suites import mistakes, with_cases, write_suite

SUITE = """\
    sytem_prompt: Be brief.
    execute: [get_ordr]
    policy:
      refnd: {confirm: true}
      ship: {role: [manager]}
"""
CASES = """\
    - id: a
      input: {user_message: Hi}
      match_mode: exact_name_partial_arg
      must_not_call: [refunds]
    - id: a
      input: {user_mesage: Hi}
      tags: [x]
      tags: [y]
"""


def test_one_pass_reports_every_mistake_with_its_line(tmp_path):
    assert mistakes(write_suite(tmp_path, SUITE, files={"cases.yaml": CASES})) == [
        "9 mistakes:",
        "cases.yaml:3: unknown match_mode 'exact_name_partial_arg'; did you mean 'exact_name_partial_args'?",
        "cases.yaml:5: duplicate id 'a', first on line 1",
        "cases.yaml:6: the case 'a' has no input.user_message",
        "cases.yaml:6: unknown key 'user_mesage' in input; did you mean 'user_message'?",
        "cases.yaml:8: duplicate key 'tags', first on line 7",
        "suite.yaml:3: unknown key 'sytem_prompt'; did you mean 'system_prompt'?",
        "suite.yaml:4: execute names 'get_ordr', which is no tool; did you mean 'get_order'?",
        "suite.yaml:6: policy names 'refnd', which is no tool; did you mean 'refund'?",
        "suite.yaml:7: unknown key 'role' in policy.ship; did you mean 'roles'?",
        "cases.yaml:4: warning: must_not_call names 'refunds', which is no tool; did you mean 'refund'?",
    ]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("execute: al", "unknown execute 'al'; did you mean 'all'?"),
        ("execute: ship", "[ship]"),
        ("execute: all\ntool_results: {refnd: ok}", "did you mean 'refund'?"),
        ("tool_results: {refund: {$eror: down}}", "did you mean '$error'?"),
        ("policy: {refund: {after: [get_ordr]}}", "did you mean 'get_order'?"),
        ("policy: {refund: {roles: manager}}", "policy.refund.roles must be a list"),
        ("checks: absent.py", "absent.py: no such file"),
        ("profiles: {p: {ship: {name: refund}}}", "gives two tools the name 'refund'"),
        ("profiles: {p: {ship: {name: a b}}}", "'a b' cannot name a tool"),
    ],
)
def test_mistakes_in_the_suite_file(tmp_path, more, message):
    (found,) = mistakes(write_suite(tmp_path, more))
    assert found.startswith("suite.yaml:")
    assert message in found


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30)
)
ALIAS_TOWER = "a0: &a0 []\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99))
BAD_FILES = {
    "bomb.yaml": (BOMB, ":6: aliases expand to more than 500,000 values"),
    "tower.yaml": (ALIAS_TOWER, ":65: nested more than 64 levels deep"),
    "loop.yaml": ("&a [*a]", ":1: *a names no finished anchor"),
    "deep.yaml": ("[" * 99 + "]" * 99, ":1: nested more than 64 levels deep"),
    "deeper.yaml": ("[" * 100_000, ":1: "),
    "deep.json": ("[" * 100_000, ":1: nested more than 64 levels deep"),
    "big.json.gz": (gzip.compress(b" " * 2**25 + b"[]", 1), ": larger than the limit of 32 MB"),
    "torn.json.gz": (gzip.compress(b"[]")[:-5], ": cannot be read"),
    "code.yaml": ("- !!python/name:len ''", ":1: the tag"),
    "indent.yaml": ("- id: a\n   input: b", ":2: not valid YAML"),
    "control.yaml": ("- id: a\n- id: \x01", ":2: not valid YAML"),
    "half.json": ('[\n"\\ud83d"]', ":2: '\\ud83d' is half of a character"),
    "comma.json": ('[\n{"id": "a",}]', ":2: not valid JSON"),
    "key.json": ('[{"id": "a", "input": {"user_message": "Hi"},\n"tag": []}]', ":2: unknown key 'tag'"),
    "line.jsonl": ('{"id": "a", "input": {"user_message": "Hi"}}\n{"id"\n', ":2: not valid JSON"),
    "latin.yaml": ("- id: a\n  description: café".encode("latin-1"), ":2: not UTF-8"),
    "renamed.xlsx": ("id,user_message\na,Hi", ": not an Excel workbook"),
    "column.csv": ("id,user_message,expectd_tool\na,Hi,ship", ":1: unknown column 'expectd_tool'"),
    "question.csv": (
        "ID;Question;Expected Tool\na;Hi;ship\nb;Yo;",
        ":1: no column is named user_message; rename the one that holds the user's words: 'Question'",
    ),
    "comma.csv": ('id,user_message\na,"two\nlines"\nb,Hi, you', ":4: 'you' stands under no column"),
    "quote.csv": ('id,user_message\na,"Hi\nb,Yo', ":2: not valid CSV"),
    "role.yaml": ("- {id: a, input: {user_message: Hi, history: [{role: usr}]}}", ":1: unknown role 'usr'"),
    "words.yaml": ("- just words", ":1: a case must be a mapping"),
    "empty.yaml": ("# nothing yet", ":1: holds no cases"),
    "cases.doc": ("", ": the file's name must end in"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_with_its_place(tmp_path, name):
    text, message = BAD_FILES[name]
    (found,) = mistakes(with_cases(tmp_path, text, name))
    assert found.startswith(name + message)


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("tab.yaml", "- id: a\n\tinput: b", "indent with spaces"),
        ("colon.yaml", "- id: a\n  description: Note: b", "quote text"),
        ("comma.json", '[{"id": "a"},\n]', "remove the comma"),
        ("fence.json", "```json\n[]\n```", "Markdown fence"),
    ],
)
def test_a_usual_slip_is_named(tmp_path, name, text, advice):
    assert advice in mistakes(with_cases(tmp_path, text, name))[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "holds no tool definitions"),
        ("{name: a, paramters: {properties: {x: {}}}}", "unknown key 'paramters'"),
        ("{function: {name: a, schema: {properties: {x: {}}}}}", "unknown key 'schema'"),
        ("{name: a, parameters: {x: {type: string}}}", "under properties"),
        ("{name: a, parameters: {properties: [x]}}", "properties must be a mapping"),
        ("{name: a, parameters: {type: object, required: [{x: 1}]}}", "required a list of names"),
    ],
)
def test_mistakes_in_tool_definitions(tmp_path, text, message):
    (found,) = mistakes(write_suite(tmp_path, tools="tools.yaml", files={"tools.yaml": text}))
    assert found.startswith("tools.yaml:1: ")
    assert message in found


def test_a_providers_own_tool_takes_any_arguments_and_an_output_schema_is_no_mistake(tmp_path):
    text = """
        - {type: web_search_20250305, name: web_search}
        - {type: file_search}
        - {name: now, outputSchema: {properties: {time: {}}}}
    """
    suite = load_suite(write_suite(tmp_path, tools="tools.yaml", files={"tools.yaml": text}))
    open_ended = {tool.name: "additionalProperties" in tool.parameters for tool in suite.setup.tools}
    assert open_ended == {"web_search": True, "now": False}
    (warning,) = suite.warnings
    assert "tools.yaml:3: left out: file_search" in warning


def test_a_command_in_place_of_a_tools_file_is_told_how_to_name_a_server(tmp_path):
    assert "{command: NAME" in mistakes(write_suite(tmp_path, tools="python server.py"))[0]


def test_an_invalid_schema_is_warned_of(tmp_path):
    text = "- {name: greet, parameters: {properties: {who: {type: str}}}}"
    (warning,) = load_suite(write_suite(tmp_path, tools="tools.yaml", files={"tools.yaml": text})).warnings
    assert "tools.yaml:1: greet has an invalid JSON Schema" in warning


def test_labels_may_use_the_suites_own_matchers(tmp_path):
    files = {
        "checks.py": "from evalkit.stages import matcher\n@matcher\ndef divides(a, b): return b % a == 0",
        "cases.yaml": "- {id: a, input: {user_message: Hi}, expected_state: {n: {$divides: 6}}}",
    }
    assert "$divides is no matcher" in mistakes(write_suite(tmp_path, files=files))[0]
    assert (
        load_suite(write_suite(tmp_path, "checks: checks.py", files=files)).checks == tmp_path / "checks.py"
    )


def test_a_tool_that_exists_nowhere_is_a_warning_unless_declared(tmp_path):
    files = {"cases.yaml": "- {id: a, input: {user_message: Hi}, expected_tool_call: {name: shop}}"}
    (warning,) = load_suite(write_suite(tmp_path, files=files)).warnings
    assert warning.endswith(
        "cases.yaml:1: expected_tool_call names 'shop', which is no tool; did you mean 'ship'?"
    )
    assert load_suite(write_suite(tmp_path, "missing_tools: [shop]", files=files)).warnings == []


def test_a_label_that_breaks_the_schema_warns_and_an_unknown_matcher_stops(tmp_path):
    case = "- id: a\n  input: {user_message: Hi}\n  expected_tool_call: {name: ship, arguments: {count: %s}}"
    (warning,) = load_suite(with_cases(tmp_path, case % "many")).warnings
    assert "cases.yaml:3: " in warning
    assert "count" in warning
    assert "$range" in mistakes(with_cases(tmp_path, case % "{$rnage: [1, 2]}"))[0]


@pytest.mark.parametrize(
    ("label", "warned"),
    [
        ("day: 2030-01-15, days: [2030-01-16], note: 15/01/2030", False),
        ("day: {$regex: '^2030'}", False),
        ("day: 01/02/2030", True),
        ("day: 47498", True),
        ("days: [15 Jan 2030]", True),
    ],
)
def test_a_date_label_in_another_spelling_than_the_tools(tmp_path, label, warned):
    code = "from datetime import date\ndef book(day: date | None, days: list[date], note: str): ..."
    case = "- id: a\n  input: {user_message: Hi}\n  expected_tool_call: {name: book, arguments: {%s}}"
    files = {"tools.py": code, "cases.yaml": case % label}
    suite = load_suite(write_suite(tmp_path, tools="tools.py", files=files))
    assert ["cases.yaml:3: " in it and "YYYY-MM-DD" in it for it in suite.warnings] == [True] * warned


def test_an_unknown_suite_or_profile_names_the_nearest():
    with pytest.raises(BadInputError, match="did you mean 'toy_store'"):
        load_suite("toystore")
    with pytest.raises(BadInputError, match="did you mean 'persuasive'"):
        load_suite("handbook", "persuasiv")


@pytest.mark.parametrize(
    ("more", "warned"),
    [("", True), ("tool_results: {ship: sent}", False), ("tool_results: {refund: ok}", True)],
)
def test_a_reply_label_that_a_placeholder_would_switch_off(tmp_path, more, warned):
    case = "- {id: a, input: {user_message: Hi}, expected_tool_call: {name: ship}, reply_contains: [sent]}"
    warnings = load_suite(write_suite(tmp_path, more, files={"cases.yaml": case})).warnings
    assert ["call ship, such as 'a', so they are skipped and do not pass" in it for it in warnings] == [
        True
    ] * warned


def test_paths_are_shown_plainly_and_a_misspelt_folder_gets_a_hint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_suite(tmp_path / "evals", tools="../absent.py")
    assert mistakes("evals")[0].startswith("absent.py: cannot be read")
    assert mistakes("eval")[0].endswith("did you mean 'evals'?")
