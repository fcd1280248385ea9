"""A review of a tool catalogue: what will mislead a model that must choose from it, and the fix."""

from collections.abc import Iterable

from evalkit.records import ScoredTurn, Tool
from evalkit.routing.review.finding import Finding, Kind
from evalkit.routing.review.usage import Uses
from evalkit.routing.review.wording import read

__all__ = ["Finding", "Kind", "review"]


async def review(tools: list[Tool], turns: Iterable[ScoredTurn] = ()) -> list[Finding]:
    uses = Uses(tools, turns)
    return [*uses.confused(), *await read(tools), *uses.idle()]
