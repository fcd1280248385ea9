"""Finds the function or command that an `AgentSpec` names, and reports what is wrong with it."""

import importlib
import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from contextlib import chdir, closing, redirect_stdout
from functools import cache
from pathlib import Path
from typing import Any

from evalkit._util.imports import import_file
from evalkit._util.text import hint
from evalkit.agents.tool_guard import ToolGuard
from evalkit.bridge import interception
from evalkit.bridge.environment import provider_key, stand_in_environment
from evalkit.bridge.ownership import NoTurn, owned_by
from evalkit.bridge.preflight import is_contained
from evalkit.bridge.programs import Command, Function, Program, describe_crash
from evalkit.bridge.spec import AgentSpec
from evalkit.records import BadInputError
from evalkit.suites import Suite

_FUNCTION = re.compile(r"([\w.-]+|.+\.py):([\w.<>]+)")
_SCRIPT = re.compile(r"[\w./\\:-]+\.(py|js|mjs|cjs|ts|sh|rb|jar)")
_SHELL_WORDS = ("cd", "exec", "source", ".", "export", "set", "(", "{")


def load(spec: AgentSpec) -> Program:
    """The agent, ready to run. Raises BadInputError for one that could not be started."""
    key = provider_key()
    if key and key in spec.target:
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
    """Raises BadInputError for an agent that could not be started."""
    load(spec).close()


def check_resumable(spec: AgentSpec, suite: Suite) -> None:
    """For a run in which the agent went round the bridge. Raises BadInputError if it could do harm again."""
    with closing(load(spec)) as program:
        if suite.runs_all or is_contained(program, suite, ToolGuard([suite])):
            return
    raise BadInputError(
        "the agent went round the bridge in this run, so a resume could run tools that the suite does "
        "not list; mend the agent, and start a new run"
    )


def _function(module_name: str, attribute: str, folder: Path) -> Function:
    if module_name == "__main__" or "<" in attribute:
        raise BadInputError("this function cannot be imported; use evalkit.resume(folder, agent=...)")
    version = 0
    if module_name.endswith(".py"):
        file = folder / Path(module_name).expanduser()
        if not file.is_file():
            raise BadInputError(f"there is no file {file}")
        version = file.stat().st_mtime_ns
    if str(folder) not in sys.path:
        sys.path.insert(0, str(folder))
    try:
        module, moved_to = _imported(module_name, folder, version)
    except (Exception, SystemExit) as error:
        raise BadInputError(f"cannot import {module_name}: {describe_crash(error)}") from None
    return Function(_attribute(module, module_name, attribute), moved_to)


@cache
def _imported(name: str, folder: Path, version: int) -> tuple[object, Path | None]:
    """The module, and the directory that its import changed to, if any. A file is read once a version."""
    interception.install()
    start = Path.cwd()
    with stand_in_environment(), owned_by(NoTurn.AGENT), redirect_stdout(sys.stderr), chdir(start):
        if name.endswith(".py"):
            module = import_file(folder / Path(name).expanduser())[0]
        else:
            importlib.invalidate_caches()
            module = importlib.import_module(name)
        return module, None if Path.cwd() == start else Path.cwd()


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
