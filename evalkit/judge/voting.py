"""The judge: it sits its exam once, and then collects three votes on each turn."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from filelock import AsyncFileLock

from evalkit.judge import exam, rubrics
from evalkit.judge.one_word import vote_in_one_word
from evalkit.judge.transcript import Limits, Transcript
from evalkit.judge.voters import FindingsVoter, PhoenixVoter, Voter, read_vote
from evalkit.models.choice import endpoint, is_local, model_name
from evalkit.models.completions import Completer
from evalkit.models.errors import ProviderError, RejectedError
from evalkit.models.provider import Provider
from evalkit.records import QUESTIONS, IncompleteError, Json, Judgement, ScoredTurn, Turn, Usage
from evalkit.records.verdict import RubricJudgement, RubricVotes

VOTES = 3
TEMPERATURE = 0.7
"""At 0 the three votes would be one vote, three times."""
_SHORTER_AND_SHORTER = (Limits(), Limits(8000, 30_000), Limits(1000, 6000), Limits(200, 1000))
_TOO_LONG = re.compile(r"context|too (long|large)|(many|maximum|exceeds?).{0,40}tokens", re.I)
_Answer = TypeVar("_Answer")
_log = logging.getLogger(__name__)


def estimate_requests(model: str, turns: int, voter: str = "evalkit", trusted: bool = False) -> int:
    """The requests that judging this many turns takes, with the exam if it is still to be sat.

    Nothing is sent. A provider that ignores `n` needs three times as many.
    """
    if not turns or voter == "phoenix":
        return turns
    if is_local(model):
        return turns * len(QUESTIONS)
    if trusted or exam.remembered(exam.result_file(endpoint(model), model_name(model))):
        return turns
    return turns + len(exam.exam_turns())


class Judge:
    """A model that votes on turns.

    Args:
        provider: The model. A local one answers in single words, and its votes are annotations alone.
        voter: `evalkit`, or `phoenix` for the prompt of Phoenix's ToolSelectionEvaluator (annotations alone).
        trusted: Skip the exam, and let the votes decide stages.
    """

    def __init__(self, provider: Provider, voter: str = "evalkit", trusted: bool = False) -> None:
        self._provider = provider
        self._one_word = provider.local and voter != "phoenix"
        self._voter: Voter = FindingsVoter()
        self._note: str | None = None
        if voter == "phoenix":
            self._voter = PhoenixVoter()
            self._note = "Phoenix's voter quotes no evidence, so its votes are annotations alone."
        elif self._one_word:
            self._note = "A local judge quotes no evidence, so its votes are annotations alone."
        self._prepared = trusted or self._note is not None
        self._preparing = asyncio.Lock()
        self._one_at_a_time = asyncio.Lock()
        self._completer = Completer(provider)

    @property
    def decides(self) -> bool:
        """Whether its votes decide stages. It is known once `prepare` has returned."""
        return self._prepared and self._note is None

    async def prepare(self, concurrency: int = 1) -> str | None:
        """Sit the exam, unless its result is known. Returns why the votes are annotations alone, if they are.

        `concurrency` limits the exam's requests in flight. Raises IncompleteError when the provider is down,
        so that a resumed run sits the exam again.
        """
        async with self._preparing:
            if not self._prepared:
                self._note = await self._examine(concurrency)
                self._prepared = True
        return self._note

    async def judge(self, scored: ScoredTurn, stages: bool = True) -> Judgement:
        """The turn's judgement, with new votes on its stages if asked for, and on any rubric that lacks them.

        Votes that are not asked for again are kept. A turn that does not fit the model's context is
        shortened, with a note.
        """
        await self.prepare()
        stored = scored.judgement or Judgement(on_stages=False)
        judgement = await self._judge_stages(scored.turn) if stages else stored
        if self.wants_rubrics(scored):
            return judgement.but(rubrics=await self._judge_rubrics(scored.turn, scored.rubric_sentences))
        return judgement.but(rubrics=stored.rubrics)

    def wants_rubrics(self, scored: ScoredTurn) -> bool:
        """Whether the turn's rubrics lack votes, or have only such as this judge can improve on."""
        stored = scored.judgement.rubrics if scored.judgement else None
        if scored.rubric_sentences and stored and self.decides and not stored.decides:
            return True
        return scored.awaits_rubrics

    async def _judge_stages(self, turn: Turn) -> Judgement:
        try:
            judgement, transcript, cuts = await _as_much_as_fits(turn, partial(self._vote_on_turn, turn))
        except ProviderError as error:
            return Judgement(note=_describe(error), error=_may_pass(error))
        # A judge that did not see all that the checks saw may prove a mistake, but clears no doubt.
        saw_enough = not transcript.shortened or judgement.label == "incorrect"
        judgement.decides = self.decides and saw_enough and not judgement.note
        judgement.note = judgement.note or cuts
        return judgement

    async def _judge_rubrics(self, turn: Turn, sentences: dict[str, str]) -> RubricJudgement:
        by_name = {name: RubricVotes(sentence=sentence) for name, sentence in sentences.items()}
        if self._provider.local:
            return RubricJudgement(by_name=by_name, note="a local judge cannot quote; name a --judge-model")

        async def ask(transcript: Transcript) -> tuple[list[str], Usage, str]:
            return await self._three_answers(rubrics.messages(sentences, transcript), rubrics.SCHEMA)

        try:
            (answers, usage, silent_cut), transcript, cuts = await _as_much_as_fits(turn, ask)
        except ProviderError as error:
            return RubricJudgement(by_name=by_name, note=_describe(error), error=_may_pass(error))
        if silent_cut:  # the rubrics themselves may be what it dropped
            return RubricJudgement(by_name=by_name, decides=self.decides, note=silent_cut, usage=usage)
        for answer in answers:
            for name, vote in rubrics.read_votes(answer, sentences, transcript).items():
                by_name[name].votes.append(vote)
        return RubricJudgement(by_name=by_name, decides=self.decides, note=cuts, usage=usage)

    async def _vote_on_turn(self, turn: Turn, transcript: Transcript) -> Judgement:
        if self._one_word:
            # Turns judged at once would share the local server's context, and be no faster on a CPU.
            async with self._one_at_a_time:
                return await vote_in_one_word(self._provider, turn, transcript)
        return await self._vote(transcript)

    async def _examine(self, concurrency: int) -> str | None:
        model = self._provider.model
        file = exam.result_file(self._provider.endpoint, model)
        # Every arm of a run has its own judge, perhaps in its own process. One sits the exam for all.
        async with AsyncFileLock(file.with_suffix(".lock")):
            result = exam.remembered(file)
            if result is None:
                try:
                    result = exam.grade(model, await self._vote_on_exam(concurrency))
                except RejectedError as error:
                    return f"The judge's exam was refused ({error}), so its votes are annotations alone."
                except ProviderError as error:
                    raise IncompleteError(f"the judge could not finish its exam: {error}") from None
                file.write_text(result.model_dump_json(), encoding="utf-8")
        _log.debug("the exam of %s, in %s: %s", model, file, result)
        if result.passed:
            return None
        return (
            f"The judge {model} failed its exam ({len(result.wrong)} of {len(exam.exam_turns())} known turns "
            "wrong), so its votes are annotations alone. Name a stronger --judge-model, or add --trust-judge."
        )

    async def _vote_on_exam(self, concurrency: int) -> list[Judgement]:
        slots = asyncio.Semaphore(concurrency)

        async def vote(known: exam.ExamTurn) -> Judgement:
            async with slots:
                return await self._vote(Transcript(known.turn))

        first, *others = exam.exam_turns()
        # One goes ahead, so that a wrong key or an unsupported parameter is met once and not ten times.
        first_judgement = await vote(first)
        tasks = [asyncio.create_task(vote(known)) for known in others]
        try:
            return [first_judgement, *await asyncio.gather(*tasks)]
        finally:
            for task in tasks:
                task.cancel()

    async def _vote(self, transcript: Transcript) -> Judgement:
        answers, usage, note = await self._three_answers(self._voter.messages(transcript), self._voter.schema)
        votes = [read_vote(self._voter, answer, transcript) for answer in answers]
        return Judgement(votes=votes, usage=usage, note=note)

    async def _three_answers(self, messages: list[Json], schema: Json) -> tuple[list[str], Usage, str]:
        """The answers, what they took, and a note if the server did not read the whole prompt."""
        answers, usage = await self._completer.complete(messages, schema, VOTES, TEMPERATURE)
        note = _silent_cut(messages, usage)
        missing = [
            self._completer.complete(messages, schema, 1, TEMPERATURE) for _ in range(VOTES - len(answers))
        ]
        for more, spent in await asyncio.gather(*missing):
            answers += more
            usage += spent
        return answers[:VOTES], usage, note


def outage_judgement(scored: ScoredTurn, stages: bool, cause: str) -> Judgement:
    """What stands for `Judge.judge` when the judge cannot be reached, so that a resumed run asks again."""
    stored = scored.judgement or Judgement(on_stages=False)
    judgement = Judgement(note=cause, error=True, rubrics=stored.rubrics) if stages else stored
    if not scored.awaits_rubrics:
        return judgement
    by_name = {name: RubricVotes(sentence=sentence) for name, sentence in scored.rubric_sentences.items()}
    return judgement.but(rubrics=RubricJudgement(by_name=by_name, note=cause, error=True))


async def _as_much_as_fits(
    turn: Turn, ask: Callable[[Transcript], Awaitable[_Answer]]
) -> tuple[_Answer, Transcript, str]:
    """The answer on the longest transcript that the model takes, that transcript, and what it lacks."""
    for limits in _SHORTER_AND_SHORTER:
        transcript = Transcript(turn, limits)
        if limits.text and not transcript.shortened:
            continue
        try:
            return await ask(transcript), transcript, _what_was_cut(transcript, limits)
        except ProviderError as error:
            if not _is_too_long(error):
                raise
            _log.debug("the turn does not fit the judge's context: %s", error)
            refusal = error
    raise refusal


def _describe(error: ProviderError) -> str:
    return "too long for the judge, even with its longest texts cut" if _is_too_long(error) else str(error)


def _may_pass(error: ProviderError) -> bool:
    """Whether asking again may succeed."""
    return not (error.permanent or _is_too_long(error))


def _is_too_long(error: ProviderError) -> bool:
    return isinstance(error, RejectedError) and (error.code == 413 or bool(_TOO_LONG.search(str(error))))


def _silent_cut(messages: list[Json], usage: Usage) -> str:
    """Some servers fit a prompt to their context without a word. No text has 12 characters to the token."""
    sent = sum(len(message["content"]) for message in messages)
    if sent > 12_000 and 0 < usage.prompt_tokens * 12 < sent:
        return f"the server read only {usage.prompt_tokens} tokens of {sent} characters"
    return ""


def _what_was_cut(transcript: Transcript, limits: Limits) -> str:
    losses = []
    if transcript.cuts:
        losses.append(f"{transcript.cuts} of its texts were cut to {limits.text} characters")
    if transcript.exchanges_left_out:
        losses.append(f"its {transcript.exchanges_left_out} oldest exchanges were left out")
    return f"too long for the judge: {' and '.join(losses)}" if losses else ""
