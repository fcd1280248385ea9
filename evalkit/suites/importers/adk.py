"""Google ADK's eval sets and `.test.json` files, in the current form and the one before 1.0.

Each turn of a conversation becomes a case, with the turns before it as its history. ADK's default
criterion asks for exactly the listed calls, in order and with the same arguments, and so do these cases.
"""

import json
from typing import NamedTuple

from evalkit.records import Json
from evalkit.stages.labels import coerce
from evalkit.suites.files import Node
from evalkit.suites.importers.conversion import Conversion, get, text


class _Turn(NamedTuple):
    place: Node
    request: str
    calls: list[Json]
    results: list[Node]
    """The function responses that were recorded, each with its `name` and `response`."""
    reply: str


def recognises(file: Node) -> bool:
    if isinstance(get(file, "eval_cases").value, list):
        return True
    first = file.at(0)
    return "expected_tool_use" in first.keys or "query" in first.at("data", 0).keys


def convert(file: Node, conversion: Conversion) -> None:
    if "query" in file.at(0).keys:  # an old test file is one conversation
        turns = [_old_turn(turn, conversion) for turn in file.items()]
        _add(file.file.name.split(".")[0], turns, conversion)
        return
    for old in file.items():
        turns = [_old_turn(turn, conversion) for turn in old.at("data").items()]
        conversion.drop(get(old, "initial_session"), "state")
        _add(text(old, "name"), turns, conversion)
    for case in get(file, "eval_cases").items():
        conversion.drop(case, "rubrics", "final_session_state")
        conversion.drop(get(case, "session_input"), "state", "events")
        turns = [_turn(invocation, conversion) for invocation in get(case, "conversation").items()]
        if not turns:
            conversion.problems.warn(case, f"left out: {text(case, 'eval_id')!r} has no fixed conversation")
        _add(text(case, "eval_id"), turns, conversion)


def _turn(invocation: Node, conversion: Conversion) -> _Turn:
    data = get(invocation, "intermediate_data")
    conversion.drop(invocation, "final_response", "rubrics")
    conversion.drop(data, "intermediate_responses")
    calls, results = get(data, "tool_uses").items(), get(data, "tool_responses").items()
    for event in get(data, "invocation_events").items():
        for part in get(event, "content", "parts").items():
            if get(part, "function_call").value:
                calls.append(get(part, "function_call"))
            if get(part, "function_response").value:
                results.append(get(part, "function_response"))
    for part in get(invocation, "user_content", "parts").items():
        conversion.drop(part, "inline_data", "file_data", "function_response")
    return _Turn(
        place=invocation,
        request=_text_of(get(invocation, "user_content")),
        calls=[{"name": text(call, "name"), "arguments": get(call, "args").value} for call in calls],
        results=results,
        reply=_text_of(get(invocation, "final_response")),
    )


def _old_turn(turn: Node, conversion: Conversion) -> _Turn:
    conversion.drop(turn, "reference", "expected_intermediate_agent_responses")
    calls = []
    for use in turn.at("expected_tool_use").items():
        conversion.drop(use, "mock_tool_output")
        calls.append({"name": text(use, "tool_name"), "arguments": use.at("tool_input").value})
    return _Turn(turn, text(turn, "query"), calls, [], text(turn, "reference"))


def _text_of(content: Node) -> str:
    parts = [part for part in get(content, "parts").items() if not part.at("thought").value]
    return "\n".join(filter(None, (text(part, "text") for part in parts)))


def _add(name: str, turns: list[_Turn], conversion: Conversion) -> None:
    """The last turn keeps the conversation's name, since a log's last turn is the one that a case labels."""
    history: list[Json] = []
    for number, turn in enumerate(turns, 1):
        case = {
            "input": {"user_message": turn.request, "history": list(history)},
            "expected_tool_calls": turn.calls,
            "order": "in_order",
            "match_mode": "exact",
        }
        conversion.add(name if number == len(turns) else f"{name}-{number}", turn.place, case)
        history += _messages(turn, number)


def _messages(turn: _Turn, number: int) -> list[Json]:
    """A turn as chat messages. A call with no recorded result is left out, since providers refuse one."""
    messages: list[Json] = [{"role": "user", "content": turn.request}]
    results = list(turn.results)
    for index, call in enumerate(turn.calls):
        result = next((result for result in results if text(result, "name") == call["name"]), None)
        if result is None:
            continue
        results.remove(result)
        call_id = f"adk{number:03}{index:03}"
        function = {"name": call["name"], "arguments": _json(call["arguments"] or {})}
        messages += [
            {"role": "assistant", "tool_calls": [{"id": call_id, "type": "function", "function": function}]},
            {"role": "tool", "tool_call_id": call_id, "content": _json(get(result, "response").value)},
        ]
    if turn.reply:
        messages.append({"role": "assistant", "content": turn.reply})
    return messages


def _json(value: object) -> str:
    return json.dumps(coerce(value), ensure_ascii=False)
