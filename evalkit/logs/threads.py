"""Recorded request and response bodies, joined into the conversations that they belong to.

Each request repeats the conversation so far, or names the response before it. A thread waits under a mark
of where it stands, and the request that passes through that mark carries it on.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from evalkit.logs.conversations import first_turn
from evalkit.logs.entry import MAX_OPEN, Entry, Seen, carry_usage, labels, marks, merged
from evalkit.records import BadInputError, Exchange, Json
from evalkit.wire.bodies import request_messages, request_tools, response_messages, response_usage
from evalkit.wire.content import parsed, text_of
from evalkit.wire.streams import joined
from evalkit.wire.tools import ToolLists
from evalkit.wire.transcript import Transcript

_REQUEST_KEYS = ("request", "request_body")
_RESPONSE_KEYS = ("response", "response_body")


def is_body(row: Json) -> bool:
    return any(key in row for key in _REQUEST_KEYS) if not _is_request(row) else _has_response(row)


def _is_request(row: Json) -> bool:
    return "messages" in row or "input" in row


def _has_response(row: Json) -> bool:
    response = row.get("response")
    if isinstance(response, dict):
        return bool(response.keys() & {"choices", "output", "role", "body"})
    return isinstance(response, str | list) and joined(parsed(response)) is not None


@dataclass(eq=False)
class _Thread:
    entry: Entry
    transcript: Transcript
    keys: tuple[object, ...] = ()
    unanswered: list[Json] | None = None
    """The messages of its last request, if that got no answer and so may be sent again."""


class Threads:
    def __init__(self, tools: ToolLists) -> None:
        self._tools = tools
        self._open: dict[_Thread, None] = {}
        self._waiting: dict[object, list[_Thread]] = {}
        self._recorded: set[int] = set()

    def add(self, row: Json, name: str, source: dict[str, str], *, labelled: bool) -> Iterator[Entry]:
        """Take one body. One that has a case joins only the bodies with the same id."""
        request = row if _is_request(row) else _body(row, _REQUEST_KEYS)
        response = _body(row, _RESPONSE_KEYS)
        if not _is_request(request):
            raise BadInputError("the request has neither `messages` nor `input`")
        messages, answer = request_messages(request), response_messages(response)
        tools = self._tools.read(request_tools(request) if "tools" not in row else row["tools"])
        usage, asked = response_usage(response), Transcript(messages, log=True)
        answered = Transcript(answer, log=True)  # a broken answer must raise before a thread is taken
        scope = (name, str(row.get("repetition"))) if labelled else None
        previous = request.get("previous_response_id")
        if thread := self._take(previous or _conversation(request)):
            if messages != thread.unanswered:
                thread.transcript.extend(messages)
        elif asked.exchanges or answered.exchanges:
            thread = self._continued(asked, scope) or _Thread(Entry(name, [], {}), asked)
        else:
            raise BadInputError("the request has no user or assistant message")
        thread.unanswered = None if answer else messages
        transcript, entry = thread.transcript, thread.entry
        transcript.extend(answer)
        entry.exchanges, place = transcript.exchanges, len(transcript.exchanges) - 1
        entry.hosted |= transcript.hosted
        entry.row |= labels(row)
        if answer and (steps := entry.exchanges[place].steps):
            steps[-1].usage = usage
        fields: Json = {"source": source}
        if not answer and (error := response.get("error")):
            fields |= {"ending": "error", "cause": f"the provider answered: {_message(error)}"}
        before = entry.seen.get(place)
        seen = Seen(transcript.system_prompt, merged(before.tools if before else None, tools), fields)
        start = max(entry.seen) + 1 if entry.seen else self._first_unrecorded(entry.exchanges)
        entry.seen |= dict.fromkeys(range(min(start, place), place + 1), seen)
        mark = marks(entry.exchanges[place])[-1]
        self._recorded.add(mark)
        self._wait(
            thread, (scope, mark), response.get("id"), _conversation(request), None if answer else previous
        )
        if len(self._open) > MAX_OPEN:
            yield self._release(next(iter(self._open))).entry

    def finish(self) -> Iterator[Entry]:
        for thread in list(self._open):
            yield self._release(thread).entry

    def _first_unrecorded(self, exchanges: list[Exchange]) -> int:
        """A branch repeats turns that other bodies recorded; those are its history only."""
        place = first_turn(exchanges)
        while place < len(exchanges) - 1 and marks(exchanges[place])[-1] in self._recorded:
            place += 1
        return place

    def _continued(self, asked: Transcript, scope: object) -> _Thread | None:
        """The thread that this request carries on, with the request's later messages in place."""
        for place in reversed(range(len(asked.exchanges))):
            for mark in reversed(marks(asked.exchanges[place])):
                for thread in self._waiting.get((scope, mark), ()):
                    *kept, last = thread.entry.exchanges
                    if _same_history(kept, asked.exchanges[:place]):
                        carry_usage(last, asked.exchanges[place])
                        asked.exchanges[:place] = kept
                        thread.transcript = asked
                        return self._release(thread)
        return None

    def _take(self, key: Any) -> _Thread | None:
        threads = self._waiting.get(key) if isinstance(key, str) else None
        return self._release(threads[-1]) if threads else None

    def _wait(self, thread: _Thread, mark: object, *ids: Any) -> None:
        thread.keys = (mark, *{key for key in ids if key and isinstance(key, str)})
        self._open[thread] = None
        for key in thread.keys:
            self._waiting.setdefault(key, []).append(thread)

    def _release(self, thread: _Thread) -> _Thread:
        del self._open[thread]
        for key in thread.keys:
            self._waiting[key].remove(thread)
            if not self._waiting[key]:
                del self._waiting[key]
        return thread


def _same_history(kept: list[Exchange], sent: list[Exchange]) -> bool:
    """A client may drop the oldest exchanges, but it adds none."""
    pairs = zip(reversed(kept), reversed(sent), strict=False)
    return len(sent) <= len(kept) and all(old.user == new.user for old, new in pairs)


def _body(row: Json, keys: tuple[str, ...]) -> Json:
    body = parsed(next((row[key] for key in keys if row.get(key) is not None), {}))
    if isinstance(body, dict) and "body" in body:
        body = parsed(body["body"]) or {}
    if not isinstance(body, dict):
        body = joined(body)
    if not isinstance(body, dict):
        raise BadInputError(f"`{keys[0]}` must be a JSON object, or a response's stream of them")
    return body


def _conversation(request: Json) -> Any:
    given = request.get("conversation")
    return given.get("id") if isinstance(given, dict) else given


def _message(error: Any) -> str:
    return text_of(error.get("message", error) if isinstance(error, dict) else error)
