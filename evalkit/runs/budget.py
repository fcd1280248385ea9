"""The limits on a command's work: how much it may spend, and how many tasks it runs at once."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from evalkit.models.prices import cost
from evalkit.records import BadInputError, Usage

T = TypeVar("T")


@dataclass
class Budget:
    """What a command has really spent, a shared request counted once, against what it may."""

    max_tokens: int | None = None
    max_cost: float | None = None
    spent: Usage = field(default_factory=Usage)
    dollars: float = 0.0

    def check_prices(self, models: Iterable[str]) -> None:
        """Raises BadInputError when a limit in dollars could not be kept for one of these models."""
        if not self.max_cost:
            return
        for model in models:
            if cost(Usage(model=model, prompt_tokens=1, requests=1)) is None:
                raise BadInputError(
                    f"no price is known for {model}, so --max-cost cannot hold; use --max-tokens"
                )

    def add(self, usage: Usage) -> None:
        self.spent += usage
        if self.max_cost:
            self.dollars += cost(usage) or 0

    @property
    def exhausted(self) -> str | None:
        """Why no more work may start; None while it may."""
        if self.max_tokens and self.spent.tokens >= self.max_tokens:
            return f"the budget of {self.max_tokens:,} tokens is spent (a resume gets it anew)"
        if self.max_cost and self.dollars >= self.max_cost:
            return f"the budget of ${self.max_cost:g} is spent (a resume gets it anew)"
        return None


async def work_through(queue: Iterator[T], work: Callable[[T], Awaitable[object]], at_once: int) -> None:
    """Work on the items, so many at once. The first failure stops the rest, and is raised as it is."""

    async def worker() -> None:
        for item in queue:
            await work(item)

    try:
        async with asyncio.TaskGroup() as workers:
            for _ in range(at_once):
                workers.create_task(worker())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
