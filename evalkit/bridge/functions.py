"""An agent that is a Python function, sync or async. Its parameters are filled by name."""

import inspect
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

from evalkit.bridge.handover import CrashError, Handover
from evalkit.bridge.redirect import current, redirected
from evalkit.records import BadInputError, Json
from evalkit.suites.threads import ToolLoop

NAMES = ("user_message", "history", "messages", "context", "case", "client", "base_url", "api_key", "model")
_LIBRARIES = (sysconfig.get_path("stdlib"), str(Path(__file__).parents[2]), "<")


class Function:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._loop = ToolLoop()
        self._signature = inspect.signature(function)
        self._wanted = _wanted(self._signature)
        self.takes_history = bool({"history", "messages", "case"} & set(self._wanted.values()))
        self._is_async = any(
            inspect.iscoroutinefunction(each) or inspect.isasyncgenfunction(each)
            for each in (function, type(function).__call__)
        )

    async def run(self, handover: Handover) -> str | None:
        """It runs off evalkit's event loop, in a daemon thread, so one that hangs stops nothing else."""
        with redirected(handover.base_url):
            try:
                value = await self._loop.call(self._start, [handover], {})
            except Exception as error:
                raise CrashError(failure(error)) from None
        return value if isinstance(value, str) else None

    def close(self) -> None:
        self._loop.close()

    def _start(self, handover: Handover) -> Any:
        current.set(handover.base_url)
        values: Json = {**handover.data(), "case": handover.unlabelled()}
        if "client" in self._wanted.values():
            import openai

            kind = openai.AsyncOpenAI if self._is_async else openai.OpenAI
            values["client"] = kind(base_url=handover.base_url, api_key=handover.api_key)
        bound = self._signature.bind_partial()
        bound.arguments.update({name: values[source] for name, source in self._wanted.items()})
        value = self._function(*bound.args, **bound.kwargs)
        if inspect.isasyncgen(value):
            return _gathered(value)
        return _joined(list(value)) if inspect.isgenerator(value) else value


def failure(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's own code that it passed through."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    text = " ".join(f"{type(error).__name__}: {error}".removeprefix("UserExitError: ").split())
    if cause := error.__cause__:
        text += f" [{type(cause).__name__}: {' '.join(str(cause).split())}]"
    own = [
        f" ({Path(frame.filename).name}, line {frame.lineno})"
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(_LIBRARIES) and "site-packages" not in frame.filename
    ]
    return text.removesuffix(":")[:300] + "".join(own[-1:])


def _wanted(signature: inspect.Signature) -> dict[str, str]:
    """What each parameter gets. The first of a name unknown to us gets the user's message."""
    named = [p for p in signature.parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    # Such a default is the agent's own choice, which the bridge overrules only when it was told to.
    named = [p for p in named if p.name not in ("model", "context") or p.default is p.empty]
    wanted = {p.name: p.name for p in named if p.name in NAMES}
    others = [p for p in named if p.name not in NAMES]
    required = [p.name for p in others if p.default is p.empty]
    if not {"user_message", "messages", "case"} & wanted.keys():
        if not others:
            raise BadInputError("the function needs a parameter for the user's message")
        wanted[required.pop(0) if required else others[0].name] = "user_message"
    if required:
        raise BadInputError(
            f"evalkit has no value for the parameter {required[0]!r}; give it a default, "
            f"or one of the names {', '.join(NAMES)}"
        )
    return wanted


async def _gathered(pieces: Any) -> str | None:
    return _joined([piece async for piece in pieces])


def _joined(pieces: list[Any]) -> str | None:
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else None
