"""Which tools take an identifier, and whether the conversation has one to give them."""

import json
import re
from dataclasses import dataclass

from evalkit.records import Tool
from evalkit.routing.text import words

_CODE = re.compile(r"(?<![\w$€£.-])(?:[A-Za-z]+[-_#]?\d[\w-]*|#\d+|\d{4,}(?![\d-]))")
_NAMES = {"id", "ids", "uuid", "sku", "ref", "reference", "isbn"}
_STAND_IN = "123"


def codes(text: str) -> list[str]:
    """Words such as `ORD-1042`, `#77` or `90210`, in lower case."""
    return list(dict.fromkeys(code.casefold() for code in _CODE.findall(text)))


def masked(text: str) -> str:
    """The text with the same digits in every code, since which order is meant says nothing about the tool."""
    return _CODE.sub(lambda code: re.sub(r"\d+", _STAND_IN, code[0]), text)


def _kind(code: str) -> str:
    """The letters that a code starts with."""
    return re.split(r"[^a-z]", code)[0]


@dataclass(frozen=True)
class Need:
    """A required parameter that holds an identifier."""

    parameter: str
    subject: frozenset[str]
    """What it identifies: `order` for `order_id`."""
    kinds: frozenset[str]
    """How the identifiers in its schema and the tool's examples start; empty when they show none."""

    def given_in(self, text: str) -> list[str]:
        return [code for code in codes(text) if not self.kinds or _kind(code) in {*self.kinds, ""}]

    def met_by(self, text: str) -> bool:
        """A result may hold an identifier of any shape under the parameter's own name."""
        return bool(self.given_in(text)) or f'"{self.parameter}"' in text


def need_of(tool: Tool) -> Need | None:
    properties, required = tool.parameters.get("properties"), tool.parameters.get("required")
    if not isinstance(properties, dict) or not isinstance(required, list):
        return None
    for name in (name for name in properties if name in required):
        parts = words(name)
        if parts and parts[-1] in _NAMES:
            shown = codes(json.dumps(properties[name])) or codes(" ".join([tool.description, *tool.examples]))
            return Need(name, frozenset(parts[:-1]), frozenset(map(_kind, shown)))
    return None
