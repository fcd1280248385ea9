"""Play what is left of an experiment, writing each turn to its run folder as it ends."""

from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, ExitStack
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple

from evalkit.records import BadInputError, IncompleteError, ScoredTurn, Turn, Usage
from evalkit.runs.arms import Arm
from evalkit.runs.budget import Budget
from evalkit.runs.folder import Run
from evalkit.runs.jobs import Job, bypassed, pending
from evalkit.runs.workers import work_through

if TYPE_CHECKING:
    from evalkit.runs.cluster.driver import Cluster
    from evalkit.runs.crew import Crew, Report


class Watcher:
    """Told of a run's progress. It must not block."""

    def begin(self, jobs: list[Job]) -> None:
        """The models are ready, and these jobs are about to start."""

    def done(self, arm: Arm, scored: ScoredTurn) -> None:
        """A turn is on disk, with its judgement if it gets one."""


class Ending(NamedTuple):
    spent: Usage
    """What was really sent, a shared request counted once."""
    unfinished: str | None
    """Why a resume has work to do; None when it has none."""
    shortfall: str | None = None
    """What is missing that no resume brings: Phoenix lacks turns, or the agent let none be recorded."""


async def finish(arms: Sequence[Arm], *watchers: Watcher) -> Ending:
    with ExitStack() as locks:
        for arm in arms:
            locks.enter_context(arm.run.locked())
        try:
            return await _Sitting(arms, watchers).run()
        except BadInputError:
            if not any(arm.run.has_turns for arm in arms):  # a wrong key or model name leaves nothing behind
                for arm in arms:
                    arm.run.discard()
            raise


class _Sitting:
    """One command's share of the work."""

    def __init__(self, arms: Sequence[Arm], watchers: Sequence[Watcher]) -> None:
        self._arms = arms
        self._watchers = watchers
        self._settings = arms[0].settings
        self._budget = Budget(self._settings.max_tokens, self._settings.max_cost)
        self._errors: Counter[str] = Counter()
        """The causes of the errors that a resume would try again."""

    async def run(self) -> Ending:
        try:
            if jobs := pending(self._arms):
                await self._play(jobs)
        except IncompleteError as error:
            return Ending(self._budget.spent, str(error))
        if self._errors:
            [(cause, _)] = self._errors.most_common(1)
            return Ending(self._budget.spent, f"{self._errors.total()} of the turns met an error ({cause})")
        return Ending(self._budget.spent, None, _all_bypassed(self._arms) if self._settings.agent else None)

    async def _play(self, jobs: list[Job]) -> None:
        provenances = [arm.run.info.provenance for arm in self._arms]
        self._budget.check_prices(
            {model for each in provenances for model in (each.model, each.judge_model) if model}
        )
        async with self._open() as crew:
            for watcher in self._watchers:
                watcher.begin(jobs)
            started = 0

            async def work(job: Job) -> None:
                nonlocal started
                started += 1
                async for report in crew.work(job):
                    self._keep(report)

            affordable = takewhile(lambda _: not self._budget.exhausted, jobs)
            await work_through(affordable, work, self._settings.concurrency or 1)
        if started < len(jobs):
            raise IncompleteError(self._budget.exhausted)

    def _open(self) -> AbstractAsyncContextManager["Crew | Cluster"]:
        if self._settings.ray:
            from evalkit.runs.cluster.driver import open_cluster

            return open_cluster(self._arms, self._budget.add)

        from evalkit.runs.crew import open_crew

        return open_crew([(arm.settings, arm.suite) for arm in self._arms], self._budget.add)

    def _keep(self, report: "Report") -> None:
        arm, scored, judgement = self._arms[report.arm], report.scored, report.judgement
        try:
            if judgement:
                arm.run.append_judgement(scored.turn, judgement)
                scored.judgement = judgement
            else:
                _note_model(arm.run, scored.turn)
                arm.run.append(scored)
        except OSError as error:
            raise IncompleteError(f"cannot write to {arm.run.path}: {error.strerror}") from None
        if judgement and judgement.error:
            self._errors[f"judge: {judgement.note}"] += 1
        elif scored.turn.ending == "error" and not bypassed(scored.turn):
            self._errors[scored.turn.cause] += 1
        if judgement or not (arm.settings.judge and scored.awaits_judge):
            for watcher in self._watchers:
                watcher.done(arm, scored)
        if arm.settings.agent and (model := arm.run.info.provenance.model):
            self._budget.check_prices([model])


def _all_bypassed(arms: Sequence[Arm]) -> str | None:
    """The cause, when the agent bypassed the bridge in every turn."""
    cause = None
    for arm in arms:
        for scored in arm.run:
            if not bypassed(scored.turn):
                return None
            cause = scored.turn.cause
    return cause


def _note_model(run: Run, turn: Turn) -> None:
    """A user's agent names its own model, so the run learns which from its first turn."""
    if not run.info.provenance.model and (usage := next((step.usage for step in turn.steps), None)):
        run.info.provenance.model = usage.model
        run.save_info()
