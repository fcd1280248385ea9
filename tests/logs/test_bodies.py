import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.logs import bodies as joining
from evalkit.logs import read_rows
from tests.support.logs import (
    ARGUMENTS,
    ASKED,
    FOUND,
    LOOKUP,
    TOOLS,
    calls,
    lookup,
    result,
    says,
    story,
    turns_of,
    user,
)

THANKED = [*lookup(), user("Thanks"), says("Welcome.")]
THANKS = ("Thanks", [], "Welcome.")


def body(*messages, tools=TOOLS):
    response = {"choices": [{"message": messages[-1]}], "usage": {"prompt_tokens": len(messages)}}
    return {"request": {"messages": list(messages[:-1]), "tools": tools}, "response": response}


def bodies(messages):
    return [body(*messages[: i + 1]) for i, message in enumerate(messages) if message["role"] == "assistant"]


def test_successive_bodies_are_one_conversation():
    first, second = turns_of(*bodies(THANKED))
    assert (story(first), story(second)) == (LOOKUP, THANKS)
    assert (first.key, second.key) == (("log:1", 1, 0), ("log:1", 1, 1))
    assert [step.usage.tokens for step in (*first.steps, *second.steps)] == [2, 4, 6]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(order=st.permutations([0, 1, 2] * 3))
def test_interleaved_conversations_are_told_apart(order):
    talks = [
        [user("Hi"), says("Hello"), user(f"I am {n}"), says("Yes"), user("Bye"), says("Bye")]
        for n in range(3)
    ]
    queues = [iter(bodies(talk)) for talk in talks]
    turns = turns_of(*(next(queues[n]) for n in order))
    assert len(turns) == 9
    assert sorted(turn.history[1].user for turn in turns if turn.user == "Bye") == [
        "I am 0",
        "I am 1",
        "I am 2",
    ]


def test_a_request_that_failed_and_was_sent_again_counts_once():
    first, second = bodies(lookup())
    failed = second | {"response": {"error": {"message": "overloaded"}}}
    (turn,) = turns_of(first, failed, second)
    assert (story(turn), turn.ending) == (LOOKUP, "finished")
    (turn,) = turns_of(first, failed)
    assert (turn.ending, turn.cause) == ("error", "the provider answered: overloaded")


def test_a_broken_response_costs_its_conversation_no_earlier_turn():
    broken = []
    rows = [*bodies(lookup()), body(*THANKED[:-1], {"tool_calls": "x"})]
    assert [story(turn) for turn, _ in read_rows(rows, "log", on_broken=broken.append)] == [LOOKUP]
    assert broken == ["log:3: `tool_calls` must be a list of objects"]


def test_a_client_may_trim_its_history():
    trimmed = body(*THANKED[4:], user("Bye"), says("Bye."))
    turns = turns_of(*bodies(THANKED), trimmed)
    assert [(turn.index, len(turn.history)) for turn in turns] == [(0, 0), (1, 1), (2, 2)]


def test_a_branch_or_a_forgotten_thread_scores_no_turn_twice(monkeypatch):
    branch = body(*lookup(), user("Cancel it"), says("Sure?"))
    assert [turn.user for turn in turns_of(*bodies(THANKED), branch)] == [ASKED, "Thanks", "Cancel it"]
    monkeypatch.setattr(joining, "MAX_OPEN", 1)
    turns = turns_of(*bodies(lookup()), body(user("Hi"), says("Hello")), branch)
    assert [turn.user for turn in turns] == [ASKED, "Hi", "Cancel it"]


def test_one_late_body_gives_all_its_turns():
    assert [story(turn) for turn in turns_of(body(*THANKED))] == [LOOKUP, THANKS]


def test_responses_chained_by_id():
    call = {"type": "function_call", "call_id": "c", "name": "get_order", "arguments": ARGUMENTS}
    output = {"type": "function_call_output", "call_id": "c", "output": FOUND}
    (turn,) = turns_of(
        {
            "request": {"input": ASKED, "instructions": "Be brief."},
            "response": {"id": "r1", "output": [call]},
        },
        {"request": {"previous_response_id": "r1", "input": [output]}, "response": {"output": [says()]}},
    )
    assert (story(turn), turn.setup.system_prompt) == (LOOKUP, "Be brief.")


@pytest.mark.parametrize("link", [{"previous_response_id": "r1"}, {"conversation": "talk"}])
@pytest.mark.parametrize(
    ("answer", "sent", "last"),
    [
        (calls(), {"type": "function_call_output", "call_id": "c1", "output": FOUND}, LOOKUP),
        (says("Hello"), user("Thanks"), ("Thanks", [], LOOKUP[2])),
    ],
)
def test_a_chained_request_that_failed_and_was_sent_again_counts_once(link, answer, sent, last):
    first = {"request": {"input": ASKED, **link}, "response": {"id": "r1", "output": [answer]}}
    second = {"request": {"input": [sent], **link}, "response": {"output": [says()]}}
    failed = second | {"response": {"error": {"message": "overloaded"}}}
    turns = turns_of(first, failed, failed, second)
    assert [turn.data() | {"source": {}} for turn in turns] == [
        turn.data() | {"source": {}} for turn in turns_of(first, second)
    ]
    assert (story(turns[-1]), turns[-1].setup.system_prompt) == (last, "")
    assert turns_of(first, failed)[-1].ending == "error"


def test_a_turn_has_every_tool_that_one_of_its_steps_saw():
    (turn,) = turns_of(
        body(user(), calls(), tools=TOOLS[:1]), body(user(), calls(), result(), says(), tools=TOOLS[1:])
    )
    assert list(turn.setup.tools_by_name) == ["get_order", "cancel_order"]


def test_labelled_bodies_join_only_under_one_id():
    rows = [row | {"id": name, "case": {}} for name, row in zip("aab", bodies(THANKED), strict=True)]
    assert [(turn.case_id, story(turn)) for turn in turns_of(*rows)] == [("a", LOOKUP), ("b", THANKS)]


def test_requests_logged_without_their_responses():
    requests = [row["request"] | {"model": "m"} for row in bodies(THANKED)]
    assert [story(turn) for turn in turns_of(*({"request": request} for request in requests))] == [
        LOOKUP,
        ("Thanks", [], None),
    ]


def test_a_branch_from_an_earlier_response_keeps_its_history():
    def asks(text, previous, key):
        return {
            "request": {"input": text, "previous_response_id": previous},
            "response": {"id": key, "output": [says()]},
        }

    turns = turns_of(asks("One", None, "r1"), asks("Two", "r1", "r2"), asks("Other", "r1", "r3"))
    assert [[it.user for it in (*turn.history, turn)] for turn in turns] == [
        ["One"],
        ["One", "Two"],
        ["One", "Other"],
    ]
    assert turns_of(asks("Late", "gone", "r9"))[0].unobserved == ["earlier messages"]
