"""Phoenix, the view of a run: the embedded server, publishing and links.

This file loads none of its modules, so that `spans` costs a production agent no HTTP or protobuf library.
"""

import importlib
from typing import Any

_MODULES = {"Phoenix": "server", "connect": "server", "Publisher": "publisher", "publish": "publisher"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
