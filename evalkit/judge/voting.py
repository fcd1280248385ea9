"""Collect three votes on a turn."""

import asyncio
import re
from typing import TYPE_CHECKING

from evalkit.judge.ballots import Ballot, PhoenixToolSelection, ThreeQuestions, read_vote
from evalkit.judge.evidence import Evidence
from evalkit.models.errors import ProviderError, RejectedError
from evalkit.records import Json, Judgement, ScoredTurn, Usage
from evalkit.wire import chat

if TYPE_CHECKING:
    from evalkit.models.provider import Provider

VOTES = 3
TEMPERATURE = 0.7
"""At 0 the three votes would be one vote, three times."""
_LIMITS = (None, 8000, 1000)
_TOO_LONG = re.compile(r"context|too (long|large)|(many|maximum|exceeds?).{0,40}tokens", re.I)
_NO_SCHEMA = re.compile(r"response_format|json_schema|structured output", re.I)


class Judge:
    def __init__(self, provider: "Provider", voter: str = "evalkit", trusted: bool = False) -> None:
        self._trusted = trusted
        self._provider = provider
        self._ballot: Ballot = (
            PhoenixToolSelection() if voter == "phoenix" else ThreeQuestions(terse=provider.local)
        )
        schema = {"name": "vote", "strict": True, "schema": self._ballot.schema}
        self._format: Json = {"response_format": {"type": "json_schema", "json_schema": schema}}

    async def prepare(self) -> str | None:
        """Call it before the first turn. Returns why the votes will be annotations alone, if they will."""
        return None if self._trusted else "The judge has taken no exam, so its votes decide no stage."

    async def judge(self, scored: ScoredTurn) -> Judgement:
        """A turn that does not fit the judge's context is shortened, and the judgement's note says so."""
        for limit in _LIMITS:
            evidence = Evidence(scored.turn, limit)
            if limit and not evidence.cuts:
                continue
            try:
                judgement = await self._vote(self._ballot.messages(evidence))
            except ProviderError as error:
                if isinstance(error, RejectedError) and (error.code == 413 or _TOO_LONG.search(str(error))):
                    continue
                return Judgement(note=str(error), error=True)
            if limit:
                judgement.note = (
                    f"too long for the judge: {evidence.cuts} of its texts were cut to {limit} characters"
                )
            return judgement
        return Judgement(note="too long for the judge, even with its longest texts cut")

    async def _vote(self, messages: list[Json]) -> Judgement:
        texts, usage = await self._ask(messages, VOTES)
        # Some servers fit a prompt to their context without a word. No text has 12 characters to the token.
        sent = sum(len(message["content"]) for message in messages)
        dropped = sent > 12_000 and 0 < usage.prompt_tokens * 12 < sent
        note = f"the server read only {usage.prompt_tokens} tokens of {sent} characters" if dropped else ""
        for more, spent in await asyncio.gather(*(self._ask(messages, 1) for _ in range(VOTES - len(texts)))):
            texts, usage = texts + more, usage + spent
        return Judgement(
            votes=[read_vote(self._ballot, text) for text in texts[:VOTES]], usage=usage, note=note
        )

    async def _ask(self, messages: list[Json], count: int) -> tuple[list[str], Usage]:
        sampling = {"temperature": TEMPERATURE, **({"n": count} if count > 1 else {})}
        request = {"model": self._provider.model, "messages": messages, **sampling, **self._format}
        try:
            answer, usage = await self._provider.post("/chat/completions", request)
        except RejectedError as error:
            if "response_format" not in request or not _NO_SCHEMA.search(str(error)):
                raise
            self._format = {}
            return await self._ask(messages, count)
        return [chat.step({"choices": [choice]}).text for choice in answer["choices"]], usage
