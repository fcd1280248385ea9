"""With no span around an agent's loop, each request is a trace of its own. They are still one turn."""

from collections.abc import Iterator

from evalkit.logs.entry import MAX_OPEN, Entry, carry_usage, marks


class Unfinished:
    """Holds each trace that stops at unanswered calls, until a later one turns out to include it."""

    def __init__(self) -> None:
        self._held: dict[int, Entry] = {}

    def add(self, entry: Entry) -> Iterator[Entry]:
        exchange, fields = entry.exchanges[-1], entry.seen[len(entry.exchanges) - 1].fields
        *passed, reached = marks(exchange)
        answered = any(call.result for step in exchange.steps[-1:] for call in step.calls)
        for mark in (*passed, reached) if answered else passed:
            if earlier := self._held.pop(mark, None):
                carry_usage(earlier.exchanges[-1], exchange)
                started = earlier.seen[len(earlier.exchanges) - 1].fields["started"]
                fields["seconds"] += max(fields["started"] - started, 0)
                fields["started"] = started
        if answered or exchange.reply is not None or entry.helpers or not passed or reached in self._held:
            yield entry
        else:
            self._held[reached] = entry
        if len(self._held) > MAX_OPEN:
            yield self._held.pop(next(iter(self._held)))

    def finish(self) -> Iterator[Entry]:
        return iter(self._held.values())
