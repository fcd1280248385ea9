"""Collects every mistake in a suite's files, so that one pass reports them all."""

import os

from evalkit.records import BadInputError
from evalkit.suites.files.nodes import Node

MAX_SHOWN = 200
MAX_MESSAGE = 400


class Report:
    def __init__(self) -> None:
        self._found: dict[tuple[str, int, str], bool] = {}

    def add(self, place: Node, message: str, *, error: bool) -> None:
        shown = message if len(message) <= MAX_MESSAGE else message[:MAX_MESSAGE] + "..."
        self._found[os.path.normpath(place.file), place.line, shown] = error

    def error(self, place: Node, message: str) -> None:
        self.add(place, message, error=True)

    def warn(self, place: Node, message: str) -> None:
        self.add(place, message, error=False)

    @property
    def errors(self) -> int:
        return sum(self._found.values())

    def finish(self) -> list[str]:
        """The warnings; or, if there is any error, one exception that lists everything."""
        errors = self.errors
        lines = [
            f"{file}{f':{line}' if line else ''}: {'warning: ' if errors and not error else ''}{message}"
            for (file, line, message), error in sorted(self._found.items(), key=lambda it: (not it[1], it[0]))
        ]
        if not errors:
            return lines
        if len(lines) > MAX_SHOWN:
            lines[MAX_SHOWN:] = [f"... and {len(lines) - MAX_SHOWN} more"]
        heading = [f"{errors} mistake{'s' * (errors > 1)}:"] if len(lines) > 1 else []
        raise BadInputError("\n".join([*heading, *lines]))
