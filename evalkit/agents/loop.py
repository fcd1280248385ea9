"""The built-in agent: ask the model, run its calls, and ask again until it replies."""

from dataclasses import dataclass
from typing import Protocol

from evalkit.agents.admission import BypassError, refusal
from evalkit.agents.tool_guard import ToolGuard
from evalkit.agents.variants import Variant
from evalkit.records import Case, Turn
from evalkit.suites import Session, Toolbox
from evalkit.wire.dialect import Dialect


class Agent(Protocol):
    @property
    def shares_memory(self) -> bool:
        """It cannot tell conversations apart, so whatever it remembers belongs to all of them."""

    async def prepare(self, toolbox: Toolbox) -> None:
        """Call it before each case. Raises BadInputError for an agent that must not be given one."""

    async def play(self, turn: Turn, case: Case, session: Session) -> None:
        """Fill in the turn as it goes, so that what happened before a failure is kept."""

    def raise_if_stopped(self) -> None:
        """Raises BypassError when no more turns may be played. Call it once a turn has been stored."""


@dataclass
class Loop:
    """Runs the calls of a step one after another, each past the admission guard."""

    variant: Variant
    dialect: Dialect
    max_steps: int
    tool_timeout: float
    temperature: float | None
    guard: ToolGuard
    shares_memory = False

    async def prepare(self, toolbox: Toolbox) -> None:
        """Its tools are evalkit's to run, so there is nothing to find out first."""

    def raise_if_stopped(self) -> None:
        if self.guard.attempts:
            raise BypassError(self._cause())

    def _cause(self) -> str:
        name = self.guard.attempts[0]
        return (
            f"a tool or check called {name}. It did not run; list it under `execute` in the suite if it may"
        )

    async def play(self, turn: Turn, case: Case, session: Session) -> None:
        self.raise_if_stopped()
        request = self.dialect.request(self.variant.provider.model, turn)
        if self.temperature is not None:
            request = self.dialect.with_temperature(request, self.temperature)
        for _ in range(self.max_steps):
            response, step = await self.variant.respond(self.dialect, request, turn)
            turn.steps.append(step)
            if not step.calls:
                turn.reply = step.text
                return
            for call in step.calls:
                call.result = (
                    self.variant.narrower.answer(turn, call)
                    or refusal(call, step, turn)
                    or await session.call(call.name, call.arguments or {}, self.tool_timeout)
                )
            if self.guard.attempts:  # a result that the guard has spoilt must not count against the model
                turn.ending, turn.cause = "error", self._cause()
                return
            request = self.dialect.continued(request, response, step)
        turn.ending, turn.cause = "step_limit", f"no reply after {self.max_steps} steps"
