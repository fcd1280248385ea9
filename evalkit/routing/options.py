"""The choices that decide which tools the model is offered."""

from typing import Literal, get_args

from pydantic import PositiveInt

from evalkit.records import Record

Filter = Literal["role", "environment", "risk", "phase", "state"]
FILTERS: tuple[Filter, ...] = get_args(Filter)
Shortlist = Literal["bm25", "embedding", "hybrid", "groups", "delegate"]
SHORTLISTS: tuple[Shortlist, ...] = get_args(Shortlist)
RANKED = tuple(name for name in SHORTLISTS if name != "delegate")
"""The shortlists that need no chat model."""


class RoutingOptions(Record):
    """By default the model is offered every registered tool."""

    filters: list[Filter] = []
    """The kinds of policy rule that hide a tool."""
    max_tools: PositiveInt | None = None
    """Only the first so many tools that the filters leave are kept."""
    shortlist: Shortlist | None = None
    top_k: PositiveInt | None = None
    embedding_model: str | None = None
    """The provider's embedding model, in place of the local one."""
    widen: bool = False
    """Make the shortlist longer, once, when nothing on it fits."""
    escalate_after: PositiveInt | None = None
    """Offer only the escalation tools after this many failed writes."""

    @property
    def k(self) -> int:
        """How many tools a shortlist keeps; for `groups`, how many groups."""
        return self.top_k or (1 if self.shortlist == "groups" else 5)
