"""What the model is offered (filters, shortlists, sub-agents) and which tool comes next (routers)."""

from evalkit.routing.narrower import Narrower, make_narrower
from evalkit.routing.options import RoutingOptions
from evalkit.routing.routers import ROUTERS, Router, default_router, make_router

__all__ = [
    "ROUTERS",
    "Narrower",
    "Router",
    "RoutingOptions",
    "default_router",
    "make_narrower",
    "make_router",
]
