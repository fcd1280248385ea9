"""Logs and span files as a stream of turns."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from evalkit._util.text import describe_invalid
from evalkit.logs.bodies import Body, BodyJoiner
from evalkit.logs.conversations import (
    LoggedConversation,
    Recording,
    SessionEntry,
    Sessions,
    own_labels,
    read_recording,
)
from evalkit.logs.files import Broken, read_values
from evalkit.logs.formats import read_record, record_id, record_mentions, record_time, records_in
from evalkit.logs.mentions import CallsRead
from evalkit.logs.spans.conventions import INPUT
from evalkit.logs.spans.span import Span, Traces
from evalkit.logs.spans.trace import TraceJoiner, read_trace
from evalkit.logs.turns import Labelled, ReadLabels, TurnMaker
from evalkit.records import UNOBSERVED_CALLS, BadInputError, Case, Json, Setup, Source
from evalkit.wire.tools import ToolLists

Report = Callable[[str], None]
MAX_UNREAD = 20
"""Kinds of unread part that are reported for one log."""
_SORTED_AT_ONCE = 1000
"""Dated bodies that are put in order together. A log that runs newest first is held whole."""
_MISSING_CALLS = "calls may be missing, as when a result has no call, so no label about calls can pass"
_WRONG_SHAPE = (AttributeError, TypeError, ValueError, LookupError, RecursionError, OverflowError)


def read_log(
    paths: Path | str | Iterable[Path | str],
    setup: Setup | None = None,
    cases: Mapping[str, Case] | None = None,
    on_broken: Report | None = None,
    read_labels: ReadLabels | None = None,
    on_unread: Report | None = None,
) -> Iterator[Labelled]:
    """Each turn to score, with its case or None.

    Args:
        paths: The files. Several are one log, so a conversation may span them.
        setup: What the log leaves out: tools, policy and language.
        cases: Labels, by the id of the conversation that they apply to.
        on_broken: Given `file:line: cause` for each record that cannot be read, which is passed over.
            Without it, such a record raises `BadInputError`.
        read_labels: May adjust or refuse each case that a record holds.
        on_unread: Given one sentence for each kind of part or key that is not understood, at its first
            place. The turns that have one are still read, with it marked as unobserved. Without it, the
            sentence is logged as a warning.
    """
    reader = _Reader(TurnMaker(setup or Setup(), cases or {}, read_labels), on_broken, on_unread)
    if isinstance(paths, Path | str):
        paths = [paths]
    for path in map(Path, paths):
        yield from reader.read(read_values(path), str(path), path.name.partition(".")[0])
    yield from reader.finish()


def read_rows(
    values: Iterable[Json],
    name: str,
    setup: Setup | None = None,
    cases: Mapping[str, Case] | None = None,
    on_broken: Report | None = None,
    read_labels: ReadLabels | None = None,
    on_unread: Report | None = None,
) -> Iterator[Labelled]:
    """Like `read_log`, for records that are already in memory. `name` stands for the file's."""
    reader = _Reader(TurnMaker(setup or Setup(), cases or {}, read_labels), on_broken, on_unread)
    yield from reader.read(enumerate(values, 1), name, name)
    yield from reader.finish()


class _PlacedError(BadInputError):
    """Its message already names the place."""


class _LoggedBody(NamedTuple):
    time: float
    body: Body
    name: str
    labels: Json
    source: Source


class _Reader:
    def __init__(self, maker: TurnMaker, on_broken: Report | None, on_unread: Report | None) -> None:
        self._maker = maker
        self._on_broken = on_broken
        self._on_unread = on_unread or logging.getLogger(__name__).warning
        self._reported: set[str] = set()
        self._tools = ToolLists()
        self._sessions = Sessions()
        self._bodies = BodyJoiner(self._tools)
        self._dated: list[_LoggedBody] = []
        self._traces = Traces()
        self._joiner = TraceJoiner()

    def read(self, values: Iterable[tuple[int, Any]], file: str, stem: str) -> Iterator[Labelled]:
        for number, value in values:
            source = Source(file=file, line=str(number))
            yield from self._guarded(self._value(value, stem, source), f"{file}:{number}")
        yield from self._joined(self._sessions.end_file())

    def finish(self) -> Iterator[Labelled]:
        yield from self._joined(self._sessions.finish())
        yield from self._oldest_first()
        yield from self._joined(self._bodies.finish())
        yield from self._traced(self._traces.finish())
        yield from self._joined(self._joiner.finish())

    def _value(self, value: Any, stem: str, source: Source) -> Iterator[Labelled]:
        if isinstance(value, Broken):
            raise BadInputError(value.cause)
        name = f"{stem}:{source.line}"
        for number, record in enumerate(records_in(value), 1):
            if record is value:
                yield from self._record(record, name, stem, source)
            else:
                turns = self._record(record, f"{name}.{number}", stem, source)
                yield from self._guarded(turns, f"{_place(source)}: item {number}")

    def _record(self, record: Any, default_name: str, stem: str, source: Source) -> Iterator[Labelled]:
        if not isinstance(record, dict):
            raise BadInputError("expected a JSON object")
        spans = []
        for item in read_record(record):
            if isinstance(item, Span):
                spans.append(item)
            elif isinstance(item, SessionEntry):
                yield from self._joined(self._sessions.add(item, stem, source))
            else:
                name = str(item.id or record_id(record) or default_name)
                yield from self._labelled(item, name, record, source)
        if spans:
            yield from self._traced(self._traces.add(spans))

    def _labelled(
        self, item: Recording | Body, name: str, record: Json, source: Source
    ) -> Iterator[Labelled]:
        labels, mentions = own_labels(record), record_mentions(record)
        if isinstance(item, Recording):
            conversation = read_recording(item, name, source, self._tools)
            conversation.labels = labels
            conversation.mentions = [(None, mention) for mention in mentions]
            yield from self._turns(conversation)
            return
        item.mentions = mentions
        logged = _LoggedBody(record_time(record), item, name, labels, source)
        if not logged.time:
            yield from self._oldest_first()
            yield from self._body(logged)
            return
        self._dated.append(logged)
        if len(self._dated) >= _SORTED_AT_ONCE and self._dated[0].time <= logged.time:
            yield from self._oldest_first()

    def _oldest_first(self) -> Iterator[Labelled]:
        dated, self._dated = self._dated, []
        if dated and dated[0].time > dated[-1].time:
            dated.reverse()  # so that those of one second are in order too
        for logged in sorted(dated, key=lambda logged: logged.time):
            yield from self._guarded(self._body(logged), _place(logged.source))

    def _body(self, logged: _LoggedBody) -> Iterator[Labelled]:
        _, body, name, labels, source = logged
        has_case = "case" in labels or name in self._maker.cases
        yield from self._joined(self._bodies.add(body, name, source, labels, has_case=has_case))

    def _joined(self, conversations: Iterable[LoggedConversation]) -> Iterator[Labelled]:
        """These began at other records, so a fault in one is reported at its own place."""
        for conversation in conversations:
            yield from self._guarded(self._turns(conversation), _place(conversation.last_turn.source))

    def _traced(self, traces: Iterable[list[Span]]) -> Iterator[Labelled]:
        for trace in traces:
            yield from self._guarded(self._trace(trace), f"trace {trace[0].trace_id}")

    def _trace(self, trace: list[Span]) -> Iterator[Labelled]:
        conversation = read_trace(trace, self._tools)
        if conversation:
            yield from self._joined(self._joiner.add(conversation))
        elif any(span.kind in ("agent", "model") or (not span.kind and span.get(*INPUT)) for span in trace):
            self._report_once(f"trace {trace[0].trace_id}", "it records no message or call, and is left out")

    def _turns(self, conversation: LoggedConversation) -> Iterator[Labelled]:
        parts = [conversation, *conversation.others]
        if any(part.mentions for part in parts):
            self._check_mentions(parts)
        for part in parts:
            for what in part.transcript.unread:
                sentence = f"{what} is not understood, so what it may hold is not judged"
                self._report_once(_place(part.last_turn.source), sentence)
            for position, inputs in part.turns.items():
                if UNOBSERVED_CALLS in part.exchanges[position].unobserved and not part.transcript.unread:
                    self._report_once(_place(inputs.source), _MISSING_CALLS)
        yield from self._maker.turns(conversation)

    def _check_mentions(self, parts: list[LoggedConversation]) -> None:
        """Where a record shows signs of a call that was not read, its turn's calls are unobserved."""
        calls = [call for part in parts for exchange in part.exchanges for call in exchange.calls]
        read = CallsRead(calls, self._maker.tool_names(parts[0]))
        for part in parts:
            missed = [(position, it) for position, it in part.mentions if not read.accounts_for(it)]
            part.transcript.unread |= {mention.where: None for _, mention in missed}
            positions = {position for position, _ in missed}
            for position in part.turns:
                unobserved = part.exchanges[position].unobserved
                if positions & {None, position} and UNOBSERVED_CALLS not in unobserved:
                    unobserved.append(UNOBSERVED_CALLS)

    def _report_once(self, place: str, sentence: str) -> None:
        if sentence not in self._reported and len(self._reported) < MAX_UNREAD:
            self._reported.add(sentence)
            self._on_unread(f"{place}: {sentence} (here and wherever it recurs)")

    def _guarded(self, turns: Iterator[Labelled], place: str) -> Iterator[Labelled]:
        """Other people's data can hold a wrong type anywhere, and one such record must not end the log."""
        try:
            yield from turns
            return
        except _PlacedError:
            raise
        except BadInputError as error:
            cause = str(error)
        except ValidationError as error:
            cause = describe_invalid(error)
        except _WRONG_SHAPE as error:
            logging.getLogger(__name__).debug("%s could not be read", place, exc_info=True)
            cause = f"a value here has an unexpected shape ({error})"
        if self._on_broken is None:
            raise _PlacedError(f"{place}: {cause}")
        self._on_broken(f"{place}: {cause}")


def _place(source: Source) -> str:
    return f"{source.file}:{source.line}" if source.file else f"trace {source.trace_id}"
