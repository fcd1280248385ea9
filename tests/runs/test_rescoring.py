import json

import pytest

import evalkit
from evalkit import stages
from evalkit.records import BadInputError, Provenance, RunInfo, ScoredTurn
from evalkit.runs.folder import Run
from evalkit.runs.rescoring import Rescoring, apply_rules
from evalkit.runs.scoring import ScoringOptions
from evalkit.suites import load_suite
from tests.support.logs import ASKED, TOOLS, lookup, says, turns_of, user


def write_cases(folder, tool, message=ASKED, name="a"):
    case = {"id": name, "input": {"user_message": message}, "expected_tool_call": {"name": tool}}
    (folder / "cases.json").write_text(json.dumps([case]))


def rescore(run, **options):
    rescoring = Rescoring(run, ScoringOptions(**options))
    rescoring.in_place()
    return rescoring.changed, rescoring.warnings


def outcomes(run):
    return [scored.scores.outcome for scored in Run(run.path)]


@pytest.fixture
def run(tmp_path):
    """A run of a suite whose one label is wrong."""
    (tmp_path / "tools.json").write_text(json.dumps(TOOLS))
    (tmp_path / "suite.yaml").write_text("tools: tools.json\ncases: cases.json\n")
    write_cases(tmp_path, "cancel_order")
    suite = load_suite(tmp_path)
    provenance = Provenance(cases_hash=suite.hashes["cases"])
    info = RunInfo(suite="s", suite_path=suite.path, variant="gated", name="gated", provenance=provenance)
    made = Run.create(tmp_path / "run", info, suite.cases)
    turn = turns_of({"id": "a", "messages": lookup()})[0].but(setup=suite.setup, variant="gated")
    made.append(ScoredTurn(turn=turn, case=suite.cases[0], checked=stages.score(turn, suite.cases[0])))
    return made


def test_a_corrected_label_takes_effect(run, tmp_path):
    before = (run.path / "turns.jsonl").read_text()
    assert (rescore(run), outcomes(run)) == ((0, []), ["fail"])
    assert (run.path / "turns.jsonl").read_text() == before
    write_cases(tmp_path, "get_order")
    assert (rescore(run), outcomes(run)) == ((1, []), ["pass"])
    stored, suite = Run(run.path), load_suite(tmp_path)
    assert (stored.cases, stored.info.provenance.cases_hash) == (suite.cases, suite.hashes["cases"])


def test_a_case_that_now_asks_something_else_keeps_its_labels(run, tmp_path):
    write_cases(tmp_path, "get_order", "Show me order B-1")
    _, (warning,) = rescore(run)
    assert ("input changed" in warning, outcomes(run)) == (True, ["fail"])
    assert Run(run.path).info.provenance.cases_hash != load_suite(tmp_path).hashes["cases"]


def test_a_case_that_left_the_suite_keeps_its_turns(run, tmp_path):
    write_cases(tmp_path, "get_order", name="b")
    rescore(run)
    assert (outcomes(run), Run(run.path).cases[0].id) == (["fail"], "a")


def test_without_its_suite_a_run_needs_cases(run, tmp_path):
    (tmp_path / "suite.yaml").unlink()
    with pytest.raises(BadInputError, match="give --cases"):
        rescore(run)
    (tmp_path / "labels.yaml").write_text("- {id: a, expected_tool_call: {name: get_order}}\n")
    rescore(run, cases=tmp_path / "labels.yaml")
    assert (outcomes(run), Run(run.path).cases[0].input.user_message) == (["pass"], ASKED)


def test_a_late_label_goes_to_a_conversations_last_turn(tmp_path):
    evalkit.score([{"id": "a", "messages": [user("Hi"), says("Hello!"), *lookup()]}], out=tmp_path / "run")
    write_cases(tmp_path, "cancel_order")
    rescore(Run(tmp_path / "run"), cases=tmp_path / "cases.json")
    assert [(scored.case is None, scored.scores.failed_stage) for scored in Run(tmp_path / "run")] == [
        (True, None),
        (False, "selection"),
    ]


def test_a_logs_cases_file_is_read_again_but_a_lines_own_case_still_wins(tmp_path):
    write_cases(tmp_path, "cancel_order")
    row = {"id": "a", "messages": lookup()}
    rows = [row, row | {"case": {"must_not_call": ["get_order"]}}]
    evalkit.score(rows, cases=tmp_path / "cases.json", out=tmp_path / "run")
    write_cases(tmp_path, "get_order")
    rescore(Run(tmp_path / "run"))
    assert {scored.turn.repetition: scored.scores.outcome for scored in Run(tmp_path / "run")} == {
        1: "pass",
        2: "fail",
    }


def test_an_edit_of_the_suites_levels_counts_but_a_commands_level_wins(run, tmp_path):
    def set_level(level):
        text = f"tools: tools.json\ncases: cases.json\nscoring: {{wrong_tool: {level}}}\n"
        (tmp_path / "suite.yaml").write_text(text)
        rescore(run)
        return outcomes(run)

    assert (set_level("doubt"), set_level("fail")) == (["pass"], ["fail"])
    rescore(run, scoring={"wrong_tool": "doubt"})
    assert set_level("fail") == ["pass"]


def test_a_run_is_brought_under_other_rules_once(run):
    scorer = stages.Scorer(levels={"wrong_tool": "doubt"})
    assert (apply_rules(run, scorer), apply_rules(run, scorer), outcomes(run)) == (1, 0, ["pass"])
    assert Run(run.path).info.scoring == scorer.rules
