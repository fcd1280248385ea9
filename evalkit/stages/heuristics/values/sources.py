"""The texts that a call or a reply may take its values from."""

import json
from collections.abc import Iterator

from evalkit.records import Exchange, Setup, Turn
from evalkit.stages.heuristics.adapter import RECENT
from evalkit.stages.results import result_text

_DEFINITIONS: list[tuple[Setup, str]] = []


def exchange_texts(exchange: Exchange) -> Iterator[str]:
    """All that was said and returned in a finished exchange."""
    yield exchange.user
    for step in exchange.steps:
        yield step.text
        for call in step.calls:
            yield result_text(call)
            yield call.raw_arguments
    yield exchange.reply or ""


def definitions(setup: Setup) -> str:
    """The tools as the model read them. Turns in a row share a setup, so the latest is remembered."""
    for known, text in _DEFINITIONS:
        if known is setup:
            return text
    text = json.dumps(
        [[tool.name, tool.description, tool.parameters] for tool in setup.tools or []], default=str
    )
    _DEFINITIONS[:] = [(setup, text)]
    return text


def spoken_texts(turn: Turn) -> list[str]:
    """What the user and the agent lately said to each other, the latest first."""
    texts = [turn.user]
    for exchange in reversed(turn.history[-RECENT:]):
        texts += [exchange.reply or "", exchange.user]
    return texts


def requests(turn: Turn) -> list[str]:
    """What the user lately said, the latest first."""
    return spoken_texts(turn)[::2]
