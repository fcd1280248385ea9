"""Standard output as data for another program: JSON, YAML or Markdown."""

import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout


class Stdout:
    """A reader that leaves, as `head` does, changes neither what a command does nor its exit status."""

    def __init__(self) -> None:
        self._stream = sys.stdout
        self.reader_left = False

    def write(self, text: str, flush: bool = True) -> None:
        """Data is UTF-8 whatever the locale, unless a person is reading it at a terminal."""
        try:
            stream = self._stream
            if isinstance(stream, io.TextIOWrapper) and stream.encoding != "utf-8" and not stream.isatty():
                stream.reconfigure(encoding="utf-8", errors="backslashreplace")
            self._stream.write(text)
            if flush:
                self._stream.flush()
        except BrokenPipeError:
            self.reader_left = True
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())

    def json(self, value: object) -> None:
        """Only while `reserved`, which flushes at its end."""
        self.write(json.dumps(value) + "\n", flush=False)

    @contextmanager
    def reserved(self) -> Iterator[None]:
        """Sends all else to standard error: our own reports, and what users' code or its children print."""
        usual = self._stream
        with ExitStack() as stack:
            if sys.stdout is sys.__stdout__:  # a child process writes to descriptor 1, not to sys.stdout
                usual.flush()
                copy = os.fdopen(os.dup(1), "w", encoding=usual.encoding, errors=usual.errors)
                self._stream = stack.enter_context(copy)
                stack.callback(setattr, self, "_stream", usual)
                stack.callback(os.dup2, self._stream.fileno(), 1)
                os.dup2(2, 1)
            stack.callback(self.write, "")
            stack.enter_context(redirect_stdout(sys.stderr))
            yield
