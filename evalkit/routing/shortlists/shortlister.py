"""Ranks the tools, or the groups of tools, against what the user has asked."""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from evalkit.records import Conversation, Setup, Usage
from evalkit.routing.groups import groups_of, requests_for
from evalkit.routing.memo import Memo
from evalkit.routing.shortlists.bm25 import Bm25
from evalkit.routing.shortlists.dense import Dense
from evalkit.routing.shortlists.ranking import Ranking
from evalkit.routing.text import parameters, summary
from evalkit.routing.vectors import make_embedder

if TYPE_CHECKING:
    from evalkit.models.provider import Provider

_WORD_WEIGHT = 0.01
_EARLIER_WEIGHT = 0.5
"""The exchange before counts too, since "yes, that one" says nothing by itself."""
_FAINTEST = 0.2
"""A best cosine under this means that no tool resembles the request."""


@dataclass(frozen=True)
class _Index:
    members: list[list[str]]
    """The tools of each entry: one, or a group's."""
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
        started, queries = time.time(), _queries(conversation)
        scores, usage, fits = np.zeros(len(index.members)), Usage(), False
        if index.dense:
            vectors, usage = await self._embedder.embed(list(queries))
            scores += index.dense.scores(np.array(list(queries.values()), np.float32) @ vectors)
            fits = scores.max() >= _FAINTEST
        if index.lexical:
            shared = sum(weight * index.lexical.scores(query) for query, weight in queries.items())
            scores += shared * (_WORD_WEIGHT if index.dense else 1)
            fits = fits or (not index.dense and scores.max() > 0)
        places, best, allowed, place = {}, {}, set(names), 0
        for entry in np.argsort(-scores, kind="stable").tolist():
            if members := [name for name in index.members[entry] if name in allowed and name not in places]:
                place += 1
                for name in members:
                    places[name], best[name] = place, float(scores[entry])
        usage = usage.model_copy(update={"started": started, "seconds": time.time() - started})
        return Ranking(self.name, _promoted(places, names, setup), best, bool(fits), usage)

    async def _build(self, setup: Setup) -> _Index:
        if self.name == "groups":
            groups = groups_of(setup)
            members = [group.tools for group in groups.values()]
            texts = [
                [f"{name}: {group.description}", *requests_for(group, setup)]
                for name, group in groups.items()
            ]
            documents = [" ".join(entry) for entry in texts]
        else:
            tools = list(setup.tools_by_name.values())
            members = [[tool.name] for tool in tools]
            texts = [[summary(tool), *tool.examples] for tool in tools]
            documents = [
                " ".join([*entry, *parameters(tool)]) for entry, tool in zip(texts, tools, strict=True)
            ]
        dense = None
        if self.name != "bm25":
            rows = await self._embedder.embed_stored([text for entry in texts for text in entry])
            dense = Dense(rows, [len(entry) for entry in texts])
        return _Index(members, None if self.name == "embedding" else Bm25(documents), dense)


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
