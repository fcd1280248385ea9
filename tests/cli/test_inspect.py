import pytest

from evalkit.records import (
    Call,
    Case,
    ExpectedCall,
    Finding,
    Result,
    Rule,
    ScoredTurn,
    ScoringRules,
    Setup,
    Step,
    Tool,
    Turn,
)
from evalkit.stages import score
from tests.support.scored import scored, write_run

SCHEMA = {"type": "object", "properties": {"id": {"type": "string"}}}
SETUP = Setup(
    tools=[Tool(name=name, parameters=SCHEMA) for name in ("get", "refund")],
    policy={"refund": Rule(roles=["manager"])},
)


def call(name="get", raw='{"id": "a"}', **result):
    return Call(name=name, raw_arguments=raw, result=Result(**{"text": "fine", **result}))


@pytest.mark.parametrize(
    ("calls", "expected", "reply", "marked"),
    [
        ([call(), call(raw='{"id": 7}')], ["get", "get"], "Fine.", ['parsed {"id": 7}']),
        ([call(), call(raw='{"id": "b"}')], ["get"], "Fine.", ["call get"]),
        ([], ["get"], "Fine.", ["selection An expected call of get was not made"]),
        ([], ["ship"], "Fine.", ["tools shown get, refund"]),
        (
            [call("refund", status="denied", source="guard")],
            ["refund"],
            "I cannot.",
            ["policy The agent tried a call that policy forbids: refund needs"],
        ),
        ([call(status="timeout")], ["get"], "That failed.", ["execution timeout"]),
        ([call()], ["get"], "", ["reply (empty)"]),
    ],
)
def test_the_link_that_failed_is_marked_and_no_other(shop, tmp_path, calls, expected, reply, marked):
    case = Case(id="c", expected_tool_calls=[ExpectedCall(name=name) for name in expected])
    turn = Turn(case_id="c", user="Get a and b", steps=[Step(calls=calls)], reply=reply, setup=SETUP)
    run = write_run(tmp_path / "run", [ScoredTurn(turn=turn, case=case, checked=score(turn, case))])
    assert shop("inspect", run.path, "c") == 0
    chain = shop.stdout.strip().split("\n\n")[1]
    failed = [" ".join(line.split()[1:]) for line in chain.splitlines() if line.split()[0] == "FAIL"]
    assert len(failed) == len(marked)
    assert all(map(str.startswith, failed, marked))


def test_it_shows_the_failing_repetition_with_its_router_votes_and_versions(shop, tmp_path):
    turns = [scored("c"), scored("c", "grounding", repetition=2, confidence=0.4, threshold=0.7, votes="cii")]
    run = write_run(tmp_path / "gated", turns, {"model": "gpt-x", "policy_hash": "abc123"})
    shop("inspect", run.path, "c")
    for words in (
        "repetition 2: FAIL at grounding",
        "get_order 0.75, no tool 0.25",
        "fell back",
        "Judge: incorrect",
    ):
        assert words in shop.stdout
    assert all(words in shop.stdout for words in (run.info.id, "model gpt-x", "policy abc123", "call_1"))
    shop("inspect", run.path, "c", "--repetition", 1, "--json")
    assert shop.lines[0]["passed"] is True


def test_a_long_result_is_shortened_unless_asked_for(shop, tmp_path):
    run = write_run(tmp_path / "run", [scored("c", steps=[Step(calls=[call(text="x" * 5000)])])])
    shop("inspect", run.path, "c")
    assert "4,400 more characters" in shop.stdout
    shop("inspect", run.path, "c", "--full")
    assert "x" * 5000 in shop.stdout


def test_every_finding_is_shown_with_its_quotation_and_the_judges_is_marked(shop, tmp_path):
    run = write_run(tmp_path / "run", [scored("c", doubt=True, votes="ffc", decides=True)])
    shop("inspect", run.path, "c")
    text = " ".join(shop.stdout.split())
    assert "FAIL grounding contradicted: The judge: No. quote It shipped against shipped" in text
    assert "DOUBT grounding unsupported_value (a heuristic): a guess quote shipped" in text
    assert "Fix in the prompt" in text


def test_doubts_and_unchecked_labels_are_listed_and_their_turn_is_the_one_shown(shop, tmp_path):
    turns = [scored("a"), scored("a", repetition=2, doubt=True), scored("b", unchecked=True)]
    run = write_run(tmp_path / "run", turns)
    shop("inspect", run.path)
    for words in ("grounding/unsupported_value: a", "no reply was recorded: b", "--strict"):
        assert words in shop.stdout
    shop("inspect", run.path, "a")
    assert "repetition 2: pass, doubted at grounding" in shop.stdout


def test_the_call_at_fault_is_marked_in_a_run_of_format_1(shop, tmp_path):
    case = Case(id="c", expected_tool_call=ExpectedCall(name="get"))
    turn = Turn(case_id="c", steps=[Step(calls=[call(raw='{"id": 7}')])], reply="Fine.", setup=SETUP)
    scores = score(turn, case)
    scores.stages["arguments"].findings = [Finding(reason="schema")]
    run = write_run(
        tmp_path / "run", [ScoredTurn(turn=turn, case=case, checked=scores)], scoring=ScoringRules()
    )
    shop("inspect", run.path, "c")
    assert 'FAIL parsed {"id": 7}' in " ".join(shop.stdout.split())


def test_a_turn_that_is_not_there_gets_a_hint(shop, tmp_path):
    run = write_run(tmp_path / "run", [scored("order_status")])
    assert shop("inspect", run.path, "order_stats") == 2
    assert "did you mean 'order_status'?" in shop.stderr
    assert shop("inspect", run.path, "order_status", "--repetition", 4) == 2
    assert "--repetition 1 (pass)" in shop.stderr


def test_with_no_case_it_lists_the_failed_ones(shop, tmp_path):
    turns = [scored("fine"), scored("b", "grounding"), scored("a", "grounding"), scored("c", "selection")]
    assert shop("inspect", write_run(tmp_path / "run", turns).path) == 0
    assert shop.stdout.strip().splitlines()[-2:] == ["grounding: a, b", "selection: c"]
