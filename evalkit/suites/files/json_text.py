"""JSON and JSON Lines, through the standard decoder with hooks that note each value's line."""

import json
import json.decoder
import json.scanner
import re
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

from evalkit.suites.files.nodes import (
    MAX_DEPTH,
    TOO_DEEP,
    Mapping,
    Plain,
    Sequence,
    UnreadableError,
    syntax_error,
)

_SPACE = re.compile(r"\s*")
_SURROGATE = re.compile(r"[\ud800-\udfff]")
_Scan = Callable[[str, int], tuple[Any, int]]
_decoder: Any = json.decoder  # the parts used here are public but have no type stubs
_scanner: Any = json.scanner


def parse_json(text: str, first_line: int = 1) -> Any:
    """The value; or a list of them, when several follow one another as in JSON Lines."""
    decoder, values, end = _Decoder(text, first_line), Sequence(), 0
    try:
        while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            value, end = decoder.raw_decode(text, start)
            values.add(value, decoder.line(start))
    except json.JSONDecodeError as error:
        cause = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        raise syntax_error("JSON", text, error.lineno - 1, first_line, cause) from None
    return values[0] if len(values) == 1 else values


class _Decoder(json.JSONDecoder):
    def __init__(self, text: str, first_line: int) -> None:
        super().__init__(parse_int=Plain, parse_float=Plain, parse_constant=Plain)
        self._breaks = [match.start() for match in re.finditer("\n", text)]
        self._first_line, self._depth = first_line, 0
        self.parse_object, self.parse_array = self._object, self._array
        self.scan_once = _scanner.py_make_scanner(self)

    def line(self, offset: int) -> int:
        return self._first_line + bisect_left(self._breaks, offset)

    def _noting(self, scan: _Scan, lines: list[int]) -> _Scan:
        def noted(text: str, offset: int) -> tuple[Any, int]:
            lines.append(self.line(offset))
            self._depth += 1
            if self._depth > MAX_DEPTH:
                raise UnreadableError(lines[-1], TOO_DEEP)
            found = scan(text, offset)
            self._depth -= 1
            if isinstance(found[0], str):
                _check_text(found[0], lines[-1])
            return found

        return noted

    def _object(self, start: tuple[str, int], strict: bool, scan: _Scan, *_: Any) -> tuple[Mapping, int]:
        mapping, lines = Mapping(), list[int]()
        pairs, end = _decoder.JSONObject(start, strict, self._noting(scan, lines), None, list, {})
        for (key, value), line in zip(pairs, lines, strict=True):
            _check_text(key, line)
            mapping.add(key, value, line)
        return mapping, end

    def _array(self, start: tuple[str, int], scan: _Scan, *_: Any) -> tuple[Sequence, int]:
        items, lines = Sequence(), list[int]()
        values, end = _decoder.JSONArray(start, self._noting(scan, lines))
        for value, line in zip(values, lines, strict=True):
            items.add(value, line)
        return items, end


def _check_text(text: str, line: int) -> None:
    if half := _SURROGATE.search(text):
        raise UnreadableError(
            line, f"{half[0]!a} is half of a character, such as an emoji that was cut in two"
        )
