import json
from pathlib import Path

import pytest

from evalkit.records import BadInputError
from evalkit.suites import load_suite, load_tools
from tests.support.ideal import play

DATA = Path(__file__).parents[3] / "shared" / "data"
public = pytest.mark.skipif(not DATA.is_dir(), reason="the public data in ../shared/data is absent")

PROPERTIES = {
    "size": {"type": "string"},
    "at": {"type": "tuple", "items": {"type": "float"}},
    "n": {"type": "any"},
}
FUNCTION = {
    "name": "pipe.cut",
    "parameters": {"type": "dict", "properties": PROPERTIES, "required": ["size"]},
}
QUESTION = {"id": "simple_0", "question": [[{"role": "user", "content": "Cut it"}]], "function": [FUNCTION]}
ANSWER = {"id": "simple_0", "ground_truth": [{"pipe.cut": {"size": ["1.5 in"], "at": [[1.0, 2.0], ""]}}]}


@pytest.fixture
def questions(tmp_path):
    (tmp_path / "possible_answer").mkdir()
    (tmp_path / "possible_answer" / "BFCL_simple.json").write_text(json.dumps(ANSWER))
    (tmp_path / "BFCL_simple.json").write_text(
        f"{json.dumps(QUESTION)}\n{json.dumps(QUESTION | {'id': 'x'})}"
    )
    return tmp_path / "BFCL_simple.json"


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        ({"size": "1.5 IN"}, "pass"),
        ({"size": "1.5 in", "at": [1, 2]}, "pass"),
        ({"size": "15 in"}, "fail"),
        ({"size": "1.5 in", "at": [2, 1]}, "fail"),
        ({"size": "1.5 in", "n": 1}, "fail"),
    ],
)
def test_answers_become_labels(questions, arguments, verdict):
    suite = load_suite(questions)
    (case,) = suite.cases
    assert play(suite, case, [("pipe_cut", arguments)], "Done.").stages["arguments"].verdict == verdict


def test_a_question_without_an_answer_is_left_out_aloud(questions):
    (warning,) = load_suite(questions).warnings
    assert "BFCL_simple.json:2: left out" in warning
    (questions.parent / "possible_answer" / questions.name).unlink()
    with pytest.raises(BadInputError, match="its answers are missing"):
        load_suite(questions)


@public
def test_every_public_question_loads():
    suites = [load_suite(path) for path in sorted((DATA / "bfcl").glob("*.json.gz"))]
    assert [len(suite.cases) for suite in suites] == [240, 200, 200, 200, 400]
    assert sum(len(suite.warnings) for suite in suites) >= 4
    assert all(case.expected_calls == [] for case in suites[0].cases)


@public
def test_public_catalogues_load():
    github = load_tools(DATA / "github-mcp" / "tools.jsonl.gz")
    assert (len(github), github[0].read_only) == (117, True)
    assert len(load_tools(DATA / "metatool" / "plugin_des.json.gz")) == 199
