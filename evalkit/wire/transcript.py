"""Messages in, exchanges out: who said what in which step, and which result answers which call."""

from collections import deque
from collections.abc import Iterable
from itertools import islice

from evalkit.records import UNOBSERVED_CALLS, Call, Conversation, Exchange, Json, Setup, Step, Tool
from evalkit.wire import chat
from evalkit.wire.content import (
    AddedTools,
    HostedCall,
    Instruction,
    Message,
    Part,
    StepStart,
    ToolOutput,
    Unknown,
    Unobserved,
    dumped,
    listed,
    without_reasoning,
)
from evalkit.wire.messages import read_messages
from evalkit.wire.results import read_result
from evalkit.wire.tools import hosted_tool, read_tools

_PLAIN_CHAT_KEYS = frozenset(("role", "content", "tool_calls", "tool_call_id", "name"))
_MAX_SEARCH = 256
"""How far into a step's unanswered calls a result with no id looks for its tool's name."""


class Transcript:
    """A conversation, built message by message."""

    def __init__(self, messages: Iterable[Json | Message] = (), *, log: bool = False) -> None:
        """A `log` also keeps the calls that the provider ran itself, and results whose call is missing."""
        self.exchanges: list[Exchange] = []
        self.instructions: dict[str, None] = {}
        """The system prompt's distinct pieces, in order."""
        self.added_tools: dict[str, Tool] = {}
        """Tools that the messages show to exist, whether or not the request lists them."""
        self.unread: dict[str, None] = {}
        """A description of each kind of part or key that no dialect understands."""
        self._log = log
        self._same_turn = False
        self._unanswered = _UnansweredCalls()
        self._open: Step | None = None  # the step that a further item of the same response belongs to
        self._commentary = False  # whether the open step's words are commentary
        self._unobserved_early: list[str] = []  # met before there was an exchange to note it in
        self.extend(messages)

    def extend(self, messages: Iterable[Json | Message], *, same_turn: bool = False) -> None:
        """Add messages that start a new step.

        `same_turn` says that they only answer the last step, whatever their roles and ids.
        """
        self._open, self._same_turn = None, same_turn
        self.resume(messages)

    def resume(self, messages: Iterable[Json | Message]) -> None:
        """Add messages that may belong to the same response as the last one."""
        for given in messages:
            if isinstance(given, dict) and self._add_plain_chat(given):
                continue
            for message in read_messages([given]):
                if message.role == "assistant":
                    self._add_response(message)
                else:
                    self._add_input(message)

    def instruct(self, text: str) -> None:
        if text:
            self.instructions[text] = None

    def mark_unobserved(self, what: str) -> None:
        noted = self.exchanges[-1].unobserved if self.exchanges else self._unobserved_early
        if what not in noted:
            noted.append(what)

    def add_to_last_step(self, calls: list[Call]) -> None:
        """Calls that the record of the last response left out."""
        steps = self.exchanges[-1].steps
        self._open = steps[-1] if steps else None
        self._add_step("", calls)

    @property
    def system_prompt(self) -> str:
        return "\n\n".join(self.instructions)

    def conversation(self, tools: list[Tool]) -> Conversation:
        *history, current = self.exchanges or [Exchange()]
        names = {tool.name for tool in tools}
        added = [tool for name, tool in self.added_tools.items() if name not in names]
        setup = Setup(system_prompt=self.system_prompt, tools=tools + added)
        return Conversation(setup=setup, history=history, **dict(current))

    def _add_plain_chat(self, message: Json) -> bool:
        """Most messages are Chat's with text alone, and reading them straight is much quicker."""
        role, content = message.get("role"), message.get("content")
        if not (content is None or isinstance(content, str)) or not message.keys() <= _PLAIN_CHAT_KEYS:
            return False
        if role == "assistant" and self.exchanges:
            items = message.get("tool_calls") or []
            if not isinstance(items, list):
                return False
            calls = [chat.read_call(item) for item in listed(items, "`tool_calls`")]
            for call in calls:
                if not call.name or not call.raw_arguments:
                    return False
            self._open = None
            self._add_step(without_reasoning(content or ""), calls)
        elif role == "tool":
            self._add_result(ToolOutput(message.get("tool_call_id"), message.get("name"), content))
        elif role == "user":
            self._add_user(content or "")
        else:
            return False
        return True

    def _add_input(self, message: Message) -> None:
        """A message that the model read: the system's, the user's or a tool's."""
        words: list[str] = []
        others = []
        has_results = False
        for part in message.parts:
            if isinstance(part, str):
                words.append(part)
            elif isinstance(part, ToolOutput):
                self._add_result(part)
                has_results = True
            else:
                others.append(part)
        if message.role == "user" and not has_results:
            words += [f"[{part.kind}]" for part in others if isinstance(part, Unobserved)]
        text = "\n".join(filter(None, words))
        # Words beside results are the user's, unless they are a harness's `<system-reminder>`.
        reminder = has_results and (not text or text.lstrip().startswith("<system"))
        only_instructs = bool(others) and not text and all(isinstance(it, Instruction) for it in others)
        if message.role != "user" or reminder or only_instructs:
            self.instruct(text)
        else:
            self._add_user(text)
        for part in others:
            self._note(part)
            if isinstance(part, Unknown) and message.role == "user" and not text:
                # It may be a result, and then the calls before it belong to this turn.
                self.mark_unobserved(UNOBSERVED_CALLS)

    def _add_user(self, text: str) -> None:
        self._open = None
        if self._same_turn:
            self.instruct(text)
        elif self.exchanges and not self.exchanges[-1].steps:  # one turn answers messages sent in a row
            self.exchanges[-1].user += "\n" + text
        else:
            self._add_exchange(text)

    def _add_exchange(self, user: str) -> None:
        self.exchanges.append(Exchange(user=user, steps=[], unobserved=self._unobserved_early))
        self._unobserved_early = []

    def _add_response(self, message: Message) -> None:
        if not self.exchanges:
            self._add_exchange("")
        if not message.same_step:
            self._open = None
        for parts in _split_steps(message.parts):
            self._add_parts(parts, message.commentary)
        if message.usage and self.exchanges[-1].steps:
            self.exchanges[-1].steps[-1].usage = message.usage

    def _add_parts(self, parts: list[Part], commentary: bool) -> None:
        """The parts of one step, and any results that came with them."""
        words: list[str] = []
        calls: list[Call] = []
        outputs: list[ToolOutput] = []
        hosted = hidden = False
        for part in parts:
            if isinstance(part, str):
                words.append(part)
            elif isinstance(part, Call):
                calls.append(part)
            elif isinstance(part, ToolOutput):
                outputs.append(part)
            elif isinstance(part, HostedCall):
                hosted = True
                if self._log:
                    self.added_tools.setdefault(part.call.name, hosted_tool(part.call.name))
                    calls.append(part.call)
            else:
                self._note(part)
                hidden = hidden or isinstance(part, Unknown | Unobserved)
                if isinstance(part, Unknown):
                    self.mark_unobserved(UNOBSERVED_CALLS)
        text = without_reasoning("\n".join(filter(None, words)))
        if text or calls or not (outputs or hosted):
            self._add_step(text, calls, commentary)
        if hidden and not self.exchanges[-1].reply:
            self.exchanges[-1].reply = None  # what we could not read may have been the reply
        for output in outputs:
            self._add_result(output)
        if hosted and self._log:
            self._open = None

    def _add_step(self, text: str, calls: list[Call], commentary: bool = False) -> None:
        exchange, step = self.exchanges[-1], self._open
        if step and text and not calls and (step.calls or commentary != self._commentary):
            step = None  # words after calls, or the reply after commentary
        if step is None:
            step = self._open = Step(text=text, calls=calls, narrowings=[])
            self._commentary = commentary
            exchange.steps.append(step)
        else:
            step.text = "\n".join(filter(None, (step.text, text)))
            step.calls.extend(calls)
        for call in calls:
            self._unanswered.add(call, step)
        reply = None if step.calls or self._commentary else step.text
        if reply != exchange.reply:  # assigning to a record is slow
            exchange.reply = reply

    def _add_result(self, output: ToolOutput) -> None:
        self._open = None
        call_id = "" if output.id is None else str(output.id)
        call = self._unanswered.take(call_id, output.name, any_id=self._same_turn)
        if call is None:
            if self._log and output.content is not None:
                self.instruct(dumped(output.content))  # the model still read it
            if self.exchanges and not self._same_turn and not self._unanswered.knows(call_id):
                self.mark_unobserved(UNOBSERVED_CALLS)
        elif output.content is not None:
            result = read_result(output.content, output.failed)
            call.result = result if output.complete else result.but(complete=False)

    def _note(self, part: Part) -> None:
        match part:
            case Instruction(text):
                self.instruct(text)
            case AddedTools(definitions):
                self.added_tools |= {tool.name: tool for tool in read_tools(definitions, "request")}
            case Unobserved(kind):
                self.mark_unobserved(kind)
            case Unknown(description):
                self.unread[description] = None
                self.mark_unobserved(description)
            case Call() | HostedCall():  # outside the model's own message
                self.mark_unobserved(UNOBSERVED_CALLS)


def _split_steps(parts: list[Part]) -> list[list[Part]]:
    """A message that holds results is several steps: what follows a result was said after reading it.

    Where the message marks its steps, calls between two marks were made together.
    """
    if len(parts) < 2:
        return [parts]
    marked = any(isinstance(part, StepStart) for part in parts)
    steps: list[list[Part]] = [[]]
    answered = False
    for part in parts:
        starts_step = isinstance(part, str | StepStart) or (
            isinstance(part, Call | HostedCall) and not marked
        )
        if answered and starts_step and part != "":
            steps.append([])
            answered = False
        if not isinstance(part, StepStart):
            steps[-1].append(part)
        answered = answered or isinstance(part, ToolOutput)
    return [step for step in steps if step] or [[]]


class _UnansweredCalls:
    """Finds a result's call in constant time: latest step first, then by the tool's name, then in order."""

    def __init__(self) -> None:
        self._new: list[tuple[Call, Step]] = []
        """Calls that are in no queue yet. The usual one is answered at once, and never needs one."""
        self._queues: dict[str | None, list[tuple[Step, deque[Call]]]] = {}
        """By id, and under None for all: the calls of each step, earliest step first."""
        self._taken: set[int] = set()
        self._ids: set[str] = set()

    def add(self, call: Call, step: Step) -> None:
        self._new.append((call, step))
        self._ids.add(call.id)

    def knows(self, call_id: str) -> bool:
        """Whether a call had this id, so that a further result for it shows no missing call."""
        return bool(call_id) and call_id in self._ids

    def take(self, call_id: str, name: object, *, any_id: bool) -> Call | None:
        """The call with this id. Failing that, one without an id, or any when the result has none."""
        if len(self._new) == 1 and self._new[0][0].id == call_id:
            return self._new.pop()[0]
        self._queue_new()
        call = self._first(call_id, name)
        if call is None:
            call = self._first(None if any_id or not call_id else "", name)
        if call is not None:
            self._taken.add(id(call))
        return call

    def _queue_new(self) -> None:
        for call, step in self._new:
            for key in (call.id, None):
                steps = self._queues.setdefault(key, [])
                if not steps or steps[-1][0] is not step:
                    steps.append((step, deque()))
                steps[-1][1].append(call)
        self._new.clear()

    def _first(self, key: str | None, name: object) -> Call | None:
        steps = self._queues.get(key)
        while steps:
            calls = steps[-1][1]
            while calls and id(calls[0]) in self._taken:
                calls.popleft()
            if not calls:
                steps.pop()
                continue
            if name:
                for call in islice(calls, _MAX_SEARCH):
                    if call.name == name and id(call) not in self._taken:
                        return call
            return calls[0]
        return None


def after_last_response(messages: list[Message]) -> list[Message]:
    """The messages that answer the model's last one. With none of the model's, those that ask nothing."""
    for position in reversed(range(len(messages))):
        if messages[position].role == "assistant":
            return messages[position + 1 :]
    return [
        message
        for message in messages
        if message.role != "user" or any(isinstance(part, ToolOutput) for part in message.parts)
    ]
