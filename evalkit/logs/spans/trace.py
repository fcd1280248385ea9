"""One trace as turns: the top agent's, and one for each sub-agent that had tools."""

from dataclasses import dataclass, field

from evalkit.logs.entry import Entry, Seen, merged
from evalkit.logs.spans.calls import complete, match, read_tool_span, tool_name
from evalkit.logs.spans.requests import Request, read_usage
from evalkit.logs.spans.span import Span
from evalkit.logs.spans.tree import Tree
from evalkit.records import Call, Exchange, Json, Step, Tool
from evalkit.wire.content import parsed
from evalkit.wire.tools import ToolLists
from evalkit.wire.transcript import Transcript, unanswered


@dataclass(eq=False)
class _Work:
    """One turn, while its spans are being read."""

    transcript: Transcript
    inside: Span | None
    agent: Span | None
    spans: list[Span]
    users: list[str]
    tools: list[Tool] | None = None
    ran: list[tuple[Call, Call]] = field(default_factory=list)
    """Each call that has a tool span, with what that span recorded."""

    @property
    def exchange(self) -> Exchange:
        return self.transcript.exchanges[-1]

    @property
    def open_calls(self) -> list[Call]:
        """The calls that no tool span has claimed, from the latest step that has any."""
        claimed = {id(call) for call, _ in self.ran}
        steps = self.exchange.steps if len(self.requests) == 1 else self.exchange.steps[-1:]
        return [call for step in steps for call in step.calls if id(call) not in claimed]

    @property
    def requests(self) -> list[Span]:
        return [span for span in self.spans if span.kind != "tool"]


def read_trace(spans: list[Span], tools: ToolLists) -> Entry | None:
    """None when no agent did anything in this trace."""
    tree = Tree(spans)
    works: list[_Work] = []
    for span in tree.spans:
        if span in tree.requests:
            _add_request(works, tree, tree.requests[span], tools)
        elif span in tree.tools:
            _add_tool(works, tree, span)
    acting = [work for work in works if work.tools or work.exchange.calls]
    top = [work for work in works if work.inside is None and not _during_a_call(work, works)]
    main = next(reversed([work for work in top if work in acting] or top or works), None)
    if main is None:
        return None
    rest = [work for work in works if work is not main and (work in acting or _earlier_turn(work, main))]
    entry, used = _entry(main, tree, tree.root, True), {tree.root}
    for work in rest:
        span = next((span for span in (work.agent, *work.spans) if span and span not in used), tree.root)
        used.add(span)
        entry.helpers.append(_entry(work, tree, span, False))
    return entry


def _add_request(works: list[_Work], tree: Tree, request: Request, tools: ToolLists) -> None:
    span, inside = request.span, tree.inside(request.span)
    sent = Transcript(request.sent, log=True)
    users = [exchange.user for exchange in sent.exchanges if exchange.user]
    work = next(
        (work for work in reversed(works) if work.inside is inside and _continues(work, users, sent)), None
    )
    if work is None:
        if not sent.exchanges:
            sent.exchanges.append(Exchange(user=_plain(span, "input.value") or ""))
        work = _Work(sent, inside, tree.agent(span), [], users)
        works.append(work)
    else:
        work.transcript.extend(unanswered(request.sent), same_turn=True)
        for text in sent.system:
            work.transcript.instruct(text)
    work.spans.append(span)
    work.tools = merged(work.tools, tools.read(request.tools))
    if request.answer:
        work.transcript.extend(request.answer, same_turn=True)
        if work.exchange.steps:
            work.exchange.steps[-1].usage = read_usage(span)


def _continues(work: _Work, users: list[str], sent: Transcript) -> bool:
    """After calls, a request with the same user messages goes on, as does one that adds results as such."""
    if work.exchange.reply is not None:  # unless the request takes up those words with no new question
        return bool(users) and users == work.users and bool(sent.exchanges[-1].steps)
    if not work.requests or not users or users == work.users[-len(users) :]:
        return True
    return bool(work.exchange.calls) and users[: len(work.users)] == work.users


def _add_tool(works: list[_Work], tree: Tree, span: Span) -> None:
    ran, inside, agent = read_tool_span(span), tree.inside(span), tree.agent(span)
    near = [work for work in reversed(works) if work.inside is inside]
    near.sort(key=lambda work: work.agent is not agent)
    for work in near:
        if call := match(ran, work.open_calls):
            work.ran.append((call, ran))
            work.spans.append(span)
            return
    if inside and not agent:  # a tool's own use of another tool is not the model's doing
        return
    if not tool_name(span) and any(work.exchange.calls for work in near):
        return
    if not near:
        asked = _plain(agent or tree.root, "input.value") or (inside and read_tool_span(inside).raw_arguments)
        near = [_Work(Transcript([{"role": "user", "content": asked or ""}]), inside, agent, [], [])]
        works += near
    work = near[0]  # no message records this call: the model wrote code, or only tools were traced
    if not work.exchange.steps or not work.requests:
        work.exchange.steps.append(Step())
    work.exchange.steps[-1].calls.append(ran)
    work.exchange.reply = None
    work.ran.append((ran, ran))
    work.spans.append(span)


def _during_a_call(work: _Work, works: list[_Work]) -> bool:
    """Some instrumentations put a sub-agent beside the call that started it, so only the times tell."""
    start = work.spans[0].start
    calls = (span for other in works if other is not work for span in other.spans if span.kind == "tool")
    return any(call.start < start < call.end for call in calls)


def _earlier_turn(work: _Work, main: _Work) -> bool:
    return bool(work.users) and work.users == main.users[: len(work.users)] != main.users


def _entry(work: _Work, tree: Tree, span: Span, is_main: bool) -> Entry:
    for call, ran in work.ran:
        complete(call, ran)
    exchange, last = work.exchange, work.spans[-1]
    outer = [found for found in (work.agent, tree.root if is_main else None) if found]
    reply = next(filter(None, (_plain(found, "output.value", "final_result") for found in outer)), None)
    if exchange.reply is None and reply and (is_main or work.agent is span) and span.kind != "tool":
        exchange.reply = reply
        exchange.steps.append(Step(text=reply))
    timed = [span] if is_main or span is work.agent else work.spans
    fields: Json = {
        "source": {"trace_id": span.trace_id, "span_id": span.span_id},
        "started": timed[0].start,
        "seconds": max(max(found.end for found in timed) - timed[0].start, 0),
    }
    if exchange.reply is None and last.kind == "model" and last.error is not None:
        fields |= {"ending": "error", "cause": f"the request to the model failed: {last.error}"}
    elif exchange.reply is None and span.error is not None and span.kind != "tool":
        fields |= {"ending": "crashed", "cause": span.error or "the agent's span failed"}
    exchanges = work.transcript.exchanges
    worked = {ran.name for _, ran in work.ran if ran.result and not ran.failed}
    seen = {len(exchanges) - 1: Seen(work.transcript.system_prompt, work.tools, fields)}
    return Entry(span.trace_id, exchanges, seen, hosted=work.transcript.hosted | worked)


def _plain(span: Span, *names: str) -> str | None:
    """An attribute that is words, not a framework's state as JSON."""
    value = span.get(*names)
    return value if isinstance(value, str) and not isinstance(parsed(value), dict | list) else None
