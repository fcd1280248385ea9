"""Ten times the turns of a conversation, or the calls of a turn, cost at most 15 times as much."""

import json
import tracemalloc

import pytest


def exchange(number):
    call = {"id": str(number), "function": {"name": "get", "arguments": json.dumps({"id": f"B-{number}77"})}}
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": str(number), "content": f"Error: order {number} is not known"},
    ]


def many_turns(count):
    messages = []
    for number in range(count):
        reply = {"role": "assistant", "content": f"Its code is ZX-9{number:04}."}
        messages += [{"role": "user", "content": f"And order {number}?"}, *exchange(number), reply]
    return messages


def many_calls(count):
    calls = [message for number in range(count) for message in exchange(number)]
    return [{"role": "user", "content": "Find them all."}, *calls, {"role": "assistant", "content": "Done."}]


@pytest.mark.parametrize("messages", [many_turns, many_calls])
def test_memory_and_size_grow_with_the_input(shop, tmp_path, messages):
    def cost(count):
        (tmp_path / "log.jsonl").write_text(json.dumps({"id": "chat", "messages": messages(count)}))
        run = tmp_path / str(count)
        shop("score", "log.jsonl", "--out", run)
        tracemalloc.start()
        assert shop("report", run) == shop("inspect", run, "chat", "--full") == 0
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak, (run / "report.html").stat().st_size, len(shop.stdout)

    cost(1)  # imports and caches
    assert max(large / small for small, large in zip(cost(40), cost(400), strict=True)) <= 15
