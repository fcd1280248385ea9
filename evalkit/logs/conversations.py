"""A logged conversation, whatever it was read from, and the two plainest ways in which logs hold one.

A `Recording` is a record that holds a whole conversation. A `SessionEntry` is a record that adds to one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from evalkit.logs.mentions import Mention
from evalkit.records import UNOBSERVED_CALLS, BadInputError, Call, Exchange, History, Json, Source, Step, Tool
from evalkit.wire.content import Message
from evalkit.wire.tools import ToolLists
from evalkit.wire.transcript import Transcript

MAX_OPEN = 5000
"""Conversations held while waiting for their next request; the longest idle is scored first."""
MAX_SESSIONS = 100
"""Sessions held while waiting for more of their lines, such as a sub-agent's in another file."""
_LABEL_KEYS = frozenset(("case", "policy", "repetition"))


@dataclass(slots=True)
class TurnInputs:
    """What a turn needs beside its exchange: what the model was given, and how the turn ended."""

    system_prompt: str
    tools: list[Tool] | None
    source: Source
    ending: Literal["finished", "crashed", "error"] = "finished"
    cause: str = ""
    started: float = 0.0
    seconds: float = 0.0


@dataclass(slots=True)
class LoggedConversation:
    id: str
    transcript: Transcript
    turns: dict[int, TurnInputs]
    """By position, in order, the exchanges that are its turns. The others are only history."""
    labels: Json = field(default_factory=dict)
    """The record's own `case`, `policy` and `repetition`."""
    others: list["LoggedConversation"] = field(default_factory=list)
    """Further turns under the same id, such as a sub-agent's."""
    delegated: bool = False
    """Whether this is a sub-agent's work for the last turn of the conversation that has it in `others`."""
    earlier: History | None = None
    """The history of its one exchange, where only earlier records show that."""
    mentions: list[tuple[int | None, Mention]] = field(default_factory=list)
    """Signs of calls in its records, each with the position of its turn, or None for any turn."""

    @property
    def exchanges(self) -> list[Exchange]:
        return self.transcript.exchanges

    @property
    def last_turn(self) -> TurnInputs:
        return self.turns[next(reversed(self.turns))]


@dataclass(slots=True)
class Recording:
    """A whole conversation."""

    messages: Sequence[Json | Message]
    tools: Any = None
    """Definitions in any dialect."""
    id: Any = None
    """By default, the record's own id, or else its file and line."""
    subagents: Sequence["Recording"] = ()
    delegated: bool = False


@dataclass(slots=True)
class SessionEntry:
    """One line of a conversation that is logged as it happens."""

    messages: Sequence[Json | Message]
    session: str | None = None
    """None when the file is the session."""
    opens: str | None = None
    """The id of a session that starts here, and that the file's next lines belong to."""
    subagent: str = ""
    key: Any = None
    """An entry that repeats a key is a copy."""
    time: float = 0.0
    error: str | None = None
    """What the provider answered in place of a response."""
    delegates: bool = False
    """It starts a sub-agent, whose calls are logged apart."""
    ran: Call | None = None
    """The harness's own account of a call, which the messages may or may not have."""
    mentions: Sequence[Mention] = ()


def own_labels(row: Json) -> Json:
    return {key: row[key] for key in row.keys() & _LABEL_KEYS if row[key] is not None}


def first_turn(exchanges: list[Exchange]) -> int:
    """A greeting before the user's first message is no turn."""
    is_greeting = len(exchanges) > 1 and not exchanges[0].user and not exchanges[0].calls
    return 1 if is_greeting else 0


def merged_tools(old: list[Tool] | None, new: list[Tool] | None) -> list[Tool] | None:
    """Every tool that some step of a turn was shown."""
    if old is None:
        return new
    if new is None or old is new:
        return old
    return list({tool.name: tool for tool in (*old, *new)}.values())


def progress_marks(exchange: Exchange) -> list[int]:
    """A hash of the exchange at its user message and after each step, of what clients echo unchanged."""
    marks = [hash(exchange.user)]
    for step in exchange.steps:
        said = tuple((call.id, call.name) for call in step.calls) or step.text.strip()
        if said:
            marks.append(hash((marks[-1], said)))
    return marks


def carry_usage(recorded: Exchange, echoed: Exchange) -> None:
    """A request repeats the earlier steps, but not what they took."""
    for old, new in zip(recorded.steps, echoed.steps, strict=False):
        new.usage = new.usage or old.usage


def read_recording(recording: Recording, name: str, source: Source, tools: ToolLists) -> LoggedConversation:
    transcript = Transcript(recording.messages, log=True)
    if not transcript.exchanges:
        raise BadInputError("the conversation has no user or assistant message")
    inputs = TurnInputs(transcript.system_prompt, tools.read(recording.tools), source)
    turns = dict.fromkeys(range(first_turn(transcript.exchanges), len(transcript.exchanges)), inputs)
    conversation = LoggedConversation(name, transcript, turns, delegated=recording.delegated)
    for subagent in recording.subagents:
        inner = read_recording(subagent, name, source, tools)
        conversation.others += [inner, *inner.others]
    return conversation


class _Agent:
    """One agent's side of a session."""

    def __init__(self) -> None:
        self.transcript = Transcript(log=True)
        self.turns: dict[int, TurnInputs] = {}
        self.delegating: set[int] = set()
        self._mentions: list[tuple[int | None, Mention]] = []
        self._ran: list[tuple[Step, Call]] = []

    def add(self, entry: SessionEntry, source: Source) -> None:
        self.transcript.resume(entry.messages)
        position = len(self.transcript.exchanges) - 1
        if position < 0:
            return
        for new in range(len(self.turns), position + 1):
            self.turns[new] = TurnInputs("", None, source, started=entry.time)
        turn = self.turns[position]
        if entry.time and turn.started:
            turn.seconds = max(entry.time - turn.started, turn.seconds)
        if entry.error is not None:
            turn.cause = f"the provider answered: {entry.error}"
        if entry.delegates:
            self.delegating.add(position)
        self._mentions += [(position, mention) for mention in entry.mentions]
        if entry.ran:
            steps = self.transcript.exchanges[position].steps
            if not steps:
                steps.append(Step())
            self._ran.append((steps[-1], entry.ran))

    def _merge_ran(self) -> None:
        """The harness knows which calls failed, and which ones the model's code made."""
        by_id = {call.id: call for exchange in self.transcript.exchanges for call in exchange.calls}
        for step, ran in self._ran:
            call = by_id.setdefault(ran.id, ran)
            if call is ran:
                step.calls.append(ran)
            elif call.result is None:
                call.result = ran.result
            elif ran.failed:
                call.result.status = "error"

    def conversation(self, name: str) -> LoggedConversation:
        if self._ran:
            self._merge_ran()
        exchanges, prompt = self.transcript.exchanges, self.transcript.system_prompt
        for position, turn in self.turns.items():
            turn.system_prompt = prompt
            if turn.cause and exchanges[position].reply is None:
                turn.ending = "error"
            else:
                turn.cause = ""
        if first_turn(exchanges):
            del self.turns[0]
        return LoggedConversation(name, self.transcript, self.turns, mentions=self._mentions)


@dataclass
class _Session:
    name: str
    agents: dict[str, _Agent] = field(default_factory=dict)
    """The main agent is under ""."""
    keys: set[Any] = field(default_factory=set)

    def close(self) -> Iterator[LoggedConversation]:
        agents = [
            agent for _, agent in sorted(self.agents.items(), key=lambda it: bool(it[0])) if agent.turns
        ]
        if not agents:
            return
        main, *others = (agent.conversation(self.name) for agent in agents)
        for other in others:
            other.delegated = other.last_turn.started >= main.last_turn.started
        main.others = others
        if not others:
            for position in agents[0].delegating:
                main.exchanges[position].unobserved.append(UNOBSERVED_CALLS)
        yield main


class Sessions:
    """Gathers session entries into conversations."""

    def __init__(self) -> None:
        self._named: dict[str, _Session] = {}
        self._of_file: _Session | None = None

    def add(self, entry: SessionEntry, file_stem: str, source: Source) -> Iterator[LoggedConversation]:
        if entry.opens is not None:
            yield from self.end_file()
        if entry.session is None:
            session = self._of_file = self._of_file or _Session(entry.opens or file_stem)
        else:  # moved to the end, so that the longest idle is first
            session = self._named.pop(entry.session, _Session(entry.session))
            self._named[entry.session] = session
        if entry.key is not None and entry.key in session.keys:
            return
        session.keys.add(entry.key)
        if entry.subagent not in session.agents:
            session.agents[entry.subagent] = _Agent()
        session.agents[entry.subagent].add(entry, source)
        if len(self._named) > MAX_SESSIONS:
            yield from self._named.pop(next(iter(self._named))).close()

    def end_file(self) -> Iterator[LoggedConversation]:
        session, self._of_file = self._of_file, None
        if session:
            yield from session.close()

    def finish(self) -> Iterator[LoggedConversation]:
        for session in self._named.values():
            yield from session.close()
