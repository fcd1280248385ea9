"""Routers say which tool comes next, or that none does. One module each."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from evalkit.records import BadInputError
from evalkit.routing.routers.base import Router

if TYPE_CHECKING:
    from evalkit.models.provider import Provider

__all__ = ["ROUTERS", "Router", "make_router"]


class RouterEntry(NamedTuple):
    location: str
    """`module:Class` in this package. Only the chosen router is imported, since some load numpy."""
    needs_provider: bool
    """Its class takes the model provider; any other takes no argument."""


ROUTERS = {
    "decisions": RouterEntry("decisions:DecisionsRouter", needs_provider=True),
    "embedding": RouterEntry("embedding:EmbeddingRouter", needs_provider=False),
    "logprobs": RouterEntry("logprobs:LogprobsRouter", needs_provider=True),
    "evidence": RouterEntry("evidence:EvidenceRouter", needs_provider=False),
}


def make_router(name: str, provider: "Provider | None" = None) -> Router:
    """The router of this name. Raises BadInputError when there is none, or it lacks its provider."""
    if name not in ROUTERS:
        raise BadInputError(f"no router is called {name!r}; choose from {', '.join(ROUTERS)}")
    entry = ROUTERS[name]
    if entry.needs_provider and provider is None:
        raise BadInputError(f"the {name} router needs a model provider")
    router_class = resolve_name(f"{__name__}.{entry.location}")
    router: Router = router_class(provider) if entry.needs_provider else router_class()
    return router
