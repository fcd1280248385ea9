"""Okapi BM25 over word stems."""

import math
from collections import Counter, defaultdict

import numpy as np

from evalkit.routing.text import terms
from evalkit.routing.vectors import Array

_K1, _B = 1.2, 0.75


class Bm25:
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
