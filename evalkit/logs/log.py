"""Logs and span files as a stream of turns."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from evalkit.logs import spans
from evalkit.logs.conversations import is_message, read_conversation, row_id, rows
from evalkit.logs.entry import Entry
from evalkit.logs.files import Broken, read_values
from evalkit.logs.threads import Threads, is_body
from evalkit.logs.turns import Labelled, ReadLabels, TurnMaker, explain
from evalkit.records import BadInputError, Case, Json, Setup
from evalkit.wire.tools import ToolLists

Report = Callable[[str], None]
_WRONG_SHAPE = (AttributeError, TypeError, ValueError, LookupError, RecursionError, OverflowError)


def read_log(
    paths: Path | str | Iterable[Path | str],
    setup: Setup | None = None,
    cases: Mapping[str, Case] | None = None,
    on_broken: Report | None = None,
    read_labels: ReadLabels | None = None,
) -> Iterator[Labelled]:
    """Each turn to score, with its case. Several files are one log, so a conversation may span them.

    `setup` supplies what the log leaves out: tools, policy and language. A line that cannot be read is
    described to `on_broken` and passed over; with no `on_broken` it raises BadInputError.
    `read_labels` may adjust or refuse each case that a line holds.
    """
    reader = _Reader(TurnMaker(setup or Setup(), cases or {}, read_labels), on_broken)
    for path in [paths] if isinstance(paths, Path | str) else paths:
        yield from reader.file(Path(path))
    yield from reader.finish()


def read_rows(
    values: Iterable[Json],
    name: str,
    setup: Setup | None = None,
    cases: Mapping[str, Case] | None = None,
    on_broken: Report | None = None,
    read_labels: ReadLabels | None = None,
) -> Iterator[Labelled]:
    """Like `read_log`, for conversations, bodies or spans that are already in memory."""
    reader = _Reader(TurnMaker(setup or Setup(), cases or {}, read_labels), on_broken)
    yield from reader.values(enumerate(values, 1), name, name)
    yield from reader.finish()


class _Reader:
    def __init__(self, maker: TurnMaker, report: Report | None) -> None:
        self._maker, self._report = maker, report
        self._tools = ToolLists()
        self._threads = Threads(self._tools)
        self._traces = spans.Traces()
        self._unfinished = spans.Unfinished()

    def file(self, path: Path) -> Iterator[Labelled]:
        return self.values(read_values(path), str(path), path.name.partition(".")[0])

    def values(self, values: Iterable[tuple[int, Any]], file: str, stem: str) -> Iterator[Labelled]:
        messages: list[Json] = []  # a file of bare messages is one conversation
        for number, value in values:
            if is_message(value):
                messages.append(value)
            else:
                source = {"file": file, "line": str(number)}
                yield from self._guarded(self._value(value, f"{stem}:{number}", source), f"{file}:{number}")
        if messages:
            yield from self._guarded(self._value(messages, stem, {"file": file, "line": "1"}), f"{file}:1")

    def finish(self) -> Iterator[Labelled]:
        yield from self._joined(self._threads.finish())
        yield from self._traced(self._traces.finish())
        yield from self._joined(self._unfinished.finish())

    def _value(self, value: Any, name: str, source: dict[str, str]) -> Iterator[Labelled]:
        if isinstance(value, Broken):
            raise BadInputError(value.cause)
        for item, row in enumerate(rows(value), 1):
            if row is value:
                yield from self._row(row, name, source)
            else:
                place = f"{source['file']}:{source['line']}: item {item}"
                yield from self._guarded(self._row(row, f"{name}.{item}", source), place)

    def _row(self, row: Any, name: str, source: dict[str, str]) -> Iterator[Labelled]:
        if not isinstance(row, dict):
            raise BadInputError("expected a JSON object")
        name = row_id(row) or name
        if is_body(row):
            labelled = row.get("case") is not None or name in self._maker.cases
            yield from self._joined(self._threads.add(row, name, source, labelled=labelled))
        elif "messages" in row or (isinstance(row.get("input"), list) and not spans.holds_spans(row)):
            yield from self._maker.turns(read_conversation(row, name, source, self._tools))
        elif spans.holds_spans(row):
            yield from self._traced(self._traces.add(spans.read_spans(row)))
        else:
            raise BadInputError("expected a conversation (`messages`), a `request` and `response`, or spans")

    def _joined(self, entries: Iterable[Entry]) -> Iterator[Labelled]:
        for entry in entries:
            source = entry.seen[max(entry.seen)].fields["source"]
            place = f"{source['file']}:{source['line']}" if "file" in source else f"trace {entry.id}"
            yield from self._guarded(self._maker.turns(entry), place)

    def _traced(self, traces: Iterable[list[spans.Span]]) -> Iterator[Labelled]:
        for trace in traces:
            yield from self._guarded(self._trace(trace), f"trace {trace[0].trace_id}")

    def _trace(self, trace: list[spans.Span]) -> Iterator[Labelled]:
        if entry := spans.read_trace(trace, self._tools):
            yield from self._joined(self._unfinished.add(entry))

    def _guarded(self, turns: Iterator[Labelled], place: str) -> Iterator[Labelled]:
        """Other people's data can hold a wrong type anywhere, and one such row must not end the log."""
        try:
            yield from turns
            return
        except _PlacedError:
            raise
        except BadInputError as error:
            cause = str(error)
        except ValidationError as error:
            cause = explain(error, "")
        except _WRONG_SHAPE as error:
            cause = f"a value here has an unexpected shape ({error})"
        if self._report is None:
            raise _PlacedError(f"{place}: {cause}")
        self._report(f"{place}: {cause}")


class _PlacedError(BadInputError):
    """Its message already names the place."""
