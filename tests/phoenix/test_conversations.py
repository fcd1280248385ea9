"""A played conversation is one experiment run, and one session of traces."""

import pytest

import evalkit
from evalkit.records import IncompleteError
from evalkit.runs.folder import Run
from tests.support.phoenix import Relay, Stored, get, published
from tests.support.shop import write_shop

WHERE = "Where is order A-1001?"


def test_a_resumed_conversation_is_one_session_and_is_judged_by_its_first_failing_turn(
    phoenix, stand_in, tmp_path
):
    turns = [WHERE, {"user": WHERE, "reply_contains": ["teapot"]}, WHERE]
    shop = write_shop(
        tmp_path / tmp_path.name, [{"id": "talk", "turns": turns, "rubrics": {"kind": "Is kind."}}]
    )
    stand_in.context = 1100  # its later turns are too long
    with pytest.raises(IncompleteError):
        evalkit.run(shop, out=tmp_path / "out", repetitions=1, judge=False)
    broken = Run(tmp_path / "out" / "as-shipped")
    assert len(list(broken)) > 1
    assert len(Stored(published(phoenix, broken)).roots) == 1

    stand_in.context = 10**9
    [run] = evalkit.resume(tmp_path / "out")
    result = published(phoenix, run)
    stored = Stored(result)
    [session] = get(phoenix, f"projects/{result.project_id}/sessions")
    assert [span["attributes"]["metadata.turn"] for span in stored.roots] == [0, 1, 2]
    assert len(session["traces"]) == 3
    [row] = stored.runs
    evaluations = {each["name"]: each for each in row["annotations"]}
    assert (evaluations["passed"]["label"], evaluations["rubric:kind"]["label"]) == ("grounding", "unjudged")
    assert evaluations["passed"]["explanation"].startswith("turn 1, missing_fact")
    with Relay(phoenix) as relay:
        published(relay.phoenix, run)
        assert relay.writes == []
