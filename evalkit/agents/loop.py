"""The built-in agent: ask the model, run its calls, and ask again until it replies."""

from dataclasses import dataclass
from typing import Protocol

from evalkit.agents.guard import refusal
from evalkit.agents.variants import Variant
from evalkit.agents.wire import Wire
from evalkit.records import Case, Turn
from evalkit.suites import Session


class Agent(Protocol):
    async def play(self, turn: Turn, case: Case, session: Session) -> None:
        """Fill in the turn as it goes, so that what happened before a failure is kept."""


@dataclass
class Loop:
    variant: Variant
    wire: Wire
    max_steps: int
    tool_timeout: float
    temperature: float | None

    async def play(self, turn: Turn, case: Case, session: Session) -> None:
        request = self.wire.request(self.variant.provider.model, turn)
        if self.temperature is not None:
            request["temperature"] = self.temperature
        for _ in range(self.max_steps):
            response, step = await self.variant.respond(self.wire, request, turn)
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
            request = self.wire.continued(request, response, step)
        turn.ending, turn.cause = "step_limit", f"no reply after {self.max_steps} steps"
