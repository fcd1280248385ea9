"""Plays turns in this process: the agents, tools and routers of each arm. It stores and scores nothing."""

import platform
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import TYPE_CHECKING, NamedTuple, Protocol

from evalkit.agents.guard import BypassError
from evalkit.agents.loop import Agent, Loop
from evalkit.agents.tool_guard import ToolGuard
from evalkit.agents.variants import Variant
from evalkit.agents.wire import WIRES
from evalkit.bridge.spec import AgentSpec
from evalkit.models.errors import ProviderError
from evalkit.models.pool import Pool
from evalkit.models.sharing import Answers, sharing
from evalkit.records import Case, Source, Turn
from evalkit.routing import make_narrower, make_router
from evalkit.runs.settings import Settings
from evalkit.suites import Suite, Toolbox
from evalkit.wire import read_request

if TYPE_CHECKING:
    from evalkit.bridge.agent import Bridge


class Job(NamedTuple):
    """One case and repetition, to be played by each of these arms."""

    case_id: str
    repetition: int
    arms: list[int]
    """Positions in the experiment's list of arms."""


class PlayedTurn(NamedTuple):
    arm: int
    turn: Turn
    case: Case
    """The labels of this turn alone, with their dates filled in."""
    permanent_error: bool = False
    """The provider refused one of its requests, and would refuse it again."""
    stops_run: str = ""
    """Why no other turn may run: the user's agent went round the guard."""


class Executor(Protocol):
    """Where turns are played: this process, or a Ray cluster."""

    def play(self, job: Job) -> AsyncIterator[PlayedTurn]:
        """Each of the job's turns, as soon as it ends."""

    def wind_down(self) -> None:
        """Let the turns in flight end, and start no other."""


class ArmExecutor:
    """What one arm needs in order to play a case."""

    def __init__(
        self, position: int, settings: Settings, suite: Suite, toolbox: Toolbox, agent: Agent
    ) -> None:
        self.agent = agent
        self._position = position
        self._settings = settings
        self._suite = suite
        self._toolbox = toolbox
        self._cases = {case.id: case for case in suite.cases}

    async def play(self, case_id: str, repetition: int) -> PlayedTurn:
        case = self._cases[case_id]
        turn = opening_turn(self._settings, self._suite, case, repetition)
        session = self._toolbox.session(case)
        permanent_error = False
        try:
            await self.agent.play(turn, case, session)
        except ProviderError as error:
            turn.ending, turn.cause = "error", str(error)
            permanent_error = error.permanent
        if not self._settings.agent:  # a user's agent keeps its own state, where we cannot read it
            turn.state = session.state()
        in_tools = sum(call.result.seconds for call in turn.calls if call.result)
        in_requests = sum(usage.seconds for usage in turn.usages)
        turn.seconds = round(turn.seconds + in_tools + in_requests, 4)
        try:
            self.agent.raise_if_stopped()
        except BypassError as error:
            return PlayedTurn(self._position, turn, case, permanent_error, stops_run=str(error))
        return PlayedTurn(self._position, turn, case, permanent_error)


class JobExecutor:
    """Plays a job on one arm after another, so that later arms reuse earlier ones' answers."""

    def __init__(self, arms: list[ArmExecutor]) -> None:
        self._arms = arms
        self._winding_down = False

    async def play(self, job: Job) -> AsyncIterator[PlayedTurn]:
        answers: Answers = {}
        for position in job.arms:
            if self._winding_down:
                return
            with sharing(answers):
                played = await self._arms[position].play(job.case_id, job.repetition)
            yield played

    def wind_down(self) -> None:
        self._winding_down = True


def opening_turn(settings: Settings, suite: Suite, case: Case, repetition: int) -> Turn:
    """A case's turn before the agent has done anything."""
    messages = [*case.input.history, {"role": "user", "content": case.input.user_message}]
    said = read_request({"messages": messages})
    setup = suite.setup_for(case)
    if said.setup.system_prompt:
        setup = setup.but(system_prompt=f"{setup.system_prompt}\n\n{said.setup.system_prompt}".strip())
    return Turn(
        case_id=case.id,
        variant=settings.variant,
        repetition=repetition,
        setup=setup,
        history=said.history,
        user=said.user,
        context=case.context,
        needs=case.needs,
        started=time.time(),
        source=Source(host=platform.node()),
    )


@asynccontextmanager
async def open_executor(arms: Sequence[tuple[Settings, Suite]], pool: Pool) -> AsyncIterator[JobExecutor]:
    """Starts each arm's model, tools and agent. Arms with the same suite or agent share them."""
    async with AsyncExitStack() as stack:
        guard = stack.enter_context(ToolGuard([suite for _, suite in arms]))
        toolboxes: dict[int, Toolbox] = {}
        bridges: dict[AgentSpec, Bridge] = {}
        executors = []
        for position, (settings, suite) in enumerate(arms):
            variant = await _variant(settings, suite, pool)
            if id(suite) not in toolboxes:
                toolboxes[id(suite)] = await stack.enter_async_context(suite.open())
            if settings.agent:
                # This loads a web server.
                from evalkit.bridge.agent import BridgeConfig, BridgedAgent, open_bridge

                if settings.agent not in bridges:
                    bridges[settings.agent] = await stack.enter_async_context(
                        open_bridge(settings.agent, guard)
                    )
                config = BridgeConfig(
                    variant,
                    max_steps=settings.max_steps,
                    timeout=settings.agent_timeout,
                    model=settings.model,
                    temperature=settings.temperature,
                    output_tools=settings.output_tools,
                )
                agent: Agent = BridgedAgent(bridges[settings.agent], suite, config)
            else:
                wire = WIRES[settings.api]
                agent = Loop(
                    variant, wire, settings.max_steps, settings.tool_timeout, settings.temperature, guard
                )
            executors.append(ArmExecutor(position, settings, suite, toolboxes[id(suite)], agent))
        yield JobExecutor(executors)


async def _variant(settings: Settings, suite: Suite, pool: Pool) -> Variant:
    # A format 1 run has no `provider_model`, and used the judge's model for it.
    provider = await pool.provider(str(settings.model or settings.provider_model or settings.judge_model))
    router = make_router(str(settings.router), provider) if settings.routed else None
    narrower = make_narrower(settings.routing, provider, router.name if router else None)
    await narrower.prepare(suite.setup)
    if router:
        await router.prepare(suite.setup)
    return Variant(provider, narrower, router, settings.gate, narrowed=settings.variant == "narrowed")
