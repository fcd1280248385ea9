"""How a command behaves as a process: its signals, its log, and the message that it ends with."""

import logging
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from evalkit._util.secrets import RedactingFormatter, redact
from evalkit.records import IncompleteError

EXIT_SECONDS = 2
"""How long an interrupted process waits for threads that the user's code left running."""


class Interrupted(IncompleteError):
    """A signal stopped the command."""


@contextmanager
def signals_as_ctrl_c() -> Iterator[None]:
    """Make SIGTERM and SIGHUP raise KeyboardInterrupt, so that every `finally` block runs."""
    replaced = []
    if threading.current_thread() is threading.main_thread():
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)  # Windows has no SIGHUP
            if number and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, signal.default_int_handler)
                replaced.append(number)
    try:
        yield
    finally:
        for number in replaced:
            signal.signal(number, signal.SIG_DFL)


@contextmanager
def own_logging(verbose: bool) -> Iterator[None]:
    """Send evalkit's log to standard error: all of it if `verbose`, and otherwise its warnings.

    It does not go on to the root logger, which the user's code may have set up with no redaction.
    """
    logger = logging.getLogger("evalkit")
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(RedactingFormatter("%(asctime)s %(name)s: %(message)s", "%H:%M:%S"))
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG if verbose else logging.WARNING)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def print_error(message: str) -> None:
    from evalkit.reports.blocks import printable

    lines = [printable(line) for line in redact(message).split("\n")]
    _print("evalkit: " + "\n".join(lines) + "\n")


def print_traceback(error: BaseException) -> None:
    """With every cause, also those that `raise ... from None` hid behind a one-line message."""
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        link.__suppress_context__ = False
        link = link.__cause__ or link.__context__
    _print(redact("".join(traceback.format_exception(error))))


def exit_soon(status: int) -> None:
    """Python would wait for ever for a thread that a tool left hanging."""
    timer = threading.Timer(EXIT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()


def _print(text: str) -> None:
    try:
        sys.stderr.write(text)
        sys.stderr.flush()
    except OSError:  # the terminal or the reader has gone; Python's last flush would change the exit status
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
