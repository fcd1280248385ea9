"""Finds the function or command that an `AgentSpec` names, and reports what is wrong with it."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import chdir, redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import psutil

from evalkit._util.imports import import_file, import_named
from evalkit._util.text import hint
from evalkit.bridge import interception
from evalkit.bridge.environment import provider_keys, stand_in_environment
from evalkit.bridge.ownership import NoTurn, owned_by
from evalkit.bridge.programs import Command, Function, Program, describe_crash
from evalkit.bridge.spec import AgentSpec
from evalkit.records import BadInputError

_FUNCTION = re.compile(r"([\w.-]+|.+\.py):([\w.<>]+)")
_SCRIPT = re.compile(r"[\w./\\:-]+\.(py|js|mjs|cjs|ts|sh|rb|jar)")
_SHELL_WORDS = ("cd", "exec", "source", ".", "export", "set", "(", "{")


def load(spec: AgentSpec) -> Program:
    """The agent, ready to run. Raises BadInputError for one that could not be started."""
    if any(key in spec.target for key in provider_keys()):
        raise BadInputError("--agent holds your API key, and the run would store it; the bridge needs none")
    folder, target = Path(spec.folder), spec.target
    try:
        if spec.function:
            return Function(spec.function)
        if not folder.is_dir():
            raise BadInputError(f"its folder, {folder}, does not exist")
        found = _FUNCTION.fullmatch(target)
        if found and (" " not in target or (folder / found[1]).is_file()):
            return _function(found[1], found[2], folder)
        _check_command(target, folder)
    except BadInputError as error:
        raise BadInputError(f"--agent {target}: {error}") from None
    return Command(target, folder)


def check_agent(spec: AgentSpec) -> None:
    """Raises BadInputError for an agent that could not be started. A service is not contacted."""
    if not spec.is_service:
        load(spec).close()
        return
    try:
        parts = urlsplit(spec.target)
        is_valid = bool(parts.hostname) and parts.port != 0 and not re.search(r"\s", spec.target)
    except ValueError:
        is_valid = False
    if not is_valid:
        raise BadInputError("--agent: the URL is not valid; give one such as http://localhost:8000/chat")


def _function(module_name: str, attribute: str, folder: Path) -> Function:
    if module_name == "__main__" or "<" in attribute:
        raise BadInputError("this function cannot be imported; use evalkit.resume(folder, agent=...)")
    if module_name.endswith(".py"):
        file = folder / Path(module_name).expanduser()
        if not file.is_file():
            raise BadInputError(f"there is no file {file}")
    folders = list(dict.fromkeys([folder, Path.cwd()]))
    try:
        imported = _imported(module_name, folders)
    except (Exception, SystemExit) as error:
        cause = describe_crash(error)
        if isinstance(error, ModuleNotFoundError) and f"{module_name}.".startswith(f"{error.name}."):
            cause = f"it is not in {' or '.join(map(str, folders))}, nor installed"
        raise BadInputError(f"cannot import {module_name}: {cause}") from None
    return Function(
        _attribute(imported.module, module_name, attribute), imported.directory, imported.has_workers
    )


class _Imported(NamedTuple):
    module: object
    directory: Path | None
    """Where the import changed to, if it did."""
    has_workers: bool


_first_imports: dict[object, _Imported] = {}
"""By module. A file is run once, however many arms and checks load it; only that run shows its effects."""


def _imported(name: str, folders: list[Path]) -> _Imported:
    interception.install()
    start, children = Path.cwd(), set(psutil.Process().children())
    with stand_in_environment(), owned_by(NoTurn.AGENT), redirect_stdout(sys.stderr), chdir(start):
        if name.endswith(".py"):
            if str(folders[0]) not in sys.path:
                sys.path.insert(0, str(folders[0]))
            module = import_file(folders[0] / Path(name).expanduser())[0]
        else:
            module = import_named(name, folders)
        directory = None if Path.cwd() == start else Path.cwd()
    has_workers = not children.issuperset(psutil.Process().children())
    return _first_imports.setdefault(module, _Imported(module, directory, has_workers))


def _attribute(found: Any, module_name: str, path: str) -> Callable[..., Any]:
    for name in path.split("."):
        if not hasattr(found, name):
            choices = [key for key, value in vars(found).items() if callable(value) and key[0] != "_"]
            raise BadInputError(f"{module_name} has no {name!r}{hint(name, choices)}")
        found = getattr(found, name)
    if not callable(found) or isinstance(found, type):
        raise BadInputError(f"{path} is no function; name one that takes the message and returns the reply")
    return found  # type: ignore[no-any-return]


def _check_command(command: str, folder: Path) -> None:
    """Catches the commonest slips. The shell has the last word."""
    try:
        words = shlex.split(command, posix=os.name == "posix")  # elsewhere a backslash is part of a path
    except ValueError as error:
        raise BadInputError(str(error).lower()) from None
    words = [word.strip('"') for word in words if not re.match(r"\w+=", word)]
    if not words:
        raise BadInputError("give module:function, file.py:function or a command")
    program = words[0]
    if program in _SHELL_WORDS or program.startswith(("$", "(")):
        return
    is_path = Path(program).name != program
    if not shutil.which(folder / Path(program).expanduser() if is_path else program):
        file = program if program.endswith(".py") else "file.py"
        raise BadInputError(f"no such program; give {file}:function, or a command such as 'python {file}'")
    if words[1:] and _SCRIPT.fullmatch(words[1]) and not (folder / words[1]).exists():
        raise BadInputError(f"there is no file {folder / words[1]}")
