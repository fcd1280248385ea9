"""What `--agent` names: `module:function`, `file.py:function`, or a command.

A run stores it as `cd FOLDER && AGENT`, so that a resume finds it from any directory.
"""

import importlib
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from pydantic import ConfigDict, Field, model_validator

from evalkit._util.imports import import_file
from evalkit._util.text import hint
from evalkit.bridge.commands import Command
from evalkit.bridge.functions import Function, failure
from evalkit.bridge.handover import Handover
from evalkit.bridge.redirect import real_key, stand_in_environment
from evalkit.records import BadInputError, Record

_LOCATED = re.compile(r"""cd ((?:'[^']*'|"'"|[^\s'])+) && (.+)""", re.DOTALL)
_FUNCTION = re.compile(r"([\w.-]+|.+\.py):([\w.<>]+)")
_SCRIPT = re.compile(r"[\w./-]+\.(py|js|mjs|cjs|ts|sh|rb|jar)")
_SHELL_WORDS = ("cd", "exec", "source", ".", "export", "set", "(", "{")

given: ContextVar[Callable[..., Any] | None] = ContextVar("given_agent", default=None)
"""The agent that the Python API was handed as an object. Its name in the settings is then only a label."""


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
            return {"target": name_of(given), "folder": str(Path.cwd()), "function": given}
        if not isinstance(given, str):
            return given
        # Runs of format 1 stored `cd FOLDER && AGENT`.
        found = _LOCATED.fullmatch(given.strip())
        if found and found[1].lstrip("'").startswith("/"):
            return {"target": found[2], "folder": shlex.split(found[1])[0]}
        return {"target": given.strip(), "folder": str(Path.cwd())}

    def __hash__(self) -> int:
        return hash((self.target, self.folder))  # a callable object need not be hashable


class Program(Protocol):
    takes_history: bool

    async def run(self, handover: Handover) -> str | None:
        """The reply, or None when the model's last words are the reply. Raises CrashError."""

    def close(self) -> None: ...


def name_of(function: Callable[..., Any]) -> str:
    """A name with `<` in it is never imported, so a resume cannot lose a partial's arguments."""
    if isinstance(function, partial):
        return f"{name_of(function.func)}.<partial>"
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{named.__module__}:{named.__qualname__}"


def located(spec: str) -> str:
    return spec if _split(spec)[0].is_absolute() else f"cd {shlex.quote(str(Path.cwd()))} && {spec}"


def load(spec: str) -> Program:
    """Raises BadInputError for an agent that could not be started."""
    if (key := real_key()) and key in spec:
        raise BadInputError("--agent holds your API key, and the run would store it; the bridge needs none")
    folder, name = _split(spec.strip())
    folder = folder.absolute()
    try:
        if function := given.get():
            return Function(function)
        if not folder.is_dir():
            raise BadInputError(f"its folder, {folder}, does not exist")
        found = _FUNCTION.fullmatch(name)
        if found and (" " not in name or (folder / found[1]).is_file()):
            return Function(_attribute(_module(found[1], folder), found[1], found[2]))
        _check_command(name, folder)
    except BadInputError as error:
        raise BadInputError(f"--agent {name}: {error}") from None
    return Command(name, folder)


def _split(spec: str) -> tuple[Path, str]:
    if (found := _LOCATED.fullmatch(spec)) and found[1].lstrip("'").startswith("/"):
        return Path(shlex.split(found[1])[0]), found[2]
    return Path(), spec


_files: dict[tuple[Path, int], object] = {}


def _module(name: str, folder: Path) -> object:
    file = folder / Path(name).expanduser()
    if name.endswith(".py") and not file.is_file():
        raise BadInputError(f"there is no file {file}")
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        with stand_in_environment(), redirect_stdout(sys.stderr):
            if not name.endswith(".py"):
                importlib.invalidate_caches()
                return importlib.import_module(name)
            if (version := (file, file.stat().st_mtime_ns)) not in _files:
                _files[version] = import_file(file)[0]
            return _files[version]
    except (Exception, SystemExit) as error:
        raise BadInputError(f"cannot import {name}: {failure(error)}") from None


def _attribute(found: Any, module: str, path: str) -> Callable[..., Any]:
    if module == "__main__" or "<" in path:
        raise BadInputError("this function cannot be imported; use evalkit.resume(folder, agent=...)")
    for name in path.split("."):
        if not hasattr(found, name):
            choices = [key for key, value in vars(found).items() if callable(value) and key[0] != "_"]
            raise BadInputError(f"{module} has no {name!r}{hint(name, choices)}")
        found = getattr(found, name)
    if not callable(found) or isinstance(found, type):
        raise BadInputError(f"{path} is no function; name one that takes the message and returns the reply")
    return found  # type: ignore[no-any-return]


def _check_command(command: str, folder: Path) -> None:
    try:
        words = [word for word in shlex.split(command) if not re.match(r"\w+=", word)]
    except ValueError as error:
        raise BadInputError(str(error).lower()) from None
    if not words:
        raise BadInputError("give module:function, file.py:function or a command")
    program = words[0]
    if program in _SHELL_WORDS or program[0] in "$(":
        return
    if not shutil.which(folder / Path(program).expanduser() if "/" in program else program):
        file = program if program.endswith(".py") else "file.py"
        raise BadInputError(f"no such program; give {file}:function, or a command such as 'python {file}'")
    if words[1:] and _SCRIPT.fullmatch(words[1]) and not (folder / words[1]).exists():
        raise BadInputError(f"there is no file {folder / words[1]}")
