"""Shortlists rank the tools, or the groups of tools, against the request, and keep the first few."""

import math
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from evalkit.records import Conversation, Narrowing, Setup, Tool, Usage
from evalkit.routing.cache import AsyncCache
from evalkit.routing.embeddings import Array, Embedder, make_embedder, unit
from evalkit.routing.english import STOP_WORDS
from evalkit.routing.groups import groups_of, tools_of
from evalkit.routing.text import parameters, summary, terms, words

if TYPE_CHECKING:
    from evalkit.models.provider import Provider


_RUNNERS_UP = 10
"""A narrowing records the scores of what it kept and of this many more."""
_WORD_WEIGHT, _WEAK_MATCH = 0.15, 3.0
"""In a hybrid, the best BM25 score adds up to 0.15 to a cosine, and half of that when it is only 3."""
_EARLIER_WEIGHT = 0.5
"""The exchange before counts too, since "yes, that one" says nothing by itself."""
_MIN_RESEMBLANCE = 0.2
"""A best cosine under this means that no tool resembles the request."""
_K1, _B = 1.2, 0.75
"""BM25's usual constants, for how soon a term saturates and how much length counts."""
_NAME, _KEYWORDS = 0.3, 0.6
"""Weights beside the summary's and each example's, which are 1. Chosen on MetaTool's tuning queries."""
_MOST_KEYWORDS = 40


@dataclass(frozen=True)
class Ranking:
    """A ranked catalogue, from which shortlists are cut."""

    by: str
    ranks: dict[str, int]
    """For each tool, in the order registered, the least k at which it is offered; 0 when it always is."""
    scores: dict[str, float]
    """Best first."""
    fits: bool
    """Whether any tool resembles the request at all."""
    usage: Usage

    def top(self, k: int, note: str = "") -> Narrowing:
        """Tools stay in the order registered, so a shortlist changes which are offered and nothing else."""
        return self._keeping({name for name, rank in self.ranks.items() if rank <= k}, note)

    def at_most(self, count: int, note: str) -> Narrowing:
        return self._keeping(set(sorted(self.ranks, key=self.ranks.__getitem__)[:count]), note)

    def _keeping(self, kept: set[str], note: str) -> Narrowing:
        shown = kept.union([name for name in self.scores if name not in kept][:_RUNNERS_UP])
        return Narrowing(
            by=f"{self.by} shortlist",
            cause="not_routed",
            kept=[name for name in self.ranks if name in kept],
            scores={name: round(score, 4) for name, score in self.scores.items() if name in shown},
            note="; ".join(filter(None, [f"{len(kept)} of {len(self.ranks)} tools", note])),
            usage=self.usage,
        )


class Bm25Index:
    """Okapi BM25 over word stems."""

    def __init__(self, documents: list[str]) -> None:
        counts = [Counter(terms(document)) for document in documents]
        usual = sum(count.total() for count in counts) / len(counts) or 1.0
        postings: dict[str, dict[int, float]] = defaultdict(dict)
        for number, count in enumerate(counts):
            damping = _K1 * (1 - _B + _B * count.total() / usual)
            for term, times in count.items():
                postings[term][number] = times * (_K1 + 1) / (times + damping)
        self._size = len(documents)
        self._postings = {
            term: (np.array(list(found)), np.array(list(found.values())) * self._rarity(len(found)))
            for term, found in postings.items()
        }

    def _rarity(self, documents: int) -> float:
        return math.log(1 + (self._size - documents + 0.5) / (documents + 0.5))

    def scores(self, query: str) -> Array:
        total = np.zeros(self._size)
        for term in dict.fromkeys(terms(query)):
            if term in self._postings:
                numbers, weights = self._postings[term]
                total[numbers] += weights
        return total


class DenseIndex:
    """One vector for each tool, from its summary, its name, its rarer words and its example requests."""

    def __init__(self, rows: Array) -> None:
        self._rows = unit(rows)
        # What all the tools share ("a tool that helps you ...") tells none of them apart.
        self._distinct = unit(self._rows - self._rows.sum(0) / (len(rows) + 5))

    @classmethod
    async def of(cls, tools: list[Tool], embedder: Embedder) -> Self:
        names = [" ".join(words(tool.name)) for tool in tools]
        wholes = [[summary(tool), *tool.examples] for tool in tools]
        keywords = [_keywords(tool) for tool in tools]
        texts = list(dict.fromkeys(text for entry in (names, *wholes, *keywords) for text in entry))
        vector = dict(zip(texts, await embedder.embed_stored(texts), strict=True))
        spread = Counter(word for entry in keywords for word in entry)
        usual = np.mean([vector[word] for word in spread], 0)
        weighted = {
            word: unit(vector[word] - usual) * math.log((len(tools) + 1) / count)
            for word, count in spread.items()
        }
        rows = [
            np.sum([vector[text] for text in whole], 0)
            + _NAME * vector[name]
            + _KEYWORDS * unit(np.sum([weighted[word] for word in entry], 0))
            for name, whole, entry in zip(names, wholes, keywords, strict=True)
        ]
        return cls(np.stack(rows))

    def scores(self, query: Array) -> Array:
        return self._distinct @ query

    def nearest(self, query: Array) -> float:
        """The cosine between the request and the tool most like it."""
        return float((self._rows @ unit(query)).max())


def _keywords(tool: Tool) -> list[str]:
    """A sentence's vector blurs its rare words, so these are also embedded one by one."""
    found = dict.fromkeys(
        word for word in words(summary(tool)) if word not in STOP_WORDS and not word.isdigit()
    )
    return list(found)[:_MOST_KEYWORDS] or [tool.name]


@dataclass(frozen=True)
class _Index:
    members: list[list[str]]
    """The tools that each entry brings: itself, or its group."""
    lexical: Bm25Index | None
    dense: DenseIndex | None


class Shortlister:
    """Ranks by `name`: bm25, embedding, hybrid or groups. Each catalogue is indexed once."""

    def __init__(self, name: str, embedding_model: str | None, provider: "Provider | None") -> None:
        self.name, self._embedder = name, make_embedder(embedding_model, provider)
        self._indexes: AsyncCache[_Index] = AsyncCache()

    async def rank(self, conversation: Conversation, names: list[str]) -> Ranking:
        """Only `names` are ranked, so what a filter removed cannot come back."""
        setup = conversation.setup
        index = await self._indexes.get(setup.hash, lambda: self._build(setup))
        started = time.time()
        scores, fits, usage = await self._score(index, _queries(conversation))
        ranks: dict[str, int] = {}
        best, allowed, rank = {}, set(names), 0
        for entry in np.argsort(-scores, kind="stable").tolist():
            members = [name for name in index.members[entry] if name in allowed and name not in ranks]
            if members:
                rank += 1
                for name in members:
                    ranks[name], best[name] = rank, float(scores[entry])
        usage = usage.model_copy(update={"started": started, "seconds": time.time() - started})
        return Ranking(self.name, _promoted(ranks, names, setup), best, fits, usage)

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
        return scores, index.dense.nearest(query) >= _MIN_RESEMBLANCE, usage

    async def _build(self, setup: Setup) -> _Index:
        if self.name == "groups":
            entries = _group_entries(setup)
        else:
            entries = [(tool, [tool.name]) for tool in setup.tools or []]
        tools = [tool for tool, _ in entries]
        documents = [" ".join([summary(tool), *tool.examples, *parameters(tool)]) for tool in tools]
        return _Index(
            members=[members for _, members in entries],
            lexical=None if self.name == "embedding" else Bm25Index(documents),
            dense=None if self.name == "bm25" else await DenseIndex.of(tools, self._embedder),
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


def _promoted(ranks: dict[str, int], names: list[str], setup: Setup) -> dict[str, int]:
    """Some tools are always offered, and each tool brings those that policy says must come before it."""
    ranks = {name: 0 if name in setup.always_offered else ranks[name] for name in names}
    pending = [name for name, rule in setup.policy.items() if rule.after and name in ranks]
    while pending:
        name = pending.pop()
        if name not in setup.policy:
            continue
        for earlier in setup.policy[name].after:
            if ranks.get(earlier, 0) > ranks[name]:
                ranks[earlier] = ranks[name]
                pending.append(earlier)
    return ranks
