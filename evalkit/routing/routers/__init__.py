"""Routers say which tool comes next, or that none does. One module each."""

from typing import TYPE_CHECKING

from evalkit.records import BadInputError
from evalkit.routing.routers.base import Router

if TYPE_CHECKING:
    from evalkit.models.provider import Provider

__all__ = ["ROUTERS", "Router", "make_router"]

ROUTERS = ("decisions", "embedding", "logprobs", "evidence")


def make_router(name: str, provider: "Provider | None" = None) -> Router:
    """`embedding` and `evidence` need no provider. Only the chosen router is imported: some load numpy."""
    if name not in ROUTERS:
        raise BadInputError(f"no router is called {name!r}; choose from {', '.join(ROUTERS)}")
    if name == "embedding":
        from evalkit.routing.routers.embedding import EmbeddingRouter

        return EmbeddingRouter()
    if name == "evidence":
        from evalkit.routing.routers.evidence import EvidenceRouter

        return EvidenceRouter()
    if provider is None:
        raise BadInputError(f"the {name} router needs a model provider")
    if name == "logprobs":
        from evalkit.routing.routers.logprobs import LogprobsRouter

        return LogprobsRouter(provider)
    from evalkit.routing.routers.decisions import DecisionsRouter

    return DecisionsRouter(provider)
