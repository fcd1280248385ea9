"""One trace as turns: the top agent's, and one for each sub-agent that had tools."""

import json
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import accumulate

from evalkit.logs.conversations import (
    MAX_OPEN,
    LoggedConversation,
    TurnInputs,
    carry_usage,
    merged_tools,
    progress_marks,
)
from evalkit.logs.mentions import Mention, mentions_in
from evalkit.logs.spans.conventions import (
    INPUT,
    OUTPUT,
    REPLY,
    SESSION,
    Request,
    read_request,
    read_tool_span,
    read_usage,
    read_whole_run,
    tool_name,
)
from evalkit.logs.spans.span import Span
from evalkit.records import UNOBSERVED_CALLS, Call, Exchange, History, Source, Step, Tool
from evalkit.wire.content import Message, parsed
from evalkit.wire.messages import read_messages
from evalkit.wire.tools import ToolLists, hosted_tool
from evalkit.wire.transcript import Transcript, after_last_response

_ADK_SUMMARY = "(merged tools)"  # ADK sums up parallel calls in one more tool span
_MAX_AGENTS = 64
"""How many turns back a span looks for the one that it belongs to."""


class _Tree:
    """The spans of one trace that matter, each once, and the tool call that each happened inside."""

    def __init__(self, spans: list[Span]) -> None:
        self.spans = sorted(spans, key=lambda span: (span.start, -span.end))
        self._by_id = {span.span_id: span for span in spans}
        self.root = next((span for span in self.spans if span.parent_id not in self._by_id), self.spans[0])
        own = [span for span in self.spans if all(up.kind != "aside" for up in self.above(span))]
        self.own = own
        self.session = str(next(filter(None, (span.get(*SESSION) for span in spans)), ""))
        self.tools = self._tools([it for it in own if it.kind == "tool" and tool_name(it) != _ADK_SUMMARY])
        self.requests = self._requests(own)

    def above(self, span: Span) -> Iterator[Span]:
        """Its ancestors, nearest first."""
        passed = {span.span_id}
        while span.parent_id in self._by_id and span.parent_id not in passed:
            passed.add(span.parent_id)
            span = self._by_id[span.parent_id]
            yield span

    def inside(self, span: Span) -> Span | None:
        """The tool call during which this span's work was done; None for the top agent's own."""
        return next((up for up in self.above(span) if up in self.tools), None)

    def agent(self, span: Span) -> Span | None:
        """The nearest agent span, itself included, below any tool call."""
        for up in (span, *self.above(span)):
            if up.kind == "agent":
                return up
            if up in self.tools and up is not span:
                break
        return None

    def _tools(self, spans: list[Span]) -> set[Span]:
        """Not a nameless wrapper around other tool spans, nor a second span for the same call."""
        wrappers = {up for span in spans for up in self.above(span) if not tool_name(up)}
        kept: set[Span] = set()
        for span in spans:
            outer = next((up for up in self.above(span) if up.kind), None)
            if outer and outer in kept and tool_name(outer) == tool_name(span):
                outer.attributes = span.attributes | outer.attributes
                outer.error = span.error if outer.error is None else outer.error
            elif span not in wrappers:
                kept.add(span)
        return kept

    def _requests(self, spans: list[Span]) -> dict[Span, Request]:
        """Where a framework and an SDK both recorded a request, the innermost, completed from the outer."""
        found = {span: request for span in spans if (request := read_request(span))}
        lacks_inputs = not any(request.sent for request in found.values())
        if lacks_inputs and self.root.kind not in ("tool", "aside") and (whole := read_whole_run(self.root)):
            whole.tools = next((request.tools for request in found.values() if request.tools), None)
            return {self.root: whole}
        outers = set()
        for span, request in found.items():
            for up in self.above(span):
                if up in self.tools:
                    break
                if up in found:
                    outers.add(up)
                    request.tools = request.tools or found[up].tools
                    request.sent = request.sent or found[up].sent
        return {span: request for span, request in found.items() if span not in outers}


class _UnclaimedCalls:
    """The model's calls that no tool span has been matched with, latest response first."""

    def __init__(self) -> None:
        self._queues: dict[tuple[str, ...], deque[Call]] = {}
        self._claimed: set[int] = set()

    def add(self, calls: list[Call]) -> None:
        for call in reversed(calls):
            for key in self._keys(call):
                self._queues.setdefault(key, deque()).appendleft(call)

    def claim(self, ran: Call) -> Call | None:
        for key in self._keys(ran):
            queue = self._queues.get(key)
            while queue:
                call = queue.popleft()
                if id(call) not in self._claimed:
                    self._claimed.add(id(call))
                    return call
        return None

    @staticmethod
    def _keys(call: Call) -> list[tuple[str, ...]]:
        """From the surest sign that two records are of one call to the weakest."""
        arguments = json.dumps(call.arguments, sort_keys=True)
        by_name: list[tuple[str, ...]] = [("name", call.name, arguments), ("name", call.name)]
        if not call.id:
            return by_name
        return [("id", call.id, call.name, arguments), ("id", call.id, call.name), ("id", call.id), *by_name]


@dataclass(eq=False)
class _AgentTurn:
    """One turn, while its spans are being read."""

    transcript: Transcript
    inside: Span | None
    agent: Span | None
    users: list[str]
    """The user's messages in its first request."""
    spans: list[Span] = field(default_factory=list)
    last_request: Request | None = None
    tools: list[Tool] | None = None
    call_count: int = 0
    unclaimed: _UnclaimedCalls = field(default_factory=_UnclaimedCalls)
    ran: list[tuple[Call, Call]] = field(default_factory=list)
    """Each call that has a tool span, with what that span recorded."""

    @property
    def exchange(self) -> Exchange:
        return self.transcript.exchanges[-1]

    def expect(self, calls: list[Call]) -> None:
        self.unclaimed.add(calls)
        self.call_count += len(calls)

    def is_continued_by(self, users: list[str], sent: Transcript, span: Span) -> bool:
        """After calls, a request goes on if it has the same user messages, or adds results as more."""
        if self.exchange.reply is not None:  # unless the request takes up those words with no new question
            return bool(users) and users == self.users and bool(sent.exchanges[-1].steps)
        if self.last_request is None or span.cut or not users or users == self.users[-len(users) :]:
            return True
        return self.call_count > 0 and users[: len(self.users)] == self.users


def read_trace(spans: list[Span], tools: ToolLists) -> LoggedConversation | None:
    """None when no agent did anything in this trace."""
    tree = _Tree(spans)
    by_call: dict[Span | None, list[_AgentTurn]] = {}
    for span in tree.spans:
        if span in tree.requests:
            _add_request(by_call.setdefault(tree.inside(span), []), tree, tree.requests[span], tools)
        elif span in tree.tools:
            _add_tool(by_call.setdefault(tree.inside(span), []), tree, span)
    turns = sorted((turn for some in by_call.values() for turn in some), key=lambda it: it.spans[0].start)
    if not turns:
        return None
    acting = {turn for turn in turns if turn.tools or turn.call_count}
    top = _outside_calls(by_call.get(None, []), tree)
    main = ([turn for turn in top if turn in acting] or top or turns)[-1]
    conversation = _conversation(main, tree, tree.root, is_main=True)
    conversation.mentions = [(None, mention) for mention in _mentions(tree, shows_tools=bool(acting))]
    used = {tree.root}
    for turn in turns:
        is_earlier = bool(turn.users) and turn.users == main.users[: len(turn.users)] != main.users
        if turn is main or not (turn in acting or is_earlier):
            continue
        span = next((span for span in (turn.agent, *turn.spans) if span and span not in used), tree.root)
        used.add(span)
        other = _conversation(turn, tree, span, is_main=False)
        other.delegated = not is_earlier
        conversation.others.append(other)
    return conversation


def _mentions(tree: _Tree, *, shows_tools: bool) -> Iterator[Mention]:
    """Signs of calls that are neither in a message nor in a tool span."""
    parents = {span.parent_id for span in tree.spans}
    for span in tree.own:
        if span.kind == "tool":
            continue
        if span is tree.root or span in tree.requests:
            output = parsed(span.get(*OUTPUT))
            if isinstance(output, dict):
                yield from mentions_in(output, "a span's output", skip=("messages", "choices"))
        elif not span.kind and not any(up.kind in ("tool", "model") for up in tree.above(span)):
            # A decorator traces a tool as it does any function. Where the trace shows no tools in any other
            # way, each such function may be one.
            is_function = span.is_plain and span.span_id not in parents and span.get(*INPUT) is not None
            where = "an unmarked span that may be a tool's"
            yield Mention(where, span.name, only_if_tool=shows_tools or not is_function)


def _add_request(turns: list[_AgentTurn], tree: _Tree, request: Request, tools: ToolLists) -> None:
    span = request.span
    messages = read_messages(request.sent)
    sent = Transcript(messages, log=True)
    users = [exchange.user for exchange in sent.exchanges if exchange.user]
    recent = reversed(turns[-_MAX_AGENTS:])
    turn = next((turn for turn in recent if turn.is_continued_by(users, sent, span)), None)
    if turn is None:
        if not sent.exchanges:
            sent.extend([Message("user", [_words(span, *INPUT) or ""])])
        turn = _AgentTurn(sent, tree.inside(span), tree.agent(span), users)
        turn.expect(turn.exchange.calls)
        turns.append(turn)
    else:
        _catch_up(turn, sent, messages, users)
    turn.spans.append(span)
    turn.last_request = request
    turn.tools = merged_tools(turn.tools, tools.read(request.tools))
    steps = turn.exchange.steps
    known = len(steps)
    turn.transcript.extend(request.answer, same_turn=True)
    turn.expect([call for step in steps[known:] for call in step.calls])
    if len(steps) > known:
        steps[-1].usage = read_usage(span)
    if span.redacted:
        turn.transcript.mark_unobserved("redacted content")
    if span.cut:
        turn.transcript.mark_unobserved("dropped attributes")
        turn.transcript.mark_unobserved(UNOBSERVED_CALLS)


def _catch_up(turn: _AgentTurn, sent: Transcript, messages: list[Message], users: list[str]) -> None:
    """Take what a later request adds: results, instructions, and calls missing from the last answer."""
    transcript = turn.transcript
    if users and users == turn.users:
        missed = sent.exchanges[-1].calls[turn.call_count :]
        if missed:
            transcript.add_to_last_step(missed)
            turn.expect(missed)
    transcript.extend(after_last_response(messages), same_turn=True)
    transcript.instructions |= sent.instructions
    transcript.added_tools |= sent.added_tools


def _add_tool(turns: list[_AgentTurn], tree: _Tree, span: Span) -> None:
    ran, inside, agent = read_tool_span(span), tree.inside(span), tree.agent(span)
    near = turns[-_MAX_AGENTS:][::-1]
    near.sort(key=lambda turn: turn.agent is not agent)
    for turn in near:
        if call := turn.unclaimed.claim(ran):
            turn.ran.append((call, ran))
            turn.spans.append(span)
            return
    if inside and not agent:  # a tool's own use of another tool is not the model's doing
        return
    if not tool_name(span) and any(turn.last_request and turn.call_count for turn in near):
        return
    if near:
        turn = near[0]
    else:
        asked = _words(agent or tree.root, *INPUT) or (inside and read_tool_span(inside).raw_arguments)
        turn = _AgentTurn(Transcript([Message("user", [asked or ""])]), inside, agent, [])
        turns.append(turn)
    # No message records this call: the model wrote code, or only tools were traced.
    if not turn.exchange.steps or turn.last_request is None:
        turn.exchange.steps.append(Step())
    turn.exchange.steps[-1].calls.append(ran)
    turn.exchange.reply = None
    turn.call_count += 1
    turn.ran.append((ran, ran))
    turn.spans.append(span)


def _outside_calls(turns: list[_AgentTurn], tree: _Tree) -> list[_AgentTurn]:
    """Some instrumentations put a sub-agent beside the call that started it, so only the times tell."""
    calls = [span for span in tree.spans if span in tree.tools]
    starts = [span.start for span in calls]
    latest_ends = [0.0, *accumulate((span.end for span in calls), max)]
    return [
        turn for turn in turns if latest_ends[bisect_left(starts, turn.spans[0].start)] <= turn.spans[0].start
    ]


def _conversation(turn: _AgentTurn, tree: _Tree, span: Span, *, is_main: bool) -> LoggedConversation:
    """`span` stands for the turn: its verdicts go there."""
    transcript, exchange = turn.transcript, turn.exchange
    for call, ran in turn.ran:
        _complete(call, ran)
        if ran.result and not ran.failed:
            transcript.added_tools.setdefault(ran.name, hosted_tool(ran.name))
    encloses = is_main or span is turn.agent
    if exchange.reply is None and encloses and span.kind != "tool":
        outer = [found for found in (turn.agent, span) if found]
        reply = next(filter(None, (_words(found, *REPLY) for found in outer)), None)
        if reply:
            exchange.reply = reply
            exchange.steps.append(Step(text=reply))

    timed = [span] if encloses else turn.spans
    started = timed[0].start
    seconds = max(max(found.end for found in timed) - started, 0)
    tools = None if any(found.cut for found in turn.spans) else turn.tools
    source = Source(trace_id=span.trace_id, span_id=span.span_id, session=tree.session)
    inputs = TurnInputs(transcript.system_prompt, tools, source, started=started, seconds=seconds)
    last = turn.spans[-1]
    if exchange.reply is None:
        if last.kind == "model" and last.error is not None:
            inputs.ending, inputs.cause = "error", f"the request to the model failed: {last.error}"
        elif span.error is not None and span.kind != "tool":
            inputs.ending, inputs.cause = "crashed", span.error or "the agent's span failed"
        elif last.kind == "model" and turn.last_request and not turn.last_request.answer:
            transcript.mark_unobserved(UNOBSERVED_CALLS)
    return LoggedConversation(span.trace_id, transcript, {len(transcript.exchanges) - 1: inputs})


def _complete(call: Call, ran: Call) -> None:
    """What the model was told stands; the span adds a result it lacks, a failure's flag and the times."""
    if call.result is None or ran.result is None:
        call.result = call.result or ran.result
        return
    call.result.started, call.result.seconds = ran.result.started, ran.result.seconds
    if ran.failed:
        call.result.status = ran.result.status


def _words(span: Span, *names: str) -> str | None:
    """An attribute that is words, not a framework's state as JSON."""
    value = span.get(*names)
    return value if isinstance(value, str) and not isinstance(parsed(value), dict | list) else None


class TraceJoiner:
    """Joins traces that belong together.

    With no span around an agent's loop, each request is a trace of its own. So a trace that stops at
    unanswered calls is held, until a later one turns out to include it. And a trace that records no request
    takes its history from the earlier traces of its session.
    """

    def __init__(self) -> None:
        self._held: dict[int, LoggedConversation] = {}
        self._sessions: dict[str, History] = {}

    def add(self, conversation: LoggedConversation) -> Iterator[LoggedConversation]:
        exchange, inputs = conversation.exchanges[-1], conversation.last_turn
        self._follow_session(conversation)
        *passed, reached = progress_marks(exchange)
        answered = any(call.result for step in exchange.steps[-1:] for call in step.calls)
        if answered:
            passed.append(reached)
        for mark in passed:
            if earlier := self._held.pop(mark, None):
                carry_usage(earlier.exchanges[-1], exchange)
                inputs.seconds += max(inputs.started - earlier.last_turn.started, 0)
                inputs.started = earlier.last_turn.started
        if (
            answered
            or exchange.reply is not None
            or conversation.others
            or not passed
            or reached in self._held
        ):
            yield conversation
        else:
            self._held[reached] = conversation
        if len(self._held) > MAX_OPEN:
            yield self._held.pop(next(iter(self._held)))

    def finish(self) -> Iterator[LoggedConversation]:
        return iter(self._held.values())

    def _follow_session(self, conversation: LoggedConversation) -> None:
        session = conversation.last_turn.source.session
        exchange = conversation.exchanges[-1]
        if not session or len(conversation.exchanges) > 1 or any(step.usage for step in exchange.steps):
            return
        conversation.earlier = self._sessions.pop(session, History())
        self._sessions[session] = conversation.earlier.then(exchange)
        if len(self._sessions) > MAX_OPEN:
            del self._sessions[next(iter(self._sessions))]
