"""Similarity of a request to entries that are each described by several texts."""

import numpy as np

from evalkit.routing.vectors import Array, unit


class Dense:
    """`rows` holds the texts' vectors, entry after entry; `sizes` says how many each entry has."""

    def __init__(self, rows: Array, sizes: list[int]) -> None:
        self._rows, self._starts = rows, np.cumsum([0, *sizes[:-1]])
        self._centres = unit(np.add.reduceat(rows, self._starts))

    def scores(self, query: Array) -> Array:
        nearest = np.maximum.reduceat(self._rows @ query, self._starts)
        scores: Array = 0.7 * (self._centres @ query) + 0.3 * nearest
        return scores
