"""One vector for each tool, from its summary, its name, its rarer words and its example requests."""

import math
from collections import Counter
from typing import Self

import numpy as np

from evalkit.records import Tool
from evalkit.routing.english import STOP_WORDS
from evalkit.routing.text import summary, words
from evalkit.routing.vectors import Array, Embedder, unit

_NAME, _KEYWORDS = 0.3, 0.6
"""Weights beside the summary's and each example's, which are 1. Chosen on MetaTool's tuning queries."""
_MOST_KEYWORDS = 40


class Dense:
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
