"""What the terminal shows before and during a run, all on standard error."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from evalkit.records import ScoredTurn
from evalkit.reports.blocks import Note
from evalkit.reports.terminal import log, show
from evalkit.reports.words import count
from evalkit.runs.arms import Arm
from evalkit.runs.jobs import Job
from evalkit.runs.runner import Watcher

WARNINGS_SHOWN = 10
LOG_EVERY = 15
"""Seconds between lines of progress, when there is no terminal to draw a bar on."""


class Display(Watcher):
    def __init__(self, arms: Sequence[Arm]) -> None:
        self._arms = arms
        self._outcomes: Counter[str] = Counter()
        self._logged = time.monotonic()
        self._total = 0
        columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=log, transient=True, disable=not log.is_terminal)
        warnings = list(dict.fromkeys(warning for arm in arms for warning in arm.suite.warnings))
        if len(warnings) > WARNINGS_SHOWN:
            warnings[WARNINGS_SHOWN:] = [f"and {count(len(warnings) - WARNINGS_SHOWN, 'more warning')}"]
        show([*(Note(warning, "warn") for warning in warnings), *map(Note, _plan(arms))], log)

    def begin(self, jobs: list[Job]) -> None:
        parts = [(self._arms[place].settings, judge_only) for job in jobs for place, judge_only in job.parts]
        self._total = len(parts)
        if self._arms[0].run.info.provenance.provider != "local":
            asks_router = ("decisions", "logprobs")
            steps = [0 if done else 1 + (each.routed and each.router in asks_router) for each, done in parts]
            requests = 2 * sum(steps) + sum(each.judge for each, _ in parts)
            shared = ", fewer where variants share them" if len(self._arms) > 1 else ""
            estimate = f"about {count(requests, 'model request')} at two steps a turn{shared}"
            log.print(f"{count(self._total, 'turn')} to run: {estimate}.")
        self._task = self._bar.add_task("", total=self._total)
        self._bar.start()

    def done(self, arm: Arm, scored: ScoredTurn) -> None:
        self._outcomes[scored.scores.outcome] += 1
        tally = ", ".join(f"{number} {outcome}" for outcome, number in sorted(self._outcomes.items()))
        last = self._outcomes.total() == self._total
        self._bar.update(self._task, advance=1, description=f"{tally}; finishing" if last else tally)
        if not log.is_terminal and (last or time.monotonic() - self._logged > LOG_EVERY):
            self._logged = time.monotonic()
            log.print(f"{self._outcomes.total()}/{self._total} turns: {tally}")

    def close(self) -> None:
        if log.is_terminal:
            self._bar.stop()


def _plan(arms: Sequence[Arm]) -> Iterator[str]:
    info, total = arms[0].run.info, len(arms[0].suite.cases)
    times = "once each" if info.repetitions == 1 else f"{info.repetitions} times each"
    is_part = len(info.case_ids) < total
    sampled = is_part and arms[0].settings.sample != "all"
    cases = f"{len(info.case_ids)} of its {total} cases" if is_part else count(total, "case")
    cases = f"a fixed sample of {cases}" if sampled else cases
    yield f"{info.suite}: {cases}, {times}, as {', '.join(arm.run.info.name for arm in arms)}."
    models = ", ".join(dict.fromkeys(arm.run.info.provenance.model or "the agent's own" for arm in arms))
    routers = ", ".join(dict.fromkeys(filter(None, (arm.run.info.provenance.router for arm in arms))))
    local = info.provenance.provider == "local"
    where = "on this machine" if local else f"at {info.provenance.provider}"
    yield f"Model: {models} {where}." + (f" Router: {routers}." if routers else "")
    if local and sampled:
        yield "For more, add --sample all or --repetitions 3. For a hosted model, set OPENAI_API_KEY."
