"""The live parts that play turns: models, tools, agents and judges. A process has one crew."""

import platform
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from evalkit.agents.loop import Agent, Loop
from evalkit.agents.variants import Variant
from evalkit.agents.wire import WIRES
from evalkit.judge import Judge
from evalkit.models.errors import ProviderError
from evalkit.models.pool import Pool
from evalkit.models.sharing import Answers, sharing
from evalkit.records import Case, Judgement, ScoredTurn, Source, Turn, Usage
from evalkit.routing import make_narrower, make_router
from evalkit.runs.jobs import Job
from evalkit.runs.settings import Settings
from evalkit.suites import Suite, Toolbox
from evalkit.wire import chat

if TYPE_CHECKING:
    from evalkit.bridge.agent import Bridge


class Report(NamedTuple):
    """A turn that was just played, or, with a judgement, just judged."""

    arm: int
    scored: ScoredTurn
    judgement: Judgement | None = None


@dataclass
class Player:
    """What one arm needs in order to play a case."""

    settings: Settings
    suite: Suite
    toolbox: Toolbox
    agent: Agent
    judge: Judge | None

    def __post_init__(self) -> None:
        self._cases = {case.id: case for case in self.suite.cases}

    async def play(self, case_id: str, repetition: int) -> ScoredTurn:
        case = self._cases[case_id]
        turn, session = self._opening(case, repetition), self.toolbox.session(case)
        try:
            await self.agent.play(turn, case, session)
        except ProviderError as error:
            turn.ending, turn.cause = "error", str(error)
        turn.state = None if self.settings.agent else session.state()  # a user's agent keeps its own
        in_tools = sum(call.result.seconds for call in turn.calls if call.result)
        turn.seconds = round(turn.seconds + in_tools + sum(usage.seconds for usage in turn.usages), 4)
        # Nothing awaits between here and the disk, so no cancellation can lose a finished turn.
        return ScoredTurn(turn=turn, case=case, checked=self.suite.scorer.score(turn, case))

    def _opening(self, case: Case, repetition: int) -> Turn:
        said = chat.conversation(
            {"messages": [*case.input.history, {"role": "user", "content": case.input.user_message}]}
        )
        setup = self.suite.setup_for(case)
        if said.setup.system_prompt:
            setup = setup.but(system_prompt=f"{setup.system_prompt}\n\n{said.setup.system_prompt}".strip())
        return Turn(
            case_id=case.id,
            variant=self.settings.variant,
            repetition=repetition,
            setup=setup,
            history=said.history,
            user=said.user,
            context=case.context,
            needs=case.needs,
            started=time.time(),
            source=Source(host=platform.node()),
        )


@dataclass
class Crew:
    players: list[Player]

    async def work(self, job: Job) -> AsyncIterator[Report]:
        """One case and repetition on each arm in turn, so that later arms reuse earlier ones' answers.

        A turn is reported before it is judged: once it is on disk, its tools never run again.
        """
        answers: Answers = {}
        for arm, scored in job.parts:
            player = self.players[arm]
            if scored is None:
                with sharing(answers):
                    scored = await player.play(job.case_id, job.repetition)
                yield Report(arm, scored)
            if player.judge and scored.awaits_judge:
                with sharing(answers):
                    judgement = await player.judge.judge(scored)
                yield Report(arm, scored, judgement)


@asynccontextmanager
async def open_crew(
    arms: Sequence[tuple[Settings, Suite]], on_usage: Callable[[Usage], None]
) -> AsyncIterator[Crew]:
    first = arms[0][0]
    async with Pool(first.concurrency or 1, first.request_timeout, on_usage) as pool:
        toolboxes: dict[int, Toolbox] = {}
        bridges: dict[str, Bridge] = {}
        players = []
        for settings, suite in arms:
            if id(suite) not in toolboxes:
                toolboxes[id(suite)] = await pool.enter_async_context(suite.open())
            judge = (
                Judge(await pool.provider(str(settings.judge_model)), settings.voter)
                if settings.judge
                else None
            )
            agent = await _agent(settings, suite, pool, bridges)
            players.append(Player(settings, suite, toolboxes[id(suite)], agent, judge))
        yield Crew(players)


async def _agent(settings: Settings, suite: Suite, pool: Pool, bridges: dict[str, "Bridge"]) -> Agent:
    provider = await pool.provider(str(settings.model or settings.judge_model))
    router = make_router(str(settings.router), provider) if settings.routed else None
    narrower = make_narrower(settings.routing, provider, router.name if router else None)
    await narrower.prepare(suite.setup)
    if router:
        await router.prepare(suite.setup)
    variant = Variant(provider, narrower, router, settings.gate, narrowed=settings.variant == "narrowed")
    if not settings.agent:
        wire = WIRES[settings.api]
        return Loop(variant, wire, settings.max_steps, settings.tool_timeout, settings.temperature)

    from evalkit.bridge.agent import Bridged, open_bridge
    from evalkit.bridge.relay import Terms

    if settings.agent not in bridges:
        bridges[settings.agent] = await pool.enter_async_context(open_bridge(settings.agent))
    terms = Terms(
        variant,
        max_steps=settings.max_steps,
        timeout=settings.agent_timeout,
        model=settings.model,
        temperature=settings.temperature,
        output_tools=settings.output_tools,
    )
    return Bridged(bridges[settings.agent], suite, terms)
