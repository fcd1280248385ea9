"""Phoenix, the view of a run: the embedded server, publishing and links.

Names load on first use, so that `evalkit.phoenix.spans` costs a production agent no HTTP or protobuf library.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalkit.phoenix.links import Published, turn_link
    from evalkit.phoenix.publisher import Publisher, publish
    from evalkit.phoenix.server import Phoenix, connect, connecting

__all__ = ["Phoenix", "Published", "Publisher", "connect", "connecting", "publish", "turn_link"]
_MODULES = {
    "Phoenix": "server",
    "connect": "server",
    "connecting": "server",
    "Published": "links",
    "turn_link": "links",
    "Publisher": "publisher",
    "publish": "publisher",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
