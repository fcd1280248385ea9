"""Each message is published once, so a long turn or conversation costs what its length says."""

import json

import pytest

from evalkit.cli import main
from evalkit.phoenix.experiments import Examples
from evalkit.phoenix.traces import TraceBuilder, otlp_requests, root_id, trace_id
from evalkit.records import Call, Exchange, History, Result, Step
from evalkit.runs.folder import Run
from tests.support.phoenix import get, make_run, published
from tests.support.scored import scored


def step(number):
    result = Result(text=f"result {number}: {'data ' * 100}")
    return Step(
        calls=[Call(id=f"c{number}", name="get_order", raw_arguments=f'{{"id": {number}}}', result=result)]
    )


def long_turn(path, calls, **info):
    steps = [*map(step, range(calls)), Step(text="It shipped.")]
    return make_run(path, [scored("long", steps=steps)], **info)


def conversation(path, length, **info):
    history, turns = History(), []
    for index in range(length):
        reply = f"answer {index}."
        said = {"user": f"question {index}?", "steps": [step(index), Step(text=reply)], "reply": reply}
        turns.append(scored("talk", index=index, history=history, **said))
        history = history.then(Exchange(**said))
    return make_run(path, turns, cases=[], case_ids=[], **info)


def encoded(run):
    earlier = Examples.of(run).earlier_exchanges
    traces = {
        trace_id(run.info, item.turn): TraceBuilder(run.info, item, "", earlier.get(item.turn.key)).spans()
        for item in run
    }
    return b"".join(otlp_requests("shop", traces))


@pytest.mark.parametrize("make", [long_turn, conversation])
def test_ten_times_the_length_sends_about_ten_times_the_bytes(make, tmp_path):
    short, long = (encoded(make(tmp_path / str(length), length)) for length in (30, 300))
    assert len(long) < 11 * len(short)
    # On its tool span, and as the next request's message and the excerpt of that in the table.
    assert long.count(b"result 150:") == 3


def test_a_short_prompt_is_whole_on_each_request(tmp_path):
    run = conversation(tmp_path / "log", 2)
    *_, last, _ = TraceBuilder(run.info, list(run)[1], "", 1).spans()
    roles = [
        value
        for key, value in last.attributes().items()
        if key.startswith("llm.input") and key.endswith("role")
    ]
    assert roles == ["user", "assistant", "tool", "assistant", "user", "assistant", "tool"]


def drafted(run, turn, capsys):
    assert main(["draft", "--project", run.info.suite, "--span", root_id(run.info, turn)]) == 0
    return capsys.readouterr().out


def test_a_late_turn_is_drafted_with_its_history_and_the_conversation_is_one_session(
    server, tmp_path, capsys
):
    run = conversation(tmp_path / "log", 12, suite=tmp_path.name)
    result = published(server, run)
    (session,) = get(server, f"projects/{result.project_id}/sessions")
    assert [row["trace_id"] for row in session["traces"]] == [trace_id(run.info, item.turn) for item in run]
    case = drafted(run, list(run)[10].turn, capsys)
    positions = [
        case.index(text) for number in range(10) for text in (f"result {number}:", f"answer {number}.")
    ]
    assert positions == sorted(positions)
    assert [case.count(f"question {number}?") for number in range(12)] == [1] * 11 + [0]


def test_a_long_turn_is_read_back_with_every_call(embedded_phoenix, tmp_path, capsys):
    run = long_turn(tmp_path / "gated", 40, suite="long turn")
    result = published(embedded_phoenix, run)
    export = tmp_path / "spans.json"
    export.write_text(
        json.dumps({"data": get(embedded_phoenix, f"projects/{result.project_id}/spans", limit=1000)})
    )
    assert main(["score", str(export), "--out", str(tmp_path / "again")]) == 0
    ((before,), (after,)) = run, Run(tmp_path / "again")
    assert (after.turn.user, after.turn.reply) == (before.turn.user, before.turn.reply)
    assert [(call.raw_arguments, call.result.text) for call in after.turn.calls] == [
        (call.raw_arguments, call.result.text) for call in before.turn.calls
    ]
    assert "Where is A-1?" in drafted(run, before.turn, capsys)
