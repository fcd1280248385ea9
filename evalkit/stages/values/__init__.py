"""Identifiers, amounts and dates: finding them in text, and deciding whether a conversation supports them."""

from evalkit.stages.values.identifiers import links
from evalkit.stages.values.invented import invented_identifier
from evalkit.stages.values.unsupported import unsupported_value

__all__ = ["invented_identifier", "links", "unsupported_value"]
