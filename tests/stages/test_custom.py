import re
from pathlib import Path

import pytest

from evalkit.records import BadInputError, Case
from evalkit.stages import load_checks, score
from tests.support.turns import call, said, turn

MANUAL = Path(__file__).parents[2] / "docs" / "stages.md"


@pytest.fixture
def load(tmp_path):
    def write_and_load(source, name="checks.py"):
        (tmp_path / name).write_text(source)
        load_checks(tmp_path / name)

    yield write_and_load
    load_checks(None)


def test_the_manuals_example(load):
    load(re.search(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.S)[1])
    label = {"name": "order", "arguments": {"eggs": {"$multiple_of": 6}}}
    assert said("arguments", turn("Eggs", call("order", {"eggs": 12})), expected_tool_call=label) == "pass"
    assert (
        said("arguments", turn("Eggs", call("order", {"eggs": 7})), expected_tool_call=label) == "wrong_value"
    )
    assert said("grounding", turn("Eggs", reply="word " * 200)) == "too_long"


def test_a_crashing_check_errs_its_stage_until_another_file_is_loaded(load):
    load("from evalkit.stages import check\n@check('admission')\ndef fragile(trial): return 1 / 0")
    scores = score(turn("Hi"), None)
    assert scores.outcome == "error"
    assert "fragile check raised ZeroDivisionError" in scores.stages["admission"].explanation
    assert scores.stages["grounding"].verdict == "pass"
    load("", name="other.py")
    assert score(turn("Hi"), None).outcome == "pass"


def test_a_check_cannot_overrule_a_failure(load):
    load("from evalkit.stages import check, passed\n@check('grounding')\ndef lenient(trial): return passed()")
    assert said("grounding", turn("Hi", reply="")) == "empty_reply"


@pytest.mark.parametrize(
    "source", ["\ndef broken(:", "\nimport nowhere", "from evalkit.stages import check\ncheck('x')"]
)
def test_a_broken_file_is_named_with_its_line(load, source):
    with pytest.raises(BadInputError, match=r"checks\.py, line 2"):
        load(source)


def test_a_regex_that_never_ends_is_an_error(monkeypatch):
    monkeypatch.setattr("evalkit.stages.matchers.REGEX_SECONDS", 0.01)
    case = Case(expected_tool_call={"name": "t", "arguments": {"x": {"$regex": "^(a|aa)+$"}}})
    assert score(turn("Hi", call("t", {"x": "a" * 90 + "!"})), case).stages["arguments"].verdict == "error"
