"""Identical requests, for one case and repetition, are sent once and shared between variants."""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from copy import deepcopy
from typing import NamedTuple

from evalkit._util.hashing import digest
from evalkit.records import Json, Usage


class Answer(NamedTuple):
    body: Json
    usage: Usage


_DATA_KEYS = ("input", "args", "arguments", "response", "output")
"""A call's arguments or its result, where an `id` is the tool's own."""
_ID_KEYS = ("id", "call_id", "tool_call_id", "tool_use_id")
Answers = dict[tuple[str, int], Answer]
_scope: ContextVar[tuple[Answers, Counter[str]] | None] = ContextVar("sharing", default=None)


@contextmanager
def sharing(answers: Answers) -> Iterator[None]:
    """Requests made inside take from `answers` and add to it.

    A request repeated inside one block is a new sample, as a judge's votes are: its second sending
    shares only with another block's second sending.
    """
    token = _scope.set((answers, Counter()))
    try:
        yield
    finally:
        _scope.reset(token)


async def shared(url: str, body: Json, send: Callable[[], Awaitable[Answer]]) -> Answer:
    """The answer that another block got to this request, or else that of `send()`."""
    scope = _scope.get()
    if scope is None:
        return await send()
    answers, sent = scope
    said = {name: _without_ids(body[name]) for name in ("messages", "input", "contents") if name in body}
    request = digest([url, body | said], 32)
    sent[request] += 1
    key = request, sent[request]
    if key not in answers:
        answers[key] = await send()
    return Answer(deepcopy(answers[key].body), answers[key].usage)


def _without_ids(value: object) -> object:
    """Providers make call ids up at random, so they do not make two conversations different."""
    if isinstance(value, list):
        return [_without_ids(item) for item in value]
    if isinstance(value, dict) and value.get("type") != "item_reference":
        kept = {key: item for key, item in value.items() if key not in _ID_KEYS}
        return {key: item if key in _DATA_KEYS else _without_ids(item) for key, item in kept.items()}
    return value
