"""Routers say which tool comes next, or that none does. One module each."""

import importlib
from typing import TYPE_CHECKING

from evalkit.records import BadInputError
from evalkit.routing.routers.base import Router

if TYPE_CHECKING:
    from evalkit.models.provider import Provider

__all__ = ["ROUTERS", "Router", "make_router"]

ROUTERS = ("decisions", "embedding", "logprobs", "evidence")


def make_router(name: str, provider: "Provider | None" = None) -> Router:
    """`embedding` and `evidence` need no provider."""
    if name not in ROUTERS:
        raise BadInputError(f"no router is called {name!r}; choose from {', '.join(ROUTERS)}")
    kind = getattr(importlib.import_module(f"{__name__}.{name}"), f"{name.title()}Router")
    if name in ("embedding", "evidence"):
        return kind()  # type: ignore[no-any-return]
    if provider is None:
        raise BadInputError(f"the {name} router needs a model provider")
    return kind(provider)  # type: ignore[no-any-return]
