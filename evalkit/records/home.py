"""Where evalkit keeps what outlives a command."""

import os
from pathlib import Path


def home(part: str) -> Path:
    """A folder under `EVALKIT_HOME` (default `~/.evalkit`), created when first needed."""
    folder = Path(os.environ.get("EVALKIT_HOME") or "~/.evalkit").expanduser().absolute() / part
    folder.mkdir(parents=True, exist_ok=True)
    return folder
