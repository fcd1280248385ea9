"""What every importer fills in, and how it reads fields that come in two spellings."""

from collections import Counter
from dataclasses import dataclass, field

from pydantic.alias_generators import to_camel

from evalkit.records import Json, Tool
from evalkit.stages.labels import coerce
from evalkit.suites.files import Node, Problems


@dataclass
class Conversion:
    """The cases made from one file."""

    tools: list[Tool] | None
    """The suite's tools; None when they are not known."""
    problems: Problems
    cases: list[Node] = field(default_factory=list)
    dropped: Counter[str] = field(default_factory=Counter)
    """How often each label that evalkit cannot check was given."""
    _uses: Counter[str] = field(default_factory=Counter)

    def add(self, name: str, place: Node, case: Json) -> None:
        """Add a case. Other tools let two tests share a name, so the later ones get a number."""
        self._uses[name] += 1
        if self._uses[name] > 1:
            name = f"{name} ({self._uses[name]})"
        self.cases.append(Node({"id": name, **case}, place.file, place.line))

    def drop(self, node: Node, *keys: str) -> None:
        """Note those of these labels that the node has."""
        self.dropped.update(key for key in keys if get(node, key).value)


def get(node: Node, *keys: str) -> Node:
    """The value under these keys, each in snake case or camel case. YAML's null is None."""
    for key in keys:
        node = node.at(key if key in node.keys else to_camel(key))
    if isinstance(node.value, str) and coerce(node.value) is None:
        return Node(None, node.file, node.line)
    return node


def text(node: Node, *keys: str) -> str:
    """The text under these keys; empty when there is none."""
    value = get(node, *keys).value
    return str(value) if isinstance(value, str) else ""
