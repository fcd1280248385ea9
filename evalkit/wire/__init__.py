"""The dialects in which models are spoken to. Each is read into the records and, where needed, written."""

from evalkit.wire import chat, responses
from evalkit.wire.results import read_result
from evalkit.wire.tools import read_tool

__all__ = ["chat", "read_result", "read_tool", "responses"]
