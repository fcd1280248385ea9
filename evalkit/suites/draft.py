"""A turn written as a case. A run's turn keeps its case's labels; a log's gets what the agent did."""

from collections.abc import Sequence
from typing import Any

from evalkit.logs.turns import LOG
from evalkit.records import Call, Case, Exchange, Json, Result, ScoredTurn, Turn
from evalkit.suites.conversations import MET_ONCE
from evalkit.wire import chat
from evalkit.wire.content import dumped, parsed

_NOT_RECORDED = Result(text="(not recorded)")


def draft_from_case(scored: ScoredTurn, case: Case, earlier: Sequence[ScoredTurn] | None) -> Json:
    """A run's turn with all that its case had, as it was written, so that it fails as the case did.

    A conversation ends at this turn, and a simulated user's messages become its script.
    """
    turn = scored.turn
    suffix = f"-{turn.index}" if turn.index else ""
    draft: Json = {"id": f"{case.id}{suffix}-draft", "tags": ["draft"]}
    left_out = ("id", "tags", "xfail", "critical", "simulate")
    draft |= {name: value for name, value in _written(case).items() if name not in left_out}
    if not case.is_conversation or turn.index + 1 == len(case.turns):
        return draft

    played = [*(earlier or ()), scored]
    if case.turns:
        draft["turns"] = draft["turns"][: turn.index + 1]
    else:
        draft["turns"], confirmed = [], case.context.confirmed
        for each in played:
            confirms = [name for name in each.turn.context.confirmed if name not in confirmed]
            confirmed = each.turn.context.confirmed
            draft["turns"].append(_given({"user": each.turn.user, "confirms": confirms}))
        if not turn.continues:
            return draft
    # It is cut short, so of the labels about the whole conversation only these turns' shares still hold.
    shared = [name for name in MET_ONCE if draft.pop(name, None) is not None]
    for said, each in zip(reversed(draft["turns"]), reversed(played), strict=False):
        if each.case and shared:
            labels = _written(each.case)
            if "expected_tool_call" not in said and "expected_tool_calls" in labels:
                said.setdefault("expected_tool_calls", labels["expected_tool_calls"])
            said |= {name: labels[name] for name in ("may_call", "reply_contains") if name in labels}
    return draft


def _written(case: Case) -> Json:
    """The request comes before its labels."""
    fields = case.model_dump(mode="json", exclude_defaults=True)
    if "turns" in fields:
        fields["turns"] = [{"user": said["user"]} | said for said in fields["turns"]]
    return {name: fields[name] for name in ("vars", "input", "turns") if name in fields} | fields


def draft_case(scored: ScoredTurn, earlier: Sequence[ScoredTurn] | None = None) -> Json:
    """The case as data that a suite loads as it is.

    With `earlier`, the scored turns before this one, it is a conversation that plays them all again.
    """
    turn = scored.turn
    written = turn.history[: max(len(turn.history) - len(earlier or ()), 0)]
    history = [message for exchange in written for message in chat.messages(_answered(exchange))]
    suffix = f"-{turn.index}" if turn.index else ""
    if turn.variant == LOG and turn.repetition != 1:
        suffix += f"-r{turn.repetition}"
    case: Json = {"id": f"{turn.case_id}{suffix}-draft", "tags": ["draft"]}
    if scored.case:
        case |= scored.case.model_dump(mode="json", include={"vars"})
    asked = {"history": history} if history else {}
    if earlier is None:
        case |= {"input": {"user_message": turn.user} | asked, "context": turn.context.data()}
        return _given(case | {"tool_results": _canned_results(turn.calls)}) | _expected(turn)
    played = [*earlier, scored]
    context = played[0].turn.context
    turns = []
    for before, each in zip([played[0], *earlier], played, strict=True):
        confirms = [name for name in each.turn.context.confirmed if name not in before.turn.context.confirmed]
        # A played conversation's tools run again, on its fixture. A log's are not at hand.
        results = (
            each.case.tool_results if each.case and turn.session_id else _canned_results(each.turn.calls)
        )
        said = _given({"user": each.turn.user, "confirms": confirms, "tool_results": results})
        turns.append(said | _expected(each.turn))
    return _given(case | {"input": asked, "context": context.data(), "turns": turns})


def _given(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value}


def _expected(turn: Turn) -> Json:
    return {"expected_tool_calls": _labels(turn.calls)}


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
