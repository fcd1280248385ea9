"""Recorded request and response bodies, joined into the conversations that they belong to.

Each request repeats the conversation so far, or names the response before it. An open conversation waits
under a mark of where it stands, and the request that passes through that mark carries it on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from evalkit._util.text import one_line
from evalkit.logs.conversations import (
    MAX_OPEN,
    LoggedConversation,
    TurnInputs,
    carry_usage,
    first_turn,
    merged_tools,
    progress_marks,
)
from evalkit.logs.mentions import Mention
from evalkit.records import UNOBSERVED_CALLS, UNOBSERVED_HISTORY, BadInputError, Exchange, Json, Source
from evalkit.wire.bodies import (
    MESSAGE_KEYS,
    join_stream,
    request_messages,
    request_tools,
    response_messages,
    response_usage,
)
from evalkit.wire.content import Message, ToolOutput, Unknown, either_case, listed, parsed, text_of
from evalkit.wire.messages import read_messages
from evalkit.wire.responses import ResponseChain
from evalkit.wire.stops import stop_cause
from evalkit.wire.tools import ToolLists
from evalkit.wire.transcript import Transcript


@dataclass(slots=True)
class Body:
    """One request to a model and its response, in any dialect. Either may be JSON text."""

    request: Any
    response: Any
    """It may also be a stream, or None."""
    tools: Any = None
    """Definitions that the logger took out of the request."""
    id: Any = None
    """By default, the record's own id, or else its file and line."""
    mentions: Sequence[Mention] = ()


@dataclass(eq=False)
class _Open:
    """A conversation that a later request may carry on."""

    conversation: LoggedConversation
    keys: tuple[object, ...] = ()
    unanswered: list[Json] | None = None
    """The messages of its last request, if that got no answer and so may be sent again."""


class BodyJoiner:
    def __init__(self, tools: ToolLists) -> None:
        self._tools = tools
        self._open: dict[_Open, None] = {}
        self._waiting: dict[object, list[_Open]] = {}
        self._recorded: set[int] = set()
        self._chain = ResponseChain()

    def add(
        self, body: Body, name: str, source: Source, labels: Json, *, has_case: bool
    ) -> Iterator[LoggedConversation]:
        """Take one body. One that has a case joins only the bodies with the same id."""
        request, response = _request(body.request), read_logged_response(body.response)
        if response is None:
            raise BadInputError("`response` must be a JSON object, or a response's stream of them")
        answer = _answer(response)
        # Both are read first, so that a broken body raises before it takes a conversation out.
        asked = Transcript(request_messages(request), log=True)
        said = read_messages(answer)
        tools = self._tools.read(request_tools(request) if body.tools is None else body.tools)
        if not (asked.exchanges or said or _link(request)):
            raise BadInputError("the request has no user or assistant message")
        usage = response_usage(response)
        scope = (name, str(labels.get("repetition"))) if has_case else None

        held, start = self._find(request, asked, name, scope)
        held.unanswered = None if answer else request_messages(request)
        conversation = held.conversation
        conversation.labels |= labels
        conversation.transcript.extend(said)
        position = len(conversation.exchanges) - 1
        exchange = conversation.exchanges[position]
        conversation.mentions += [(position, mention) for mention in body.mentions]
        if answer and exchange.steps:
            exchange.steps[-1].usage = usage
            if (cause := stop_cause(response)) and cause != "malformed_call":
                exchange.steps[-1].cut = cause

        before = conversation.turns.get(position)
        tools = merged_tools(before.tools if before else None, tools)
        inputs = TurnInputs(conversation.transcript.system_prompt, tools, source)
        if not answer and response.get("error"):
            inputs.ending, inputs.cause = "error", f"the provider answered: {_message(response['error'])}"
        conversation.turns |= dict.fromkeys(range(min(start, position), position + 1), inputs)

        ids = [response.get("id"), _conversation_id(request)]
        if not answer:
            ids.append(request.get("previous_response_id"))
        elif "output" in response:
            self._chain.remember(request, response)
        keys: set[object] = {key for key in ids if key and isinstance(key, str)}
        if not _link(request):  # a linked client repeats nothing, and marks cost a pass over the turn
            mark = progress_marks(exchange)[-1]
            self._recorded.add(mark)
            keys.add((scope, mark))
        self._hold(held, keys)
        if len(self._open) > MAX_OPEN:
            yield self._release(next(iter(self._open))).conversation

    def finish(self) -> Iterator[LoggedConversation]:
        for held in list(self._open):
            yield self._release(held).conversation

    def _find(self, request: Json, asked: Transcript, name: str, scope: object) -> tuple[_Open, int]:
        """The request's conversation with its messages added, and the position of its first new turn."""
        link = _link(request)
        if link in self._waiting:
            held = self._release(self._waiting[link][-1])
            if request_messages(request) != held.unanswered:
                held.conversation.transcript.extend(request_messages(request))
        elif link:  # a branch, or a conversation that began before the log did
            whole = self._chain.expand(request)
            asked = Transcript(log=True)
            if whole is None:
                asked.mark_unobserved(UNOBSERVED_HISTORY)
            asked.extend(request_messages(whole or request))
            if not asked.exchanges:  # it holds only results, so the turn's first calls are missing
                asked.extend([Message("user", [])])
                asked.mark_unobserved(UNOBSERVED_CALLS)
            return _Open(LoggedConversation(name, asked, {})), len(asked.exchanges) - 1
        elif found := self._repeated_by(asked, scope):
            held = found
        else:
            return _Open(LoggedConversation(name, asked, {})), self._first_unrecorded(asked.exchanges)
        return held, next(reversed(held.conversation.turns)) + 1

    def _first_unrecorded(self, exchanges: list[Exchange]) -> int:
        """A branch repeats turns that other bodies recorded; those are its history only."""
        position = first_turn(exchanges)
        while position < len(exchanges) - 1 and progress_marks(exchanges[position])[-1] in self._recorded:
            position += 1
        return position

    def _repeated_by(self, asked: Transcript, scope: object) -> _Open | None:
        """The conversation that this request carries on, with the request's later messages in place."""
        for position in reversed(range(len(asked.exchanges))):
            for mark in reversed(progress_marks(asked.exchanges[position])):
                for held in self._waiting.get((scope, mark), ()):
                    old = held.conversation.transcript
                    *kept, last = old.exchanges
                    if _same_history(kept, asked.exchanges[:position]):
                        carry_usage(last, asked.exchanges[position])
                        asked.exchanges[:position] = kept
                        asked.added_tools |= old.added_tools
                        asked.unread |= old.unread
                        held.conversation.transcript = asked
                        return self._release(held)
        return None

    def _hold(self, held: _Open, keys: set[object]) -> None:
        held.keys = tuple(keys)
        self._open[held] = None
        for key in keys:
            self._waiting.setdefault(key, []).append(held)

    def _release(self, held: _Open) -> _Open:
        del self._open[held]
        for key in held.keys:
            self._waiting[key].remove(held)
            if not self._waiting[key]:
                del self._waiting[key]
        return held


def read_logged_response(logged: Any) -> Json | None:
    """A response's body, out of JSON text, an HTTP envelope or a stream; None when it is none of them."""
    body = _without_envelope(logged)
    if body is None or isinstance(body, dict):
        return body or {}
    joined = join_stream(body)
    if joined is not None:
        return joined
    messages = response_messages(body)
    return None if messages is None else {"output": messages}


def _request(logged: Any) -> Json:
    request = _without_envelope(logged)
    if not isinstance(request, dict):
        raise BadInputError("`request` must be a JSON object")
    if not any(key in request for key in MESSAGE_KEYS):
        raise BadInputError("the request has no `messages`, `input` or `contents`")
    return request


def _without_envelope(logged: Any) -> Any:
    body = parsed(logged)
    if isinstance(body, dict) and "body" in body:
        return parsed(body["body"])
    return body


def automatic_history(response: Json) -> list[Json]:
    """Where Google's SDKs ran the tools themselves: the request's messages, then each call and result."""
    return listed(either_case(response, "automaticFunctionCallingHistory"), "the function calling history")


def _since_the_user_spoke(history: list[Json]) -> list[Message]:
    steps: list[Message] = []
    for message in read_messages(history):
        if message.role == "user" and not any(isinstance(part, ToolOutput) for part in message.parts):
            steps.clear()
        else:
            steps.append(message)
    return steps


def _answer(response: Json) -> list[Json] | list[Message]:
    messages = response_messages(response)
    if history := automatic_history(response):
        return _since_the_user_spoke(history) + read_messages(messages or [])
    if messages is not None or not response or response.get("error"):
        return messages or []
    return [Message("assistant", [Unknown(f"a response with the keys `{one_line(', '.join(response))}`")])]


def _same_history(kept: list[Exchange], sent: list[Exchange]) -> bool:
    """A client may drop the oldest exchanges, but it adds none."""
    pairs = zip(reversed(kept), reversed(sent), strict=False)
    return len(sent) <= len(kept) and all(old.user == new.user for old, new in pairs)


def _link(request: Json) -> str | None:
    """What the request names in place of repeating the conversation."""
    link = request.get("previous_response_id") or _conversation_id(request)
    return link if isinstance(link, str) else None


def _conversation_id(request: Json) -> Any:
    given = request.get("conversation")
    return given.get("id") if isinstance(given, dict) else given


def _message(error: Any) -> str:
    return text_of(error.get("message", error) if isinstance(error, dict) else error)
