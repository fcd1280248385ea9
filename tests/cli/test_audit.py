import httpx
import pytest

from evalkit.analysis.agreement import Agreement, labels_pass
from evalkit.analysis.audit import people_pass
from evalkit.phoenix.human_annotations import HumanAnnotation as Annotation
from evalkit.phoenix.traces import root_id
from evalkit.records import Finding, Judgement, Vote, VoteFinding
from tests.support.phoenix import make_run, published
from tests.support.scored import scored, suite, write_run


def test_agreement_kappa_false_passes_splits_and_failed_questions(shop, tmp_path):
    kinds = (
        [(None, "ccc")] * 20 + [(None, "iic")] * 5 + [("selection", "ccx")] * 10 + [("arguments", "iii")] * 15
    )
    turns = [scored(f"c{n}", fail, votes=votes) for n, (fail, votes) in enumerate([*kinds, (None, "cxi")])]
    run = write_run(tmp_path / "run", turns)
    assert shop("audit", run.path, "--json") == 0
    (audit,) = shop.lines
    labels = audit["labels"]
    assert [labels[key] for key in ("turns", "agreement", "kappa", "false_pass_rate")] == pytest.approx(
        [50, 0.7, 0.4, 0.4]
    )
    assert (audit["split_rate"], audit["verdicts"]["undecided"]) == (6 / 51, 1)
    assert (labels["questions"], len(labels["disagreements"])) == ({"use_of_result": 5}, 15)
    shop("audit", run.path)
    assert "use_of_result: It ignored the result." in shop.stdout
    assert "selection/wrong_tool failed" in shop.stdout


def test_the_reference_is_the_exact_checks_without_heuristics_or_the_judge():
    found = VoteFinding(stage="grounding", kind="contradicted", quote="shipped")
    turn = scored()
    turn.judgement = Judgement(votes=[Vote(label="incorrect", findings=[found])] * 3, decides=True)
    assert turn.scores.outcome == "fail" and labels_pass(turn) is True
    for by, passes in (("heuristic", True), ("exact", False)):
        turn.checked.stages["arguments"] = turn.checked.stages["arguments"].with_findings([Finding(by=by)])
        assert turn.checked.outcome == "fail" and labels_pass(turn) is passes


def test_a_disagreement_is_explained_by_a_vote_that_names_the_same_faults(shop, tmp_path):
    turn = scored()
    faults = ("tool_choice", "arguments", "arguments")
    turn.judgement = Judgement(
        votes=[Vote(label="incorrect", failed=[fault], explanation=f"bad {fault}") for fault in faults]
    )
    shop("audit", write_run(tmp_path / "run", [turn]).path)
    assert "arguments: bad arguments" in shop.stdout and "tool_choice" not in shop.stdout


@pytest.mark.parametrize(
    ("counts", "said"),
    [
        ((1, 1, 1, 0), "Too few"),
        ((2, 0, 0, 1), "Too few"),
        ((40, 0, 2, 0), "Too few"),
        ((9, 3, 0, 0), "untested"),
        ((10, 10, 10, 10), "no better than chance"),
        ((15, 2, 2, 15), None),
    ],
)
def test_a_judge_is_called_no_better_than_chance_only_on_enough_turns(counts, said):
    agreement = Agreement()
    kinds = (True, "ccc"), (True, "iii"), (False, "ccc"), (False, "iii")
    for (passes, votes), times in zip(kinds, counts, strict=True):
        for _ in range(times):
            agreement.add(scored(f"c{agreement.turns}", votes=votes), passes)
    caution = agreement.caution("people")
    assert said in caution if said else caution is None


def test_a_comment_on_a_stage_is_no_verdict_and_a_review_on_a_child_span_is():
    comment = Annotation("6_grounding", "pass", 1, "Looks odd", on_ours=True)
    about_a_call = Annotation("quality", "good", None, None, child="get_order")
    review = Annotation("review", "incorrect", 0, None, child="get_order")
    assert people_pass([comment, about_a_call]) is None
    assert people_pass([comment, about_a_call._replace(child=""), review]) is False
    assert people_pass([comment, review], "6_grounding") is True


def test_a_run_with_no_judge_is_refused(shop, tmp_path):
    assert shop("audit", write_run(tmp_path / "run", suite(2)).path) == 2
    assert "the judge saw no turn" in shop.stderr


@pytest.mark.parametrize(
    ("said", "name", "passes"),
    [
        ([("review", "Correct", 1)], None, True),
        ([("review", "correct", 1), ("review", "incorrect", 0)], None, None),
        ([("toxicity", None, 1)], None, None),
        ([("quality", None, 0.2), ("review", "correct", 1)], "quality", False),
    ],
)
def test_what_people_said(said, name, passes):
    assert people_pass([Annotation(*item, None) for item in said], name) is passes


def test_annotations_made_in_phoenix_are_a_second_reference(shop, tmp_path, phoenix):
    turns = suite(3, votes="ccc")
    run = make_run(tmp_path / "run", turns)
    published(phoenix, run)
    notes = [
        {
            "span_id": root_id(run.info, item.turn),
            "name": "review",
            "annotator_kind": "HUMAN",
            "result": {"label": label},
        }
        for item, label in zip(turns, ["correct", "incorrect", "unsure"], strict=True)
    ]
    httpx.post(
        f"{phoenix.url}/v1/span_annotations?sync=true", json={"data": notes}, trust_env=False
    ).raise_for_status()
    assert shop("audit", run.path, "--phoenix", "--json") == 0
    people = shop.lines[0]["people"]
    assert (people["turns"], people["false_pass_rate"], people["disagreements"][0]["case_id"]) == (2, 1, "c1")
    assert "Left out: 1 turn" in shop.stderr
    shop("inspect", run.path, "c0")
    assert f"Phoenix: {phoenix.url}/redirects/spans/{root_id(run.info, turns[0].turn)}" in shop.stdout
