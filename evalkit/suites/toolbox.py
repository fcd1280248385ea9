"""Calling tools during a run."""

import asyncio
import json
import threading
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, Any

from pydantic_core import to_jsonable_python

from evalkit._util.threads import in_thread
from evalkit.records import BadInputError, Case, Json, Result
from evalkit.suites.functions import Code, describe
from evalkit.suites.servers import Connection, Remote
from evalkit.suites.threads import ToolLoop
from evalkit.wire import read_result

if TYPE_CHECKING:
    from evalkit.suites.suite import Suite


class Toolbox:
    """What the turns of one run share: MCP connections and the async tools' event loop."""

    def __init__(self, suite: "Suite") -> None:
        self.suite = suite
        self.loop = ToolLoop()
        self.connections: dict[Remote, Connection] = {}

    def session(self, case: Case) -> "Session":
        return Session(self, case)


@asynccontextmanager
async def open_toolbox(suite: "Suite") -> AsyncIterator[Toolbox]:
    toolbox = Toolbox(suite)
    async with AsyncExitStack() as stack:
        stack.callback(toolbox.loop.close)
        for name, (runner, _) in suite.runners.items():
            if isinstance(runner, Remote) and suite.may_run(name) and runner not in toolbox.connections:
                connection = toolbox.connections[runner] = Connection(runner)
                stack.push_async_callback(connection.close)
                await connection.ready()
        yield toolbox


class Session:
    """The tools of one turn, with fresh state."""

    def __init__(self, toolbox: Toolbox, case: Case) -> None:
        self._toolbox, self._suite, self._case = toolbox, toolbox.suite, case
        self._owners: dict[Code, Any] = {}
        self._making = threading.Lock()

    async def call(self, name: str, arguments: Json, timeout: float) -> Result:
        """Runs the tool once if it may run, and otherwise answers for it. Never raises."""
        started, clock = time.time(), time.perf_counter()
        try:
            async with asyncio.timeout(timeout):
                result = self._suite.canned(self._case, name) or await self._run(name, arguments)
        except TimeoutError:
            result = Result(text=f"Error: {name} gave no answer in {timeout:g} s", status="timeout")
        return result.but(started=started, seconds=time.perf_counter() - clock)

    def state(self) -> Json | None:
        """A copy of the `state` of the suite's classes; None when none has one."""
        states = []
        for code in self._suite.stateful:
            try:
                owner = self._owners[code] if code in self._owners else code.fresh()
                states.append(dict(_jsonable(owner.state)))
            except Exception as error:
                raise BadInputError(
                    f"{code.path}: cannot read `state` as a mapping: {describe(error)}"
                ) from None
        return {key: value for state in states for key, value in state.items()} if states else None

    async def _run(self, name: str, arguments: Json) -> Result:
        if name not in self._suite.runners:
            return self._suite.stand_in(name)
        runner, real_name = self._suite.runners[name]
        if isinstance(runner, Remote):
            return await self._toolbox.connections[runner].call(real_name, arguments)
        try:
            owner = await asyncio.wrap_future(in_thread(lambda: self._owner(runner)))
            args, keywords = runner.signatures[real_name].bind(arguments)
            return as_result(await self._toolbox.loop.call(getattr(owner, real_name), args, keywords))
        except (Exception, asyncio.CancelledError) as error:
            task = asyncio.current_task()
            if task and task.cancelling():  # our time-out or the run's end, not the tool's own exception
                raise
            return Result(text=f"Error: {describe(error)}", status="error")

    def _owner(self, code: Code) -> Any:
        with self._making:
            if code not in self._owners:
                self._owners[code] = code.fresh()
            return self._owners[code]


def as_result(value: Any) -> Result:
    """A tool's return value as the model reads it: text as it is, anything else as compact JSON."""
    try:
        data = _jsonable(value)
    except ValueError:  # binary data, or a circle of references: the tool worked all the same
        data = str(value)
    text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, separators=(",", ":"))
    return read_result(text)


def _jsonable(value: Any) -> Any:
    return to_jsonable_python(value, fallback=str, inf_nan_mode="strings")
