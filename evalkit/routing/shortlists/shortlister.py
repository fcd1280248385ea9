"""Ranks the tools, or the groups of tools, against what the user has asked."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from evalkit.records import Conversation, Setup, Tool, Usage
from evalkit.routing.groups import groups_of, tools_of
from evalkit.routing.memo import Memo
from evalkit.routing.shortlists.bm25 import Bm25
from evalkit.routing.shortlists.dense import Dense
from evalkit.routing.shortlists.ranking import Ranking
from evalkit.routing.text import parameters, summary
from evalkit.routing.vectors import Array, make_embedder

if TYPE_CHECKING:
    from evalkit.models.provider import Provider

_WORD_WEIGHT, _WEAK_MATCH = 0.15, 3.0
"""In a hybrid, the best BM25 score adds up to 0.15 to a cosine, and half of that when it is only 3."""
_EARLIER_WEIGHT = 0.5
"""The exchange before counts too, since "yes, that one" says nothing by itself."""
_FAINTEST = 0.2
"""A best cosine under this means that no tool resembles the request."""


@dataclass(frozen=True)
class _Index:
    members: list[list[str]]
    """The tools that each entry brings: itself, or its group."""
    lexical: Bm25 | None
    dense: Dense | None


class Shortlister:
    def __init__(self, name: str, embedding_model: str | None, provider: "Provider | None") -> None:
        self.name, self._embedder = name, make_embedder(embedding_model, provider)
        self._indexes: Memo[_Index] = Memo()

    async def rank(self, conversation: Conversation, names: list[str]) -> Ranking:
        """Only `names` are ranked, so what a filter removed cannot come back."""
        setup = conversation.setup
        index = await self._indexes.get(setup.hash, lambda: self._build(setup))
        started = time.time()
        scores, fits, usage = await self._score(index, _queries(conversation))
        places: dict[str, int] = {}
        best, allowed, place = {}, set(names), 0
        for entry in np.argsort(-scores, kind="stable").tolist():
            if members := [name for name in index.members[entry] if name in allowed and name not in places]:
                place += 1
                for name in members:
                    places[name], best[name] = place, float(scores[entry])
        usage = usage.model_copy(update={"started": started, "seconds": time.time() - started})
        return Ranking(self.name, _promoted(places, names, setup), best, fits, usage)

    async def _score(self, index: _Index, queries: dict[str, float]) -> tuple[Array, bool, Usage]:
        """Each entry's score, and whether any of them resembles the request."""
        shared = np.zeros(len(index.members))
        if index.lexical:
            shared += sum(weight * index.lexical.scores(query) for query, weight in queries.items())
        if not index.dense:
            return shared, bool(shared.any()), Usage()
        vectors, usage = await self._embedder.embed(list(queries))
        query = np.array(list(queries.values()), np.float32) @ vectors
        scores = index.dense.scores(query) + _WORD_WEIGHT * shared / (shared.max() + _WEAK_MATCH)
        return scores, index.dense.nearest(query) >= _FAINTEST, usage

    async def _build(self, setup: Setup) -> _Index:
        entries = (
            _group_entries(setup) if self.name == "groups" else [(t, [t.name]) for t in setup.tools or []]
        )
        tools = [tool for tool, _ in entries]
        documents = [" ".join([summary(tool), *tool.examples, *parameters(tool)]) for tool in tools]
        return _Index(
            members=[members for _, members in entries],
            lexical=None if self.name == "embedding" else Bm25(documents),
            dense=None if self.name == "bm25" else await Dense.of(tools, self._embedder),
        )


def _group_entries(setup: Setup) -> list[tuple[Tool, list[str]]]:
    """A group scores as well as its own description and examples do, or its best tool."""
    entries = []
    for name, group in groups_of(setup).items():
        own = Tool(name=name, description=group.description, examples=group.examples)
        entries += [(tool, group.tools) for tool in (own, *tools_of(group, setup))]
    return entries


def _queries(conversation: Conversation) -> dict[str, float]:
    """Texts with their weights. Results are left out, so the list, and the prompt cache, hold for a turn."""
    earlier = [f"{exchange.user} {exchange.reply or ''}" for exchange in conversation.history[-1:]]
    return dict.fromkeys(earlier, _EARLIER_WEIGHT) | {conversation.user: 1.0}


def _promoted(places: dict[str, int], names: list[str], setup: Setup) -> dict[str, int]:
    """Some tools are always offered, and each tool brings those that policy says must come before it."""
    places = {name: 0 if name in setup.always_offered else places[name] for name in names}
    pending = [name for name, rule in setup.policy.items() if rule.after and name in places]
    while pending:
        name = pending.pop()
        for earlier in setup.policy[name].after if name in setup.policy else []:
            if places.get(earlier, 0) > places[name]:
                places[earlier] = places[name]
                pending.append(earlier)
    return places
