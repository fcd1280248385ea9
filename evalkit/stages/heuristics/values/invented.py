"""Identifiers in a call's arguments that the agent cannot have learnt anywhere."""

import json
from collections.abc import Iterator

from evalkit.records import Json
from evalkit.stages.heuristics.adapter import Attempt, Trial
from evalkit.stages.heuristics.values.identifiers import ID_KEY, TOKEN, appears, appears_respaced, is_code
from evalkit.stages.heuristics.values.scan import MAY_HOLD_VALUES, plain, scan
from evalkit.stages.heuristics.values.sources import definitions, exchange_texts
from evalkit.stages.heuristics.values.support import MAX_VALUES
from evalkit.stages.results import observed, result_text, walk


def invented_identifier(trial: Trial, attempt: Attempt) -> str | None:
    if not MAY_HOLD_VALUES.search(attempt.call.raw_arguments) or not trial.request_recorded:
        return None
    doubted = list(dict.fromkeys(identifiers(attempt.call.arguments or {}, trial.turn.user.lower())))[
        :MAX_VALUES
    ]
    seen = []
    for text in _known_before(trial, attempt) if doubted else ():
        if text is None:
            return None
        seen.append(lowered := plain(text).lower())
        doubted = [identifier for identifier in doubted if not appears(identifier, lowered)]
        if not doubted:
            return None
    everything = "\n".join(seen)
    return next(
        (one for one in doubted if not _is_known_otherwise(one, attempt.call.raw_arguments, everything)), None
    )


def identifiers(arguments: Json, user: str) -> Iterator[str]:
    """A number is an identifier only under a key that says so; elsewhere it is an amount or a time."""
    for key, value in walk(arguments):
        if isinstance(value, str) and not (TOKEN.fullmatch(value) and appears(value, user)):
            if ID_KEY.search(key) and TOKEN.fullmatch(value) and is_code(value, named=True):
                yield from () if value[0].isdigit() and scan(value).dates else (value,)
            else:
                yield from (identifier for identifier, _ in scan(value).identifiers)
        elif type(value) is int and ID_KEY.search(key) and is_code(str(value), named=True):
            yield str(value)


def _is_known_otherwise(identifier: str, arguments: str, text: str) -> bool:
    national = [identifier[code:] for code in (1, 2, 3) if f"+{identifier}" in arguments]  # phone numbers
    if any(appears_respaced(form, text) for form in (identifier, *national)):
        return True
    return identifier.isdigit() and len(identifier) < 16 and float(identifier) in scan(text).numbers


def _known_before(trial: Trial, attempt: Attempt) -> Iterator[str | None]:
    """The texts that the agent had when it made the call; None for a result that was not observed."""
    turn = trial.turn
    yield turn.user
    for earlier in trial.attempts:
        if earlier.step is attempt.step:
            break
        yield result_text(earlier.call) if observed(earlier.call) else None
    for exchange in reversed(turn.history):
        yield from exchange_texts(exchange)
        if not all(map(observed, exchange.calls)):
            yield None
    yield turn.setup.system_prompt
    yield json.dumps([label.arguments for label in trial.case.expected_calls or []], default=str)
    yield definitions(turn.setup)
