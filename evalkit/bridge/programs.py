"""The two kinds of agent, a Python function and a command, and what each is given for a turn."""

import asyncio
import inspect
import json
import multiprocessing
import os
import subprocess
import sys
import sysconfig
import traceback
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, Protocol

import psutil

from evalkit._util.text import one_line
from evalkit._util.threads import in_thread
from evalkit.bridge import interception
from evalkit.bridge.environment import command_environment, stand_in_environment
from evalkit.bridge.ownership import LiveTurn, owned_by
from evalkit.records import BadInputError, Case, Input, Json, Turn
from evalkit.suites import Session, ToolLoop
from evalkit.wire import chat

PARAMETERS = (
    "user_message", "history", "messages", "context", "case", "client", "base_url", "api_key", "model",
    "session_id", "vars", "today",
)  # fmt: skip
_SYNONYMS = {"thread_id": "session_id", "conversation_id": "session_id"}
REPLY_LIMIT = 1_000_000
"""Bytes of a command's standard output that are kept, from its end."""
_CAUSE_LIMIT = 300
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[1]), "<")


class CrashError(Exception):
    """The agent raised, or its command ended with a failing status."""


def turn_input(turn: Turn, case: Case, session: Session) -> Json:
    """What an agent may know of a turn, as JSON data. No label is among it."""
    given = case.model_dump(mode="json", include={"input", "vars"})
    played = turn.history[len(turn.history) - turn.index :]
    history = [*given["input"]["history"], *(message for it in played for message in chat.messages(it))]
    message = case.input.user_message
    return {
        "user_message": message,
        "history": history,
        "messages": [*history, {"role": "user", "content": message}],
        "context": case.context.model_dump(mode="json"),
        "session_id": session.id,
        "vars": given["vars"],
        "today": session.today.isoformat(),
    }


@dataclass(frozen=True)
class AgentInput:
    """A turn's input, with the way to the bridge."""

    case_id: str
    known: Json
    """As `turn_input` gives it."""
    turn: LiveTurn
    model: str

    def data(self) -> Json:
        """A function's parameters by name, and a command's standard input."""
        return self.known | {
            "base_url": self.turn.base_url,
            "api_key": self.turn.api_key,
            "model": self.model,
        }

    def unlabelled_case(self) -> Case:
        known = deepcopy(self.known)
        asked = Input(user_message=known["user_message"], history=known["history"])
        return Case(id=self.case_id, input=asked, context=known["context"], vars=known["vars"])


class Program(Protocol):
    takes_history: bool
    takes_session: bool

    async def run(self, given: AgentInput) -> Any:
        """What the agent returned or printed: its reply, its messages or anything else. Raises CrashError."""

    def close(self) -> None: ...


class Function:
    """A Python function, sync or async, whose parameters are filled by name.

    Args:
        function: The agent.
        directory: Where its import changed to, and so where it expects to run.
        has_workers: Its import started processes that are still there.
    """

    def __init__(
        self, function: Callable[..., Any], directory: Path | None = None, has_workers: bool = False
    ) -> None:
        interception.install()
        self.function = function
        self.directory = directory
        self.has_workers = has_workers or bool(multiprocessing.active_children())
        self._loop = ToolLoop()
        self._signature = inspect.signature(function)
        self._sources = _parameter_sources(self._signature)
        self.takes_history = bool({"history", "messages", "case"} & set(self._sources.values()))
        self.takes_session = "session_id" in self._sources.values()
        self._is_async = any(
            inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
            for each in (function, type(function).__call__)
        )

    async def run(self, given: AgentInput) -> Any:
        """It runs off evalkit's event loop, in a daemon thread, so one that hangs stops nothing else."""
        with stand_in_environment(), owned_by(given.turn):
            try:
                return await self._loop.call(self._start, [given], {})
            except Exception as error:
                raise CrashError(describe_crash(error)) from None

    def close(self) -> None:
        self._loop.close()

    def _start(self, given: AgentInput) -> Any:
        values: Json = {**given.data(), "case": given.unlabelled_case()}
        values["today"] = date.fromisoformat(values["today"])
        if "client" in self._sources.values():
            import openai

            kind = openai.AsyncOpenAI if self._is_async else openai.OpenAI
            values["client"] = kind(base_url=given.turn.base_url, api_key=given.turn.api_key)
        bound = self._signature.bind_partial()
        bound.arguments.update({name: values[source] for name, source in self._sources.items()})
        with owned_by(given.turn):
            value = self.function(*bound.args, **bound.kwargs)
            if inspect.isgenerator(value):
                return _joined(list(value))
        if inspect.isasyncgen(value) or inspect.isawaitable(value):
            return _awaited(value, given.turn)
        return value


async def _awaited(value: Any, turn: LiveTurn) -> Any:
    with owned_by(turn):
        if inspect.isasyncgen(value):
            return _joined([piece async for piece in value])
        return await value


def _joined(pieces: list[Any]) -> str | list[Any]:
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces


def _parameter_sources(signature: inspect.Signature) -> dict[str, str]:
    """For each parameter that evalkit fills, which of PARAMETERS it gets."""
    sources, unknown = {}, []
    for parameter in signature.parameters.values():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.name in ("model", "context", "today") and parameter.default is not parameter.empty:
            continue  # the agent's own choice, which the bridge overrules only when it was told to
        source = _SYNONYMS.get(parameter.name, parameter.name)
        if source in PARAMETERS:
            sources[parameter.name] = source
        else:
            unknown.append(parameter)
    required = [parameter.name for parameter in unknown if parameter.default is parameter.empty]
    if not {"user_message", "messages", "case"} & sources.keys():
        if not unknown:
            raise BadInputError("the function needs a parameter for the user's message")
        first = required.pop(0) if required else unknown[0].name
        sources[first] = "user_message"
    if required:
        raise BadInputError(
            f"evalkit has no value for the parameter {required[0]!r}; give it a default, "
            f"or one of the names {', '.join(PARAMETERS)}"
        )
    return sources


def describe_crash(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's own code that it passed through."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = f"{type(error).__name__}: {error}".removeprefix("UserExitError: ").removesuffix(": ")
    if error.__cause__:
        text += f" [{type(error.__cause__).__name__}: {error.__cause__}]"
    place = ""
    for frame in traceback.extract_tb(error.__traceback__):
        if not frame.filename.startswith(_LIBRARIES) and "site-packages" not in frame.filename:
            place = f" ({Path(frame.filename).name}, line {frame.lineno})"
    return one_line(text, _CAUSE_LIMIT) + place


@dataclass
class Command:
    """A shell command: JSON in on standard input, the reply out on standard output."""

    line: str
    folder: Path
    takes_history = True
    takes_session = True

    async def run(self, given: AgentInput) -> str:
        """It talks through files: a pipe would be held open by any child that the command leaves behind."""
        with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
            stdin.write(json.dumps(given.data()).encode() + b"\n")
            stdin.seek(0)
            # Not asyncio's: a cancellation while that starts the process would kill only the shell.
            process = subprocess.Popen(
                self.line,
                shell=True,
                stdin=stdin,
                stdout=stdout,
                stderr=stderr,
                cwd=self.folder,
                env=command_environment(given.turn.base_url, given.turn.api_key),
                start_new_session=True,
            )
            given.turn.started_process = True
            try:
                status = await asyncio.wrap_future(in_thread(process.wait))
            finally:
                kill_tree(process)
            if status == 0:
                return _tail(stdout, REPLY_LIMIT)
            cause = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
            if said := _error_line(_tail(stderr, 4000)):
                cause += f": {said}"
            raise CrashError(cause)

    def close(self) -> None:
        """Each turn has ended its own processes."""


def kill_tree(process: "subprocess.Popen[Any]") -> None:
    """End a child and all that it started. Each is frozen first, so that none starts another meanwhile."""
    pids = _session_members(process.pid)
    if process.returncode is None:
        pids.add(process.pid)
    tree: list[psutil.Process] = []
    for pid in pids:
        with suppress(psutil.Error):
            tree.append(psutil.Process(pid))
    for member in tree:
        with suppress(psutil.Error):
            member.suspend()
            tree += [child for child in member.children() if child.pid not in pids]
    for member in tree:
        with suppress(psutil.Error):
            member.kill()


def _session_members(leader: int) -> set[int]:
    """An orphan has left its command's tree, but not its session. Windows has no sessions of this kind."""
    members = set()
    if sys.platform != "win32":
        for pid in psutil.pids():
            with suppress(OSError):
                if pid and os.getsid(pid) == leader:
                    members.add(pid)
    return members


def _tail(file: IO[bytes], size: int) -> str:
    """Bytes that are not UTF-8 become replacement characters."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - size))
    return file.read().decode(errors="replace").strip()


def _error_line(text: str) -> str:
    """Stack frames are indented, in most languages; the error itself is not."""
    lines = [line for line in text.splitlines() if line[:1].strip()]
    errors = [line for line in lines if "error" in line.lower()]
    return one_line(errors[-1] if errors else " ".join(lines[-2:]), _CAUSE_LIMIT)
