"""Tools and requests as the words that rankers compare."""

import re

from evalkit.records import Tool

_CASE_CHANGE = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W_\u3040-\u30ff\u3400-\u9fff]+")
"""Chinese and Japanese are written without spaces, so each of their characters is a word."""


def words(text: str) -> list[str]:
    """`getOrder_status` gives get, order, status."""
    return _WORD.findall(_CASE_CHANGE.sub(" ", text).casefold())


def summary(tool: Tool) -> str:
    """The tool's name in words, and its description."""
    return f"{' '.join(words(tool.name))}: {tool.description}".strip(": ")
