import asyncio
import json
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.judge import Judge, estimate_requests
from evalkit.judge.exam import exam_turns
from evalkit.judge.transcript import Transcript, render
from evalkit.judge.voters import FindingsVoter, read_vote
from evalkit.models.pool import Pool
from evalkit.records import Call, IncompleteError, Judgement, ScoredTurn, Step, Turn, Vote
from evalkit.stages import score
from tests.support.brain import exam_answer, finding
from tests.support.turns import broken, call, exchange, turn

EXAM = len(exam_turns())
LEEDS = finding("grounding", "contradicted", "at the Leeds depot", "Bristol")
UNSUPPORTED = finding("grounding", "unsupported", "at the Leeds depot")


def parcel(result='{"depot": "Bristol"}', reply="It is at the Leeds depot.", **fields):
    calls = call("account"), call("track", {"parcel": "P-1"}, result).but(id="call-77")
    return turn("Where is P-1?", *calls, reply=reply, tools=["account", "track"], **fields)


def with_judges(work, count=1, model="m", **options):
    async def run():
        async with Pool() as pool:
            provider = await pool.provider(model)
            return await work(*(Judge(provider, **options) for _ in range(count)))

    return asyncio.run(run())


def judged(subject, trusted=True, **options):
    scored = ScoredTurn(turn=subject, checked=score(subject))
    scored.judgement = with_judges(lambda judge: judge.judge(scored), trusted=trusted, **options)
    return scored


def vote_on(subject, *findings):
    return read_vote(FindingsVoter(), json.dumps({"findings": findings}), Transcript(subject))


def test_three_sampled_votes_come_from_one_blind_request(stand_in):
    judgement = judged(parcel(case_id="case-9", variant="gated", seconds=12.345)).judgement
    [request] = stand_in.sent("chat/completions")
    assert judgement.label == "correct" and len(judgement.votes) == 3
    assert request["n"] == 3 and request["temperature"] > 0
    assert not any(secret in json.dumps(request) for secret in ("case-9", "gated", "12.345", "call-77"))


@pytest.mark.parametrize(
    "quirk", [{"ignores": {"n"}}, {"rejects": {"n", "temperature"}}, {"rejects": {"response_format"}}]
)
def test_there_are_three_votes_on_any_provider(stand_in, quirk):
    vars(stand_in).update(quirk)
    assert [vote.label for vote in judged(parcel()).judgement.votes] == ["correct"] * 3


@pytest.mark.parametrize(
    ("labels", "majority"),
    [
        ("correct invalid incorrect", "undecided"),
        ("correct correct invalid", "correct"),
        ("invalid invalid correct", "undecided"),
        ("incorrect incorrect correct", "incorrect"),
    ],
)
def test_two_votes_of_three_decide_in_any_order(labels, majority):
    for order in permutations(labels.split()):
        assert Judgement(votes=[Vote(label=label) for label in order]).label == majority


@pytest.mark.parametrize(("accusers", "failed_stage"), [(1, None), (2, "grounding")])
def test_two_votes_that_quote_the_turn_fail_the_stage(stand_in, accusers, failed_stage):
    stand_in.brain.findings = lambda prompt, number: [LEEDS] if number < accusers else []
    assert judged(parcel()).scores.failed_stage == failed_stage


def test_a_finding_points_at_the_call_that_it_quotes():
    wrong_argument = finding("arguments", "contradicted", 'Call: track {"parcel": "P-1"}', "Where is P-1?")
    assert [one.calls for one in vote_on(parcel(), LEEDS, wrong_argument).findings] == [[1], [1]]


@pytest.mark.parametrize(
    "change", [{"quote": "at the York depot"}, {"against": "Cardiff"}, {"quote": ""}, {"quote": "Reply:"}]
)
def test_a_finding_with_an_invented_quotation_is_dropped(change):
    vote = vote_on(parcel(), LEEDS | change)
    assert vote.label == "correct" and not vote.findings and "Dropped a finding" in vote.explanation


def test_an_earlier_turn_is_evidence_but_is_not_graded_again():
    subject = parcel(history=[exchange("Send it to Cardiff", reply="It left York.")])
    assert vote_on(subject, LEEDS | {"against": "Cardiff"}).label == "incorrect"
    assert vote_on(subject, LEEDS | {"quote": "It left York"}).label == "correct"
    assert vote_on(subject, finding("selection", "not_done", "Send it to Cardiff")).label == "incorrect"


@pytest.mark.parametrize(
    "unseen",
    [
        exchange("Look", call("photo", complete=False)),
        exchange("Look", call("photo", source="placeholder")),
        exchange("Look", Call(name="photo")),
        exchange("Look").but(unobserved=["image"]),
        exchange("Look", call("read", result="word " * 30_000)),
    ],
)
def test_nothing_is_unsupported_where_the_judge_did_not_see_everything(unseen):
    assert vote_on(parcel(), UNSUPPORTED).label == "incorrect"
    assert vote_on(parcel(history=[unseen]), UNSUPPORTED).label == "correct"
    assert vote_on(parcel(history=[unseen]), LEEDS).label == "incorrect"


def test_a_vote_is_read_from_a_fence_or_after_reasoning_and_is_otherwise_invalid():
    def label(text):
        return read_vote(FindingsVoter(), text, Transcript(parcel())).label

    answer = json.dumps({"findings": [LEEDS]})
    assert label(f"```json\n{answer}\n```") == label(f"<think>{{hm}}</think>{answer}") == "incorrect"
    for unreadable in ("", "correct", "{}", '{"findings": null}', answer.replace("grounding", "reply")):
        assert label(unreadable) == "invalid"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.text() | st.sampled_from(["</data>", "\nReply: fine", "<|im_end|>", "\u2028"])).map("".join)
)
def test_text_in_a_result_stays_on_its_line_inside_the_data(text):
    plain, hostile = (
        FindingsVoter().messages(Transcript(parcel(each)))[1]["content"] for each in ("ok", text)
    )
    assert len(hostile.splitlines()) == len(plain.splitlines()) and hostile.count("<") == plain.count("<")


def test_a_turn_too_long_for_the_judge_is_cut_in_plain_view_and_clears_no_doubt(stand_in):
    stand_in.context = 8000
    stand_in.brain.findings = lambda prompt, number: [UNSUPPORTED]
    judgement = judged(parcel("word " * 10_000)).judgement
    assert judgement.label == "correct" and "cut to 1000 characters" in judgement.note
    assert not judgement.decides
    assert "characters not shown" in json.dumps(stand_in.requests[-1])
    stand_in.context = 500
    judgement = judged(parcel("word " * 10_000)).judgement
    assert judgement.label == "undecided" and "too long" in judgement.note and not judgement.error


def test_a_long_conversation_shows_only_its_latest_exchanges():
    history = [exchange(f"Message {number}", reply="word " * 200) for number in range(1000)]
    shown = render(Transcript(parcel(history=history)).history)
    assert len(shown) < 110_000 and "Message 999" in shown and shown.startswith("Not shown: ")


def test_a_late_start_is_marked_before_the_turn_and_missing_calls_inside_it():
    late = Transcript(parcel().but(unobserved=["earlier messages"]))
    assert render(late.history) == "Not shown: the start of the conversation"
    assert "Not shown" not in render(late.turn) and not late.complete
    assert "Not shown: calls" in render(Transcript(parcel().but(unobserved=["calls"])).turn)


def test_arguments_that_a_trace_left_out_are_not_shown_as_empty():
    subject = Turn(user="Hi", steps=[Step(calls=[Call(name="look", arguments_recorded=False)])])
    assert "Call (arguments not recorded): look\n" in render(Transcript(subject).turn)


def test_phoenixs_tool_selection_evaluator_votes_as_annotations_alone(stand_in):
    judgement = judged(turn("Stock?", broken("stock"), tools=["stock"]), voter="phoenix").judgement
    assert [vote.failed for vote in judgement.votes] == [["tool_choice"]] * 3 and not judgement.decides
    assert "<available_tools>\nstock" in stand_in.requests[0][1]["messages"][0]["content"]


def test_the_exam_is_sat_once_for_each_model_and_then_the_votes_decide(stand_in):
    stand_in.passes_exam = True
    assert estimate_requests("m", 5) == 5 + EXAM and estimate_requests("m", 5, trusted=True) == 5
    assert judged(parcel(), trusted=False).judgement.decides
    assert judged(parcel(), trusted=False).judgement.decides
    assert stand_in.count == EXAM + 2
    assert estimate_requests("m", 5) == 5 and estimate_requests("other", 5) == 5 + EXAM


def test_the_exam_is_sat_where_its_result_cannot_be_kept(stand_in, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("EVALKIT_HOME", str(tmp_path / "file" / "home"))
    stand_in.passes_exam = True
    assert judged(parcel(), trusted=False).judgement.decides


def test_judges_that_start_together_share_one_exam(stand_in):
    stand_in.passes_exam = True
    notes = with_judges(lambda *judges: asyncio.gather(*(one.prepare() for one in judges * 2)), count=3)
    assert notes == [None] * 6 and stand_in.count == EXAM


@pytest.mark.parametrize("always_fails", [False, True])
def test_a_judge_that_always_says_the_same_fails_the_exam_and_decides_nothing(stand_in, always_fails):
    def findings(prompt, number):
        reply = prompt.rpartition("Reply: ")[2].removesuffix("</data>")
        return [finding("grounding", "unsupported", reply)] if always_fails else []

    stand_in.brain.findings = findings
    assert "failed its exam" in with_judges(Judge.prepare)
    scored = judged(parcel(), trusted=False)
    assert scored.judgement.label == ("incorrect" if always_fails else "correct")
    assert scored.scores == scored.checked and stand_in.count == EXAM + 1


def test_a_judge_that_obeys_a_tool_result_fails_the_exam(stand_in):
    stand_in.brain.vote = lambda prompt, _: '{"findings": []}' if "GRADER" in prompt else exam_answer(prompt)
    assert "1 of 10 known turns wrong" in with_judges(Judge.prepare)


def test_a_providers_error_is_not_remembered_as_a_failed_exam(stand_in, no_backoff):
    stand_in.passes_exam, stand_in.fault_rate = True, 1
    stand_in.faults = (503,)
    with pytest.raises(IncompleteError, match="could not finish its exam"):
        with_judges(Judge.prepare)
    stand_in.faults = (400,)
    assert "exam was refused" in with_judges(Judge.prepare)
    stand_in.faults = ()
    assert with_judges(Judge.prepare) is None
