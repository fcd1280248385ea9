"""Identifiers, amounts and dates: finding them in text, and deciding whether a conversation supports them."""

from evalkit.stages.heuristics.values.identifiers import links
from evalkit.stages.heuristics.values.invented import invented_identifier
from evalkit.stages.heuristics.values.unsupported import unsupported_value

__all__ = ["invented_identifier", "links", "unsupported_value"]
