"""Wire formats, logs and traces, each read into the one Turn record."""

from evalkit.formats import chat, responses
from evalkit.formats.content import read_result
from evalkit.formats.log import read_log
from evalkit.formats.tools import read_tool

__all__ = ["chat", "read_log", "read_result", "read_tool", "responses"]
