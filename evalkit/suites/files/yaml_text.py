"""YAML, built from the parser's events so that limits apply before anything is expanded."""

from collections.abc import Iterator
from typing import Any

import yaml

from evalkit.suites.files.nodes import (
    MAX_DEPTH,
    TOO_DEEP,
    Mapping,
    Plain,
    Sequence,
    UnreadableError,
    syntax_error,
)

MAX_ALIASED = 500_000
"""How many values aliases may add to a file. Long text counts once for every 50 characters."""

_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")}


def parse_yaml(text: str, first_line: int = 1) -> Any:
    """The document; or a list of them, when `---` parts several."""
    events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    builder, documents = _Builder(events, first_line), Sequence()
    try:
        for event in events:
            if isinstance(event, yaml.NodeEvent) and (value := builder.build(event, 0)) != "":
                documents.add(value, builder.line(event))
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        start = first_line + error.context_mark.line if error.context_mark else line
        context = f" ({error.context} from line {start})" if start != line else ""
        raise syntax_error("YAML", text, line - first_line, first_line, f"{error.problem}{context}") from None
    except yaml.reader.ReaderError as error:
        line = first_line + text.count("\n", 0, max(text.find(chr(error.character)), 0))
        raise UnreadableError(line, f"not valid YAML: {error.reason}") from None
    return documents[0] if len(documents) == 1 else documents


class _Builder:
    def __init__(self, events: Iterator[Any], first_line: int) -> None:
        self._events, self._first_line = events, first_line
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._size = self._aliased = self._deepest = 0

    def line(self, event: Any) -> int:
        return int(event.start_mark.line) + self._first_line

    def build(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if depth > MAX_DEPTH:
            raise UnreadableError(self.line(event), TOO_DEEP)
        if event.tag and event.tag not in _CORE_TAGS:
            raise UnreadableError(self.line(event), f"the tag {event.tag} is not supported; quote the text")
        size, deepest, self._deepest = self._size, self._deepest, depth
        value = self._value(event, depth)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return value

    def _value(self, event: Any, depth: int) -> Any:
        self._size += 1
        if isinstance(event, yaml.ScalarEvent):
            self._size += len(event.value) // 50
            is_text = event.tag.endswith(":str") if event.tag else event.style
            return event.value if is_text else Plain(event.value)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(depth)
        items = Sequence()
        while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
            items.add(self.build(item, depth + 1), self.line(item))
        return items

    def _mapping(self, depth: int) -> Mapping:
        mapping, merged = Mapping(), []
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key, value = self.build(event, depth + 1), self.build(next(self._events), depth + 1)
            if not isinstance(key, str):
                raise UnreadableError(
                    self.line(event), "a key must be text; quote a value that starts with {"
                )
            if key == "<<" and isinstance(key, Plain):
                merged += [(part, event) for part in (value if isinstance(value, list) else [value])]
            else:
                mapping.add(str(key), value, self.line(event))
        for part, event in merged:
            if not isinstance(part, Mapping):
                raise UnreadableError(self.line(event), "<< merges mappings only")
            for key in part:
                if key not in mapping:
                    mapping.add(key, part[key], part.lines[key])
        return mapping

    def _alias(self, event: Any, depth: int) -> Any:
        if event.anchor not in self._anchors:
            raise UnreadableError(self.line(event), f"*{event.anchor} names no finished anchor")
        value, size, height = self._anchors[event.anchor]
        self._size += size
        self._aliased += size
        self._deepest = max(self._deepest, depth + height)
        if self._aliased > MAX_ALIASED:
            raise UnreadableError(self.line(event), f"aliases expand to more than {MAX_ALIASED:,} values")
        if self._deepest > MAX_DEPTH:
            raise UnreadableError(self.line(event), TOO_DEEP)
        return value
