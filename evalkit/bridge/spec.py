"""The record of what `--agent` names. Settings hold one, so this module stays light."""

import re
import shlex
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field, model_validator

from evalkit.records import Record

_FORMAT_1 = re.compile(r"""cd (?='?/)((?:'[^']*'|"'"|[^\s'])+) && (.+)""", re.DOTALL)
"""Runs of format 1 stored an agent as the shell text `cd FOLDER && AGENT`."""


class AgentSpec(Record):
    """How to start a user's agent, from any directory. It also validates from text or from a function."""

    model_config = ConfigDict(frozen=True)

    target: str
    """`module:function`, `file.py:function` or a shell command. With `function`, only its name."""
    folder: str
    """The absolute path from which `target` is found."""
    function: Callable[..., Any] | None = Field(None, exclude=True, repr=False)
    """The object that the Python API was handed. It is not stored."""

    @model_validator(mode="before")
    @classmethod
    def _from_text_or_function(cls, given: Any) -> Any:
        if callable(given):
            return {"target": _name_of(given), "folder": str(Path.cwd()), "function": given}
        if not isinstance(given, str):
            return given
        if found := _FORMAT_1.fullmatch(given.strip()):
            return {"target": found[2], "folder": shlex.split(found[1])[0]}
        return {"target": given.strip(), "folder": str(Path.cwd())}

    @property
    def is_service(self) -> bool:
        """Whether it is a deployed service, which evalkit reaches at this URL."""
        return self.target.lower().startswith(("http://", "https://"))

    def __hash__(self) -> int:
        return hash((self.target, self.folder))  # a callable object need not be hashable


def _name_of(function: Callable[..., Any]) -> str:
    """A name with `<` in it is never imported, so a resume cannot lose a partial's arguments."""
    if isinstance(function, partial):
        return f"{_name_of(function.func)}.<partial>"
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"
