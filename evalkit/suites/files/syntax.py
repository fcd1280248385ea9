"""JSON and YAML text: parsed with the line of each value and within limits, and YAML written."""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from evalkit.stages.labels import UnquotedScalar
from evalkit.suites.files.nodes import Mapping, Sequence, UnreadableError

MAX_DEPTH = 64
MAX_ALIASED = 500_000
"""How many values aliases may add to a file. Long text counts once for every 50 characters."""
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"

_CORE_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "null", "map", "seq")}
_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
# In valid JSON, one match for each key, each value and each line break.
_JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[{\n]|[^\s,:\]}]+')
# Objects come as tuples of pairs, so that a repeated key is not lost.
_JSON_DECODER = json.JSONDecoder(
    object_pairs_hook=tuple,
    parse_int=UnquotedScalar,
    parse_float=UnquotedScalar,
    parse_constant=UnquotedScalar,
)
_USUAL_SLIPS = (
    ("", r"(?m)^```", "remove the Markdown fence"),
    ("", "\xa0", "replace the no-break space with a plain one"),
    ("YAML", r"(?m)^ *\t", "indent with spaces, not tabs"),
    ("YAML", r"\w: [^\"'{\[\n]*: ", "quote text that holds a colon"),
    ("JSON", r",\s*[]}]", "remove the comma before the closing bracket"),
    ("JSON", r"(?m)^\s*(//|/\*|#)", "JSON has no comments"),
)


def parse_json(text: str, first_line: int = 1) -> Any:
    """The value; or a list of them, when several follow one another as in JSON Lines."""
    values, line, position = Sequence(), first_line, 0
    while (space := _SPACE.match(text, position)) and space.end() < len(text):
        line += space[0].count("\n")
        try:
            value, position = _JSON_DECODER.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
            raise _syntax_error("JSON", text, error.lineno - 1, first_line, cause) from None
        except RecursionError:
            raise UnreadableError(line, TOO_DEEP) from None
        source = text[space.end() : position]
        lines = _token_lines(source, line)
        values.add(_with_lines(value, next(lines), lines, 0), line)
        line += source.count("\n")
    return values[0] if len(values) == 1 else values


def _token_lines(source: str, line: int) -> Iterator[int]:
    """The line of each key and value, in the order written."""
    for token in _JSON_TOKEN.finditer(source):
        if token[0] == "\n":
            line += 1
        else:
            yield line


def _with_lines(value: Any, line: int, lines: Iterator[int], depth: int) -> Any:
    """Decoded JSON that starts on `line`. Each key and value inside it takes the next of `lines`."""
    if depth > MAX_DEPTH:
        raise UnreadableError(line, TOO_DEEP)
    if isinstance(value, tuple):
        mapping = Mapping()
        for key, item in value:
            key_line = next(lines)
            _check_text(key, key_line)
            mapping.add(key, _with_lines(item, next(lines), lines, depth + 1), key_line)
        return mapping
    if isinstance(value, list):
        items = Sequence()
        for item in value:
            item_line = next(lines)
            items.add(_with_lines(item, item_line, lines, depth + 1), item_line)
        return items
    if isinstance(value, str):
        _check_text(value, line)
    return value


def _check_text(text: str, line: int) -> None:
    if half := _SURROGATE.search(text):
        cause = f"{half[0]!a} is half of a character, such as an emoji that was cut in two"
        raise UnreadableError(line, cause)


def parse_yaml(text: str, first_line: int = 1) -> Any:
    """The document; or a list of them, when `---` parts several."""
    events = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    builder, documents = _YamlBuilder(events, first_line), Sequence()
    try:
        for event in events:
            if isinstance(event, yaml.NodeEvent) and (value := builder.build(event, 0)) != "":
                documents.add(value, builder.line(event))
    except yaml.MarkedYAMLError as error:
        line = first_line + (error.problem_mark.line if error.problem_mark else 0)
        start = first_line + error.context_mark.line if error.context_mark else line
        context = f" ({error.context} from line {start})" if start != line else ""
        raise _syntax_error(
            "YAML", text, line - first_line, first_line, f"{error.problem}{context}"
        ) from None
    except yaml.reader.ReaderError as error:
        line = first_line + text.count("\n", 0, max(text.find(chr(error.character)), 0))
        raise UnreadableError(line, f"not valid YAML: {error.reason}") from None
    return documents[0] if len(documents) == 1 else documents


class _YamlBuilder:
    """Builds data from the parser's events, so that limits apply before any alias is expanded."""

    def __init__(self, events: Iterator[Any], first_line: int) -> None:
        self._events, self._first_line = events, first_line
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # each one's value, size and height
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
            return event.value if is_text else UnquotedScalar(event.value)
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
            if key == "<<" and isinstance(key, UnquotedScalar):
                parts = value if isinstance(value, list) else [value]
                merged += [(part, event) for part in parts]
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


def _syntax_error(language: str, text: str, index: int, first_line: int, cause: str) -> UnreadableError:
    """Names the usual slips, which parsers describe only as an unexpected character."""
    lines = text.split("\n", index + 1)
    nearby = "\n".join(line[:2000] for line in lines[max(index - 1, 0) : index + 1])
    message = f"not valid {language}: {cause}"
    for slip_language, pattern, advice in _USUAL_SLIPS:
        if slip_language in (language, "") and re.search(pattern, nearby):
            return UnreadableError(first_line + index, f"{message}; {advice}")
    return UnreadableError(first_line + index, message)


def to_yaml(data: Any) -> str:
    """YAML that any reader takes for the same data."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=110)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        text = text.encode(errors="replace").decode()
        style = None
        if any(character in text for character in "\x85\u2028\u2029"):
            style = '"'  # YAML takes these for line breaks unless they are escaped
        elif "\n" in text:
            style = "|"
        elif not (text[:1].isalpha() or text[:1] == "$"):
            style = '"'  # a reader could take it for a number, such as 1e5
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
