"""What an earlier evalkit stored in Phoenix is updated, not stored again."""

import asyncio

from evalkit.phoenix import annotations
from evalkit.phoenix.client import Client
from evalkit.phoenix.traces import TraceBuilder, trace_id
from evalkit.records import RunInfo
from tests.support.phoenix import HTTP, Stored, get, graphql, make_run, post, published, rich_turn
from tests.support.scored import scored


def test_a_turn_keeps_the_ids_that_the_first_release_gave_it():
    info = RunInfo(id="released", suite="shop", variant="gated", name="gated")
    item = rich_turn(fail="selection")
    spans = [span for span in TraceBuilder(info, item).spans() if span.kind != "EVALUATOR"]
    assert trace_id(info, item.turn) == "91777730e63dd07621effc73cf1a7e2c"
    assert " ".join(span.id[:4] for span in spans) == "a72a 21c0 33ee fd9d 3e8c 6f1c bab0 89bd 71f6 9177"


def test_an_annotation_that_was_withdrawn_as_skip_is_deleted_and_another_programs_stays(phoenix, tmp_path):
    run = make_run(tmp_path / "gated", [scored("a")])
    span_id = Stored(published(phoenix, run)).root("a")["context"]["span_id"]
    row = {"span_id": span_id, "name": "judge_vote", "annotator_kind": "LLM", "result": {"label": "skip"}}
    post(phoenix, "span_annotations", {"data": [row | {"identifier": "1"}, row | {"identifier": "theirs"}]})
    stored = Stored(published(phoenix, run))
    assert [row["identifier"] for row in stored.annotations if row["name"] == "judge_vote"] == ["theirs"]


def test_review_moves_to_the_head_of_a_form_that_had_it_last(phoenix):
    project = post(phoenix, "projects", {"name": "upgraded"})["data"]["id"]

    async def configure():
        async with Client(phoenix) as client:
            await annotations.AnnotationStore(client, project).configure()

    asyncio.run(configure())
    review = get(phoenix, "annotation_configs/review")
    HTTP.delete(f"{phoenix.url}/v1/annotation_configs/{review['id']}").raise_for_status()
    asyncio.run(configure())  # which makes it anew, after all the others
    query = "query ($id: ID!) { node(id: $id) { ... on Project { annotationConfigs { edges { node {"
    query += " ... on AnnotationConfigBase { name } } } } } } }"
    fields = graphql(phoenix, query, id=project)["node"]["annotationConfigs"]["edges"]
    assert [field["node"]["name"] for field in fields][:3] == ["review", "1_discovery", "2_selection"]
