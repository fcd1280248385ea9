"""Wire formats, logs and traces, each read into the one Turn record."""

from evalkit.formats import chat, responses
from evalkit.formats.content import read_result
from evalkit.formats.log import read_log, read_rows
from evalkit.formats.tools import read_tool
from evalkit.formats.turns import LOG

__all__ = ["LOG", "chat", "read_log", "read_result", "read_rows", "read_tool", "responses"]
