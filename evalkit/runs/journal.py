"""An append-only JSON Lines file that survives being killed in the middle of a line."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from evalkit.records import BadInputError, Json

T = TypeVar("T")
_KEY_PREFIX = len('{"key":')


class Journal:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._whole = False

    @property
    def empty(self) -> bool:
        return next(self._lines(), None) is None

    def append(self, row: Json) -> None:
        if not self._whole:
            self._drop_torn_line()
        self._whole = False
        with self.path.open("ab") as file:
            file.write(json.dumps(row, separators=(",", ":")).encode() + b"\n")
        self._whole = True

    def read(self, parse: Callable[[Json], T], *, latest_by_key: bool = False) -> Iterator[T]:
        """The rows, parsed. With `latest_by_key`, rows start with a `key` and the last of each counts."""
        number = 0
        try:
            latest = {}
            for number, line in self._lines() if latest_by_key else ():
                key, _ = json.JSONDecoder().raw_decode(line.decode(), _KEY_PREFIX)
                latest[tuple(key)] = number
            wanted = set(latest.values())
            for number, line in self._lines():
                if number in wanted or not latest_by_key:
                    yield parse(json.loads(line))
        except (ValueError, KeyError, TypeError) as error:
            cause = str(error).splitlines()[0]
            raise BadInputError(f"{self.path}:{number}: this line is damaged ({cause})") from None

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        """The complete lines: a last line with no line end was torn by a crash or a full disk."""
        if self.path.exists():
            with self.path.open("rb") as file:
                yield from ((number, line) for number, line in enumerate(file, 1) if line.endswith(b"\n"))

    def _drop_torn_line(self) -> None:
        size = sum(len(line) for _, line in self._lines())
        with self.path.open("ab") as file:
            file.truncate(size)
