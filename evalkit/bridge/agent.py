"""A user's own agent, playing a turn through the bridge."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from functools import partial

from evalkit.bridge.desk import Desk
from evalkit.bridge.handover import CrashError, Handover
from evalkit.bridge.probation import NEVER_CALLED, Probation
from evalkit.bridge.recorder import Recorder
from evalkit.bridge.redirect import real_key
from evalkit.bridge.relay import Relay, StepLimitError, Terms
from evalkit.bridge.server import Server, serving
from evalkit.bridge.spec import Program, load
from evalkit.records import Case, Turn
from evalkit.suites import Session, Suite


@dataclass
class Bridge:
    """What the arms that run one agent share."""

    server: Server
    program: Program
    probation: Probation = field(default_factory=Probation)


@asynccontextmanager
async def open_bridge(spec: str) -> AsyncIterator[Bridge]:
    with closing(load(spec)) as program:
        async with serving() as server:
            yield Bridge(server, program)


@dataclass
class Bridged:
    bridge: Bridge
    suite: Suite
    terms: Terms

    async def play(self, turn: Turn, case: Case, session: Session) -> None:
        """The agent runs its own tools, so the session goes unused."""
        bridge = self.bridge
        await bridge.probation.start()
        turn.started = time.time()
        recorder = Recorder(turn)
        relay = Relay(
            self.terms, recorder, partial(self.suite.canned, case), not bridge.program.takes_history
        )
        desk = Desk(self.terms, recorder, relay, bridge.probation.heard)
        try:
            with bridge.server.admitting(desk) as (url, key):
                running = asyncio.create_task(bridge.program.run(Handover(case, url, key, desk.model)))
                try:
                    await self._wait(running, desk, recorder)
                    self._conclude(running, desk, recorder)
                finally:
                    running.cancel()
                    await asyncio.gather(running, desk.close(), return_exceptions=True)
        finally:
            recorder.close()
            bridge.probation.end(turn.bypassed)

    async def _wait(self, running: asyncio.Task[str | None], desk: Desk, recorder: Recorder) -> None:
        """Only the agent's own time counts towards its limit: a slow provider is not its fault."""
        either: list[asyncio.Future[object]] = [running, desk.stopped]  # type: ignore[list-item]
        while (
            not any(each.done() for each in either)
            and (left := self.terms.timeout - recorder.own_seconds) > 0
        ):
            await asyncio.wait(either, timeout=max(left, 0.05), return_when=asyncio.FIRST_COMPLETED)

    def _conclude(self, running: asyncio.Task[str | None], desk: Desk, recorder: Recorder) -> None:
        turn = recorder.turn
        if error := desk.stopped.result() if desk.stopped.done() else desk.rejection:
            if not isinstance(error, StepLimitError):
                raise error
            turn.ending, turn.cause = "step_limit", str(error)
        elif not running.done():
            turn.ending, turn.cause = "timeout", f"no reply after {self.terms.timeout:g} s of its own time"
        elif running.cancelled():
            turn.ending, turn.cause = "crashed", "CancelledError"
        elif isinstance(crash := running.exception(), CrashError):
            key = real_key()
            turn.ending, turn.cause = "crashed", str(crash).replace(key, "[key]") if key else str(crash)
        else:
            turn.reply = running.result()
            if not desk.used:
                turn.ending, turn.cause, turn.bypassed = "error", NEVER_CALLED, True
            elif turn.reply is None:
                turn.reply = recorder.last_words or ""
