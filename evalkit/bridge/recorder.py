"""Fills in a turn from what passes through the bridge, and keeps the agent's own clock."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from evalkit.bridge.request_tools import RequestTools
from evalkit.records import Call, Json, Narrowing, Result, Step, Turn
from evalkit.wire import read_result
from evalkit.wire.content import ToolOutput
from evalkit.wire.dialect import Dialect
from evalkit.wire.messages import read_messages


class _RunningCall(NamedTuple):
    """A call that the agent has been given, and whose result has not come back."""

    call: Call
    started: float
    own_seconds: float
    parallel: int
    """How many calls were handed over together. They share the time equally."""


class Recorder:
    """Until `close`, the turn holds the suite's setup. From then on it holds the agent's own."""

    def __init__(self, turn: Turn) -> None:
        self.turn = turn
        self.last_words: str | None = None
        self._requests: list[RequestTools] = []
        """For each step, the request that led to it."""
        self._running: dict[str, _RunningCall] = {}
        self._call_ids: set[str] = set()
        self._aside: tuple[Step, RequestTools] | None = None
        self._aside_seconds = 0.0
        self._spent = 0.0
        self._since: float | None = time.perf_counter()

    @property
    def own_seconds(self) -> float:
        """The time that the agent has had, without its waits for the bridge."""
        if self._since is None:
            return self._spent
        return self._spent + time.perf_counter() - self._since

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._spent, self._since = self.own_seconds, None
        try:
            yield
        finally:
            self._since = time.perf_counter()

    def knows(self, ids: set[str]) -> bool:
        """Whether a recorded call has one of these ids."""
        return not self._call_ids.isdisjoint(ids)

    def read_results(self, dialect: Dialect, items: list[Json]) -> bool:
        """Give the calls that the agent ran their results. True when the request continues a known step."""
        for item in items:
            if running := self._running.pop(dialect.result_id(item) or "", None):
                seconds = (self.own_seconds - running.own_seconds) / running.parallel
                running.call.result = _result_in(item).but(started=running.started, seconds=seconds)
        return any(self.knows(dialect.call_ids(item)) for item in items)

    def add(self, step: Step, tools: RequestTools) -> None:
        """A framework's own calls are left out; what an output tool was given is what the model said."""
        self._call_ids.update(call.id for call in step.calls)
        output = next((call.raw_arguments for call in step.calls if call.name in tools.outputs), None)
        calls = [call for call in step.calls if call.name not in tools.framework]
        self.turn.steps.append(step.but(calls=calls, text=output or step.text))
        self._requests.append(tools)
        self.last_words = output if step.calls else step.text
        handed_over = [call for call in calls if call.result is None]
        for call in handed_over:
            self._running[call.id] = _RunningCall(call, time.time(), self.own_seconds, len(handed_over))

    def add_aside(self, step: Step, tools: RequestTools) -> None:
        """A request that is not about the suite's tools, such as a guardrail's. Only its time counts."""
        self._aside = step, tools
        if not self.turn.steps:
            self.last_words = step.text
        if step.usage:
            self._aside_seconds += step.usage.seconds

    def close(self) -> None:
        turn = self.turn
        if self._aside and not turn.steps:  # the agent never offered a tool of the suite
            self.add(*self._aside)
            self._aside_seconds -= sum(usage.seconds for usage in turn.usages)
        in_tools = sum(call.result.seconds for call in turn.calls if call.result)
        turn.seconds = max(self.own_seconds - in_tools + self._aside_seconds, 0)
        if self._requests:
            self._record_setup()

    def _record_setup(self) -> None:
        """The agent's prompt and tools. The suite's other tools follow, marked as not offered."""
        turn = self.turn
        tools = {}
        for request in self._requests:
            tools.update(request.setup.tools_by_name)
        for tool in turn.setup.tools or []:
            tools.setdefault(tool.name, tool)
        turn.setup = turn.setup.but(system_prompt=self._prompt(), tools=list(tools.values()))
        for step, request in zip(turn.steps, self._requests, strict=True):
            offered = list(request.setup.tools_by_name)
            if len(offered) < len(tools):
                step.narrowings.insert(0, Narrowing(by="the agent", cause="not_offered", kept=offered))

    def _prompt(self) -> str:
        """What the agent put in the user's mouth, such as retrieved text, was also given to the model."""
        typed = {exchange.user for exchange in (*self.turn.history, self.turn)}
        parts = [request.setup.system_prompt for request in self._requests]
        for request in self._requests:
            exchanges = (*request.conversation.history, request.conversation)
            parts += [exchange.user for exchange in exchanges if exchange.user not in typed]
        return "\n\n".join(dict.fromkeys(part for part in parts if part))


def _result_in(item: Json) -> Result:
    """Read as a log's would be, so that both agree on what has failed."""
    parts = [part for message in read_messages([item]) for part in message.parts]
    output = next(part for part in parts if isinstance(part, ToolOutput))
    result = read_result(output.content, output.failed)
    return result if output.complete else result.but(complete=False)
