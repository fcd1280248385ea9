"""A suite's own scorer: levels, `ignore`, and its file of checks."""

import json

import pytest

from evalkit.records import BadInputError, Case, Setup
from evalkit.suites import load_suite, read_inline_labels
from tests.support.suites import mistakes, with_cases, write_suite
from tests.support.turns import call, turn

MALFORMED = turn("Ship it", call("ship", "{"))
STORED = {
    "cases": "5a7d189d6280caf6",
    "prompt": "12ae32cb1ec02d01",
    "tools": "b2c9aadcd707e017",
    "policy": "0d7c3943b08a8e90",
    "results": "44136fa355b3678a",
    "tool code": "4f53cda18c2baa0c",
    "checks": "12ae32cb1ec02d01",
}
"""The hashes that a run of format 1 holds for the plainest suite."""
CHECKS = """
    from evalkit.stages import check, failed, matcher
    @matcher
    def mine(value, operand): return value == {number}
    @check("grounding")
    def own_{number}(context): return failed("own_{number}", "Always.")
"""


def reasons(suite, case=None):
    stages = suite.scorer.score(MALFORMED, case).stages.values()
    return {finding.reason: finding.level for verdict in stages for finding in verdict.findings}


@pytest.mark.parametrize(("level", "found"), [("off", None), ("doubt", "doubt"), ("fail", "fail")])
def test_a_suite_sets_a_checks_level(tmp_path, level, found):
    suite = load_suite(write_suite(tmp_path, f"scoring: {{malformed: {level}}}"))
    assert reasons(suite).get("malformed") == found


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("cases.yaml", "- id: a\n  input: {user_message: Hi}\n  ignore:\n  - schema\n  - NAME", 5),
        (
            "cases.json",
            json.dumps({"id": "a", "input": {"user_message": "Hi"}, "ignore": ["NAME"]}, indent=1),
            7,
        ),
        ("cases.csv", 'id,user_message,ignore\na,Hi,"schema, NAME"', 2),
    ],
)
def test_a_case_ignores_a_check_and_a_misspelt_one_is_refused(tmp_path, name, text, line):
    suite = load_suite(with_cases(tmp_path, text.replace("NAME", "malformed"), name))
    assert "malformed" not in reasons(suite, suite.cases[0])
    assert mistakes(with_cases(tmp_path, text.replace("NAME", "malformd"), name)) == [
        f"{name}:{line}: ignore: no check is named 'malformd'; did you mean 'malformed'?"
    ]


def test_a_misspelt_name_or_level_is_refused_with_its_line(tmp_path):
    assert mistakes(write_suite(tmp_path, "scoring:\n  malformd: off\n  schema: of"))[1:] == [
        "suite.yaml:4: no check is named 'malformd'; did you mean 'malformed'?",
        "suite.yaml:5: unknown scoring.schema 'of'; did you mean 'off'?",
    ]


def test_a_misspelt_name_in_a_logs_own_case_is_refused(tmp_path):
    with pytest.raises(BadInputError, match="did you mean 'malformed'"):
        read_inline_labels(Case(ignore=["malformd"]), Setup(), load_suite(write_suite(tmp_path)).scorer)


def test_levels_show_in_the_hashes_and_stored_runs_still_match(tmp_path):
    texts = ("", "scoring: {}", "scoring: {schema: off}", "scoring: {schema: doubt}")
    none, empty, off, doubt = (load_suite(write_suite(tmp_path, text)).hashes for text in texts)
    assert none == empty
    assert len({none["checks"], off["checks"], doubt["checks"]}) == 3
    assert none == STORED


def test_two_suites_checks_and_matchers_never_mix(tmp_path):
    one, two = (
        load_suite(write_suite(tmp_path / str(n), "checks: c.py", files={"c.py": CHECKS.format(number=n)}))
        for n in (1, 2)
    )
    plain = load_suite(write_suite(tmp_path / "plain"))
    own = [[name for name in reasons(suite) if name.startswith("own")] for suite in (one, two, plain)]
    assert own == [["own_1"], ["own_2"], []]
    assert [suite.scorer.matchers.matches(1, {"$mine": None}) for suite in (one, two)] == [True, False]
    assert "$mine" not in plain.scorer.matchers.by_name


def test_a_state_that_nothing_holds_is_warned_of(tmp_path):
    case = "- {id: a, input: {user_message: Hi}, expected_state: {n: 1}}"
    (warning,) = load_suite(with_cases(tmp_path, case)).warnings
    assert "expected_state cannot be checked in cases such as 'a', so they are skipped" in warning
