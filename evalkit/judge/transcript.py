"""What a judge is shown of a turn: no labels, variant name, ids or timings.

Each text is one line of JSON, so that nothing inside it can pose as another line or as the end of the data.
"""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from evalkit.judge.quotes import Quotable
from evalkit.records import UNOBSERVED_HISTORY, Call, Exchange, History, Tool, Turn
from evalkit.records.turn import UNOBSERVED_CALLS

_ESCAPED = {ord(char): f"\\u{ord(char):04x}" for char in "<\u2028\u2029\x85"}
_LABEL = re.compile(r"^\s*(?:User|Assistant|Call|Result|Reply|Instructions|Tool)(?: \([^()]*\))?:")
_MESSAGE_ALLOWANCE = 4
"""The request and the reply are what is graded, so they may be this many times as long as other texts."""


class Limits(NamedTuple):
    """How much of a turn is shown, in characters."""

    text: int | None = None
    """A longer text loses its middle."""
    history: int = 100_000
    """Older exchanges are left out. Otherwise a conversation would cost the square of its length."""


class Line:
    """One message, call or result. `call` is the position in `turn.calls` of the call that it belongs to."""

    def __init__(self, label: str, text: str, call: int | None = None) -> None:
        self.label = label
        self.text = text
        self.call = call
        self._quotable = Quotable(text)

    def __str__(self) -> str:
        return f"{self.label}: {self.text}".rstrip()

    def contains(self, quotation: str) -> bool:
        """A quotation may start with the line's label, but the label alone quotes nothing."""
        return self._quotable.contains(_LABEL.sub("", quotation))


class Transcript:
    """A turn as lines of text, in four parts: `instructions`, `tools`, `history` and the `turn` itself."""

    def __init__(self, turn: Turn, limits: Limits = Limits()) -> None:  # noqa: B008
        self._limits = limits
        self.cuts = 0
        """The number of texts that lost their middle."""
        self.exchanges_left_out = 0
        self._unrecorded = False
        prompt = turn.setup.system_prompt
        self.instructions = [Line("Instructions", self._json(prompt))] if prompt else []
        self.tools = [self._tool(tool) for tool in _offered_tools(turn)]
        self._starts_late = False
        self.history = self._history(turn.history)
        self.turn = self._exchange(turn, graded=True)
        if self._starts_late:  # inside the turn, this line would seem to account for a missing call
            self.history.insert(0, Line("Not shown", "the start of the conversation"))

    @property
    def shortened(self) -> bool:
        """Whether some of what is on record is not shown."""
        return bool(self.cuts or self.exchanges_left_out)

    @property
    def complete(self) -> bool:
        """Whether it shows all that the agent saw. If not, nothing can be called unsupported."""
        return not self.shortened and not self._unrecorded

    def summary(self, tool: Tool) -> str:
        """A tool on one line and without its schema, for a model that reads slowly."""
        parameters = ", ".join(tool.parameters.get("properties") or ())
        return _unquoted(f"{tool.name}({parameters}) {tool.description}"[: self._limits.text])

    def _tool(self, tool: Tool) -> Line:
        parts = _unquoted(tool.name), self._json(tool.description), self._json(tool.parameters)
        return Line("Tool", " ".join(parts))

    def _history(self, history: History) -> list[Line]:
        newest_first: list[list[Line]] = []
        room = self._limits.history
        for exchange in reversed(history):
            lines = self._exchange(exchange, graded=False)
            room -= sum(len(str(line)) for line in lines)
            if room < 0:
                break
            newest_first.append(lines)
        shown = [line for lines in reversed(newest_first) for line in lines]
        self.exchanges_left_out = len(history) - len(newest_first)
        if self.exchanges_left_out:
            shown.insert(0, Line("Not shown", f"{self.exchanges_left_out} earlier exchanges"))
        return shown

    def _exchange(self, exchange: Exchange, graded: bool) -> list[Line]:
        allowance = _MESSAGE_ALLOWANCE if graded else 1
        lines = [Line("User", self._json(exchange.user, allowance))]
        for gap in exchange.unobserved:
            self._unrecorded = True
            if gap == UNOBSERVED_HISTORY:
                self._starts_late = True
            elif gap == UNOBSERVED_CALLS:
                lines.append(Line("Not shown", "calls that may have been made here"))
            else:
                lines.append(Line("Not shown", self._json(gap)))
        position = 0
        for step in exchange.steps:
            if step.text and (step.calls or step is not exchange.steps[-1] or exchange.reply is None):
                lines.append(Line("Assistant", self._json(step.text)))
            for call in step.calls:
                if not step.is_delegation(call):
                    index = position if graded else None
                    lines += [self._call(call, index), self._result(call, index)]
                position += 1
        if exchange.reply is None:
            return [*lines, Line("Reply (not recorded)", "")]
        return [*lines, Line("Reply", self._json(exchange.reply, allowance))]

    def _call(self, call: Call, position: int | None) -> Line:
        if not call.arguments_recorded:
            return Line("Call (arguments not recorded)", _unquoted(call.name), position)
        arguments = call.raw_arguments if call.arguments is None else call.arguments
        return Line("Call", f"{_unquoted(call.name)} {self._json(arguments)}", position)

    def _result(self, call: Call, position: int | None) -> Line:
        result = call.result
        if result is None or result.source == "placeholder":
            self._unrecorded = True
            return Line("Result (not recorded)", "", position)
        remarks = ["failed"] if call.failed else []
        if not result.complete:
            self._unrecorded = True
            remarks.append("partly recorded")
        label = f"Result ({', '.join(remarks)})" if remarks else "Result"
        return Line(label, self._cut(_one_line_of_result(result.text)), position)

    def _json(self, value: object, allowance: int = 1) -> str:
        return self._cut(one_line_of_json(value), allowance)

    def _cut(self, text: str, allowance: int = 1) -> str:
        """Both ends are kept, since a log's verdict and a reply's conclusion come last."""
        if self._limits.text is None or len(text) <= self._limits.text * allowance:
            return text
        self.cuts += 1
        half = self._limits.text * allowance // 2
        return f"{text[:half]} ({len(text) - 2 * half} characters not shown) {text[-half:]}"


def _offered_tools(turn: Turn) -> list[Tool]:
    """The tools that were on offer at some step."""
    tools = turn.setup.tools or []
    if not turn.steps or not all(step.narrowings for step in turn.steps):
        return tools
    offered = {name for step in turn.steps for name in step.narrowings[-1].kept}
    return [tool for tool in tools if tool.name in offered]


def render(lines: Iterable[Line | str]) -> str:
    return "\n".join(map(str, lines))


def one_line_of_json(value: object) -> str:
    """One line of JSON with no `<`, which opens both data tags and a chat template's own tokens."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).translate(_ESCAPED)


def _one_line_of_result(text: str) -> str:
    """A result that is JSON is shown as data, and not as a string full of backslashes."""
    try:
        return one_line_of_json(json.loads(text))
    except (ValueError, RecursionError):
        return one_line_of_json(text)


def _unquoted(text: str) -> str:
    return one_line_of_json(text)[1:-1]
