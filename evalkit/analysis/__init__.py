"""From scored turns to decisions. Names load on first use, so that a plain summary never waits for numpy."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from evalkit.analysis.calibration import Calibration, calibrate
    from evalkit.analysis.comparison import Comparison, compare
    from evalkit.analysis.frame import to_frame

__all__ = ["Calibration", "Comparison", "calibrate", "compare", "to_frame"]
_MODULES = {
    "Calibration": "calibration",
    "calibrate": "calibration",
    "Comparison": "comparison",
    "compare": "comparison",
    "to_frame": "frame",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
