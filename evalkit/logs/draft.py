"""A turn written as a case: what the agent met as the input, and what it did as the labels."""

from typing import Any

import yaml

from evalkit.logs.turns import LOG
from evalkit.records import Call, Exchange, Json, Result, ScoredTurn
from evalkit.wire import chat
from evalkit.wire.content import dumped, parsed

_NOT_RECORDED = Result(text="(not recorded)")


def draft_case(scored: ScoredTurn) -> Json:
    turn = scored.turn
    history = [message for exchange in turn.history for message in chat.messages(_answered(exchange))]
    results: Json = {}
    for call in turn.calls:  # a tool has one canned result: its first success, else its error
        better = call.name not in results or (_is_error(results[call.name]) and not call.failed)
        if better and call.result and call.result.source in ("tool", "canned"):
            results[call.name] = _canned(call.result)
    suffix = f"-{turn.index}" if turn.index else ""
    if turn.variant == LOG and turn.repetition != 1:
        suffix += f"-r{turn.repetition}"
    case = {
        "id": f"{turn.case_id}{suffix}-draft",
        "tags": ["draft"],
        "input": {"user_message": turn.user} | ({"history": history} if history else {}),
        "context": turn.context.data(),
        "tool_results": results,
    }
    return {key: value for key, value in case.items() if value} | {"expected_tool_calls": _labels(turn.calls)}


def to_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


def _labels(calls: list[Call]) -> list[Json]:
    """Each call, but not a failed one that was tried again: a retry is no extra call."""
    labels = []
    for place, call in enumerate(calls):
        if call.name and not (call.failed and any(later.name == call.name for later in calls[place + 1 :])):
            given = (call.arguments or {}).items()
            arguments = {key: value for key, value in given if not _looks_like_matcher({key: value})}
            labels.append({"name": call.name} | ({"arguments": arguments} if arguments else {}))
    return labels


def _looks_like_matcher(value: Any) -> bool:
    if isinstance(value, dict):
        return any(key.startswith("$") or _looks_like_matcher(item) for key, item in value.items())
    return isinstance(value, list) and any(map(_looks_like_matcher, value))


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


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        """Quotes whatever a reader could take for a number, such as `1e5`."""
        text = text.encode(errors="replace").decode()
        unusual = any(char in text for char in "\x85\u2028\u2029")
        quoted = unusual or not (text[:1].isalpha() or text[:1] == "$")
        style = "|" if "\n" in text and not unusual else '"' if quoted else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
