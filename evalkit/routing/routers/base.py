"""What every router is, and the arithmetic that they share."""

from collections.abc import Mapping
from typing import Protocol

from evalkit.records import NO_TOOL, Conversation, Decision, Setup, Tool, Usage

DECISIONS_CAPACITY = 254
"""The Decisions API takes 255 options, and one of them is "no tool"."""

QUESTION = "Which tool should the assistant call next?"
NO_TOOL_MEANS = (
    "Reply in words: the request needs no tool, the results that it needs are already in the conversation, "
    "a detail must be asked for first, or the request must be declined."
)


class Router(Protocol):
    """Picks the next tool. One router serves many turns at once, so it keeps nothing about a turn."""

    name: str

    async def decide(self, conversation: Conversation, tools: list[Tool]) -> Decision:
        """The next step, with a probability for each of `tools` and for NO_TOOL."""

    async def prepare(self, setup: Setup) -> None:
        """Load what the first decision would otherwise wait for. Calling this is optional."""
        return


def decision(
    router: str, weights: Mapping[str, float], tools: list[Tool], usage: Usage, note: str = ""
) -> Decision:
    """The heaviest option. Its confidence is 0 when all are equally likely, and 1 when it is certain."""
    options = [NO_TOOL, *(tool.name for tool in tools)]
    total = sum(weights.get(option, 0.0) for option in options)
    shares = {option: weights.get(option, 0.0) / total for option in options}
    choice, even = max(options, key=shares.__getitem__), 1 / len(options)
    return Decision(
        router=router,
        choice=choice,
        confidence=round(max(shares[choice] - even, 0.0) / (1 - even), 6) if tools else 1.0,
        probabilities={option: round(share, 9) for option, share in shares.items()},
        note=note,
        usage=usage,
    )
