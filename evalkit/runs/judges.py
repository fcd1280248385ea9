"""The judges of a live run: when each is opened and examined, and what its votes count for."""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from evalkit._util.secrets import redact
from evalkit.judge import Judge, outage_judgement
from evalkit.models.pool import Pool
from evalkit.models.sharing import Answers, sharing
from evalkit.records import (
    BadInputError,
    IncompleteError,
    Judgement,
    ScoredTurn,
)
from evalkit.runs.observer import Observer
from evalkit.runs.settings import Settings


class JudgeKey(NamedTuple):
    model: str
    voter: str
    trusted: bool


def judge_key(settings: Settings) -> JudgeKey:
    return JudgeKey(str(settings.judge_model), settings.voter, settings.trust_judge)


class Judges:
    """The judges of a run. Each is opened, and sits its exam, when it is first needed."""

    def __init__(self, pool: Pool, concurrency: int, observers: Sequence[Observer]) -> None:
        self._pool = pool
        self._concurrency = concurrency
        self._observers = observers
        self._judges: dict[JudgeKey, Judge | None] = {}
        """None for a judge that nobody asked for and that turned out to be of no use."""
        self._outages: dict[JudgeKey, str] = {}
        self._decided_before: dict[JudgeKey, bool] = {}
        self._noted: set[str] = set()
        self._opening = asyncio.Lock()
        self._slots = asyncio.Semaphore(concurrency)

    def follow(self, settings: Settings, stored: Judgement | None) -> None:
        """Make new votes count as the stored ones do, so that a resumed run has one set of rules."""
        if stored and stored.votes and not stored.note:  # a shortened turn's votes may decide nothing
            self._decided_before.setdefault(judge_key(settings), stored.decides)

    async def prepared(self, settings: Settings) -> Judge | None:
        key = judge_key(settings)
        async with self._opening:
            if key not in self._judges:
                self._judges[key] = None  # if opening it fails, it is not tried for every turn
                self._judges[key] = await self._open(key, settings.judge_optional)
        return self._judges[key]

    async def vote(self, settings: Settings, scored: ScoredTurn, answers: Answers) -> Judgement | None:
        """None when the judge is optional and of no use."""
        key, stages = judge_key(settings), settings.wants_stage_votes(scored)
        try:
            judge = await self._prepared_in_mid_run(settings)
            if key in self._outages:
                return outage_judgement(scored, stages, self._outages[key])
            if judge is None:
                return None
            async with self._slots:
                with sharing(answers):
                    judgement = await judge.judge(scored, stages=stages)
        except BadInputError as error:
            if not settings.judge_optional:
                raise
            self._judges[key] = None
            self._note(f"The judge cannot be used, so doubts and rubrics stay unsettled: {error}")
            return None
        return judgement if self._decided_before.get(key, True) else judgement.as_annotations()

    async def _prepared_in_mid_run(self, settings: Settings) -> Judge | None:
        """An outage during the exam must not cut short the turns in flight, whose tools would run again."""
        try:
            return await self.prepared(settings)
        except IncompleteError as error:
            self._outages[judge_key(settings)] = str(error)
            return None

    async def _open(self, key: JudgeKey, optional: bool) -> Judge | None:
        decided_before = self._decided_before.get(key)
        needs_no_exam = key.trusted or decided_before is not None
        judge = Judge(await self._pool.provider(key.model), key.voter, needs_no_exam)
        note = await judge.prepare(self._concurrency)
        if note is None and decided_before is False:
            note = "This run's earlier votes are annotations alone, so the rest of its votes are too."
        if note and optional:
            self._note(f"{note} Doubts and rubrics stay unsettled, and no turn is sent to it.")
            return None
        if note:
            self._note(note)
        return judge

    def _note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            for observer in self._observers:
                observer.note(redact(text))
