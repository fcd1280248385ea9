"""A turn written as a case: what the agent met as the input, and what it did as the labels."""

from typing import Any

from evalkit.logs.turns import LOG
from evalkit.records import Call, Exchange, Json, Result, ScoredTurn
from evalkit.wire import chat
from evalkit.wire.content import dumped, parsed

_NOT_RECORDED = Result(text="(not recorded)")


def draft_case(scored: ScoredTurn) -> Json:
    """The case as data that a suite loads as it is."""
    turn = scored.turn
    history = [message for exchange in turn.history for message in chat.messages(_answered(exchange))]
    suffix = f"-{turn.index}" if turn.index else ""
    if turn.variant == LOG and turn.repetition != 1:
        suffix += f"-r{turn.repetition}"
    case = {
        "id": f"{turn.case_id}{suffix}-draft",
        "tags": ["draft"],
        "input": {"user_message": turn.user} | ({"history": history} if history else {}),
        "context": turn.context.data(),
        "tool_results": _canned_results(turn.calls),
    }
    return {key: value for key, value in case.items() if value} | {"expected_tool_calls": _labels(turn.calls)}


def _labels(calls: list[Call]) -> list[Json]:
    """Each call, but not a failed one that was tried again: a retry is no extra call."""
    last_of_tool = {call.name: call for call in calls}
    labels = []
    for call in calls:
        is_retried = call.failed and last_of_tool[call.name] is not call
        if call.name and not is_retried:
            given = (call.arguments or {}).items()
            arguments = {key: value for key, value in given if not _looks_like_matcher({key: value})}
            labels.append({"name": call.name} | ({"arguments": arguments} if arguments else {}))
    return labels


def _looks_like_matcher(value: Any) -> bool:
    if isinstance(value, dict):
        return any(key.startswith("$") or _looks_like_matcher(item) for key, item in value.items())
    return isinstance(value, list) and any(map(_looks_like_matcher, value))


def _canned_results(calls: list[Call]) -> Json:
    """A case has one result for each tool: its first success, or else its error."""
    results: Json = {}
    for call in calls:
        is_better = call.name not in results or (_is_error(results[call.name]) and not call.failed)
        if is_better and call.result and call.result.source in ("tool", "canned"):
            results[call.name] = _canned(call.result)
    return results


def _canned(result: Result) -> Any:
    if result.status != "ok":
        return {"$error": result.text}
    data = parsed(result.text)
    plain = isinstance(data, dict | list) and not _is_error(data) and "NaN" not in dumped(data)
    return data if plain else result.text


def _is_error(canned: Any) -> bool:
    return isinstance(canned, dict) and "$error" in canned


def _answered(exchange: Exchange) -> Exchange:
    """Providers refuse a history in which a call has no result."""
    steps = [
        step.but(calls=[call.but(result=call.result or _NOT_RECORDED) for call in step.calls])
        for step in exchange.steps
    ]
    return Exchange(user=exchange.user, steps=steps, reply=exchange.reply)
