"""What people write in Phoenix is theirs: publishing keeps it, and the audit reads it."""

import asyncio

from evalkit.phoenix.human_annotations import HumanAnnotation, human_annotations
from tests.support.phoenix import HTTP, Stored, get, make_run, post, published, rich_turn, shown_by
from tests.support.scored import scored

REVIEW = {"name": "review", "annotator_kind": "HUMAN", "result": {"label": "incorrect", "score": 0}}
COMMENT = {"label": "fail", "score": 0, "explanation": "The label is too strict."}


def annotate(phoenix, span, annotation):
    post(phoenix, "span_annotations", {"data": [annotation | {"span_id": span["context"]["span_id"]}]})


def edit(name, identifier="evalkit"):
    """One of our annotations as Phoenix's form leaves it."""
    return {"name": name, "identifier": identifier, "annotator_kind": "HUMAN", "result": COMMENT}


def evaluate(phoenix, result, case_id, evaluation):
    trace_id = Stored(result).root(case_id)["context"]["trace_id"]
    rows = get(phoenix, f"experiments/{result.experiment['id']}/runs")
    (row,) = (row for row in rows if row["trace_id"] == trace_id)
    times = {"start_time": row["start_time"], "end_time": row["end_time"]}
    post(phoenix, "experiment_evaluations", evaluation | times | {"experiment_run_id": row["id"]})


def test_reviews_are_read_wherever_they_are_and_comments_on_ours_are_marked(embedded_phoenix, tmp_path):
    phoenix = embedded_phoenix
    run = make_run(tmp_path / "gated", [scored(case, votes="ccc") for case in "abcdef"])
    assert asyncio.run(human_annotations(phoenix, run)) == {}
    result = published(phoenix, run)
    stored = Stored(result)
    annotate(phoenix, stored.root("a"), REVIEW)
    post(
        phoenix,
        "trace_annotations",
        {"data": [REVIEW | {"trace_id": stored.root("b")["context"]["trace_id"]}]},
    )
    evaluate(phoenix, result, "c", REVIEW)
    tools = {
        span["attributes"]["metadata.case"]: span for span in stored.spans if span["span_kind"] == "TOOL"
    }
    annotate(phoenix, tools["d"], REVIEW)
    annotate(phoenix, stored.root("e"), edit("2_selection"))
    published(phoenix, run)

    review = HumanAnnotation("review", "incorrect", 0, None)
    assert asyncio.run(human_annotations(phoenix, run)) == {
        **{(case, 1, 0): [review] for case in "abc"},
        ("d", 1, 0): [review._replace(child="get_order")],
        ("e", 1, 0): [HumanAnnotation("2_selection", **COMMENT, on_ours=True)],
    }


def test_edits_of_our_annotations_and_evaluations_survive_new_verdicts(server, tmp_path):
    run = make_run(tmp_path / "gated", [scored("a", "selection", votes="iii")])
    result = published(server, run)
    root = Stored(result).root("a")
    for annotation in (edit("2_selection"), edit("judge"), edit("judge_vote", "2")):
        annotate(server, root, annotation)
    evaluate(server, result, "a", edit("2_selection"))

    run.append(scored("a"))
    stored = Stored(published(server, run))
    theirs = [row for row in stored.annotations if row["annotator_kind"] == "HUMAN"]
    assert [row["result"] for row in theirs] == [COMMENT] * 3
    assert sorted(
        row["name"] for row in stored.annotations if row["name"] in ("2_selection", "judge_vote")
    ) == [
        "2_selection",
        "judge_vote",
    ]
    assert stored.evaluations("a")["2_selection"] == ("fail", 0)
    assert stored.evaluations("a")["passed"] == ("pass", 1)


def test_the_bulk_route_spares_an_edit_made_after_the_publisher_looked(embedded_phoenix, tmp_path):
    result = published(embedded_phoenix, make_run(tmp_path / "gated", [scored("a")]))
    root = Stored(result).root("a")
    annotate(embedded_phoenix, root, edit("2_selection"))
    ours = edit("2_selection") | {"annotator_kind": "CODE", "span_id": root["context"]["span_id"]}
    ours["result"] = {"label": "pass", "score": 1, "explanation": None}
    HTTP.post(f"{embedded_phoenix.url}/evalkit/span_annotations", json={"data": [ours]}).raise_for_status()
    assert Stored(result).explanation(root, "2_selection") == COMMENT["explanation"]


def test_an_annotated_span_outlives_its_verdict_and_leaves_the_links(embedded_phoenix, tmp_path):
    phoenix = embedded_phoenix
    failing = scored("a", "selection")
    run = make_run(tmp_path / "gated", [failing, scored("b", error=True)], suite="outlived")
    result = published(phoenix, run)
    links = {link.name: link.url for link in result.filters}
    stored = Stored(result)
    annotate(phoenix, stored.verdict_spans()[0], REVIEW)
    note = {"span_id": stored.root("b")["context"]["span_id"], "note": "The provider was down."}
    post(phoenix, "span_notes", {"data": note})

    run.append(scored("a"))
    run.append(rich_turn("b"))
    stored = Stored(published(phoenix, run))
    assert sorted(row["name"] for row in stored.annotations if row["annotator_kind"] == "HUMAN") == [
        "note",
        "review",
    ]
    assert shown_by(phoenix, links["failed"]) == shown_by(phoenix, links["errors"]) == []

    run.append(failing)
    published(phoenix, run)
    assert shown_by(phoenix, links["failed"]) == ["selection: wrong_tool · a · gated"]


def test_an_example_that_a_person_added_stays_in_the_dataset(embedded_phoenix, tmp_path):
    published(embedded_phoenix, make_run(tmp_path / "first" / "gated", [scored("a")], suite="added"))
    post(
        embedded_phoenix, "datasets/upload", {"action": "append", "name": "added", "inputs": [{"q": "Mine"}]}
    )
    result = published(embedded_phoenix, make_run(tmp_path / "gated", [scored("b")], suite="added"))
    examples = get(embedded_phoenix, f"datasets/{result.experiment['dataset_id']}/examples")["examples"]
    assert len(examples) == 2 and {"q": "Mine"} in [example["input"] for example in examples]
    assert result.experiment["example_count"] == 1
