import httpx
import pytest

from evalkit.analysis.reviews import people_pass
from evalkit.phoenix.human_annotations import HumanAnnotation as Annotation
from evalkit.phoenix.traces import root_id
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
