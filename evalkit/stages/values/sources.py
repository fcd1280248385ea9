"""The texts that a reply may take its values from."""

import json
from collections.abc import Iterator

from evalkit.records import Exchange, Setup, Turn
from evalkit.stages.results import result_text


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
    return json.dumps(
        [[tool.name, tool.description, tool.parameters] for tool in setup.tools or []], default=str
    )


def conversation_texts(turn: Turn) -> Iterator[str]:
    """The likeliest first. The turn's own arguments count, since a wrong one is the arguments stage's."""
    calls = turn.calls
    yield from map(result_text, reversed(calls))
    yield turn.user
    yield from (call.raw_arguments for call in calls)
    for exchange in reversed(turn.history):
        yield from exchange_texts(exchange)
    yield turn.setup.system_prompt


def spoken_texts(turn: Turn) -> list[str]:
    """What the user and the agent said to each other before the reply, the latest first."""
    texts = [turn.user]
    for exchange in reversed(turn.history):
        texts += [exchange.reply or "", exchange.user]
    return texts
