"""How much a command may spend, in tokens and in money."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from evalkit.models.prices import cost
from evalkit.records import BadInputError, Usage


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
