import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evalkit import stages
from evalkit.cli import main
from evalkit.suites import load_suite
from tests.support.logs import ASKED, TOOLS, calls, lookup, result, says, turns_of, user, write_log


@pytest.fixture
def draft(tmp_path, capsys):
    """Drafts from these rows, and loads the output as a suite's cases."""
    (tmp_path / "tools.json").write_text(
        json.dumps([*TOOLS, {"name": "free", "parameters": {"type": "object"}}])
    )
    (tmp_path / "suite.yaml").write_text("tools: tools.json\ncases: cases.yaml\n")

    def drafted(rows, *words):
        status = main(["draft", write_log(tmp_path / "log.jsonl", *rows), *words])
        out, err = capsys.readouterr()
        (tmp_path / "cases.yaml").write_text(out)
        return err if status else load_suite(tmp_path)

    return drafted


def test_a_turn_becomes_a_case(draft):
    earlier = [user("Hi"), calls(), says("Hello!")]
    suite = draft([{"id": "a", "messages": [*earlier, *lookup()]}], "a", "--turn", "1")
    (case,) = suite.cases
    assert (case.id, case.input.user_message, suite.warnings) == ("a-1-draft", ASKED, [])
    assert [message["role"] for message in case.input.history] == ["user", "assistant", "tool", "assistant"]
    assert [(call.name, call.arguments) for call in case.expected_calls] == [
        ("get_order", {"order_id": "A-1002"})
    ]
    assert json.loads(suite.canned(case, "get_order").text) == {"status": "shipped"}


def test_an_error_is_injected_and_a_retry_is_no_label(draft):
    failing = [calls(), result("Error: down")]
    suite = draft([{"messages": [user(), *failing, *failing, says("It is down.")]}])
    (case,) = suite.cases
    assert (len(case.expected_calls), suite.canned(case, "get_order").status) == (1, "error")


def test_which_turns_are_drafted(draft):
    rows = [
        {"id": name, "messages": lookup(reply)} for name, reply in [("a", "Shipped."), ("b", ""), ("c", "")]
    ]
    assert [case.id for case in draft(rows).cases] == ["b-draft", "c-draft"]
    assert [case.id for case in draft(rows, "a").cases] == ["a-draft"]
    assert "no such turn" in draft(rows, "z")
    assert "name the one" in draft([rows[0], rows[0] | {"id": "d"}])


def test_doubted_turns_are_drafted_when_asked_for(draft):
    doubted = lookup("It has shipped, with tracking code ZX-99812.")
    rows = [
        {"id": "a", "messages": [*doubted, user("Thanks"), says("Bye")]},
        {"id": "b", "messages": lookup()},
    ]
    assert "--doubted drafts 1 doubted turn" in draft(rows)
    for words in (["--doubted"], ["--strict"], ["a"]):
        assert [case.id for case in draft(rows, *words).cases] == ["a-draft"]


def test_a_turn_of_a_run(tmp_path, capsys):
    main(
        [
            "score",
            write_log(tmp_path / "log.jsonl", {"id": "a", "messages": lookup()}),
            "--out",
            str(tmp_path / "run"),
        ]
    )
    assert main(["draft", str(tmp_path / "run"), "a"]) == 0
    assert ASKED in capsys.readouterr().out


TEXT = (
    st.sampled_from(["02134", "NO", "1e5", "null", "true", "$5", "a: b", "#", " x\n y ", "2027-01-02"])
    | st.text()
)
VALUES = st.recursive(
    TEXT | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=4,
)


@settings(
    derandomize=True,
    max_examples=60,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
@given(message=TEXT.filter(str.strip), value=VALUES)
def test_any_turn_matches_its_own_draft(draft, message, value):
    data = json.dumps({"v": value})
    row = {"messages": [user(message), calls(("c1", "free"), arguments=data), result(data), says("Done.")]}
    suite = draft([row])
    (case,) = suite.cases
    assert case.input.user_message == message
    assert json.loads(suite.canned(case, "free").text) == {"v": value}
    assert stages.score(turns_of(row)[0], case).stages["arguments"].reason != "wrong_value"
