"""Tools and requests as the words that rankers compare."""

import re
from functools import lru_cache

from py_rust_stemmers import SnowballStemmer

from evalkit.records import Json, Tool
from evalkit.routing.english import STOP_WORDS

_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
"""Chinese and Japanese are written without spaces, so each of their characters is a word."""
_stem = lru_cache(50_000)(SnowballStemmer("english").stem_word)


def words(text: str) -> list[str]:
    """`getOrder_status` gives get, order, status."""
    return _WORD.findall(_CASE_CHANGE.sub(" ", text).casefold())


def terms(text: str) -> list[str]:
    """The stems of the words that carry meaning."""
    return [_stem(word) for word in words(text) if word not in STOP_WORDS]


def summary(tool: Tool) -> str:
    """The tool's name in words, and its description."""
    return f"{' '.join(words(tool.name))}: {tool.description}".strip(": ")


def parameters(tool: Tool) -> Json:
    """Each parameter's schema, by name."""
    properties = tool.parameters.get("properties")
    return properties if isinstance(properties, dict) else {}
