"""What a judge is shown of a turn: no labels, variant name, ids or timings.

Each piece is one line of JSON, so that no text inside it can pose as another line or as the end of the data.
"""

import json

from evalkit.records import Call, Exchange, Turn


class Evidence:
    """With a `limit`, each longer piece is cut to that many characters, marked, and counted in `cuts`."""

    def __init__(self, turn: Turn, limit: int | None = None) -> None:
        self._limit = limit
        self.cuts = 0
        self.instructions = self._data(turn.setup.system_prompt)
        self.tools = "\n".join(
            f"{_inert(tool.name)[1:-1]}: {self._data(tool.description)} {self._data(tool.parameters)}"
            for tool in turn.setup.tools or []
            if not turn.steps
            or any(not step.narrowings or tool.name in step.narrowings[-1].kept for step in turn.steps)
        )
        self.history = "\n".join(line for exchange in turn.history for line in self._lines(exchange))
        self.request, *actions = self._lines(turn)
        self.actions = "\n".join(actions)

    def _lines(self, exchange: Exchange) -> list[str]:
        lines = [f"User: {self._data(exchange.user)}"]
        for step in exchange.steps:
            if step.text and step.calls:
                lines.append(f"Assistant: {self._data(step.text)}")
            for call in step.calls:
                arguments = call.raw_arguments if call.arguments is None else call.arguments
                given = self._data(arguments) if call.arguments_recorded else "(arguments not recorded)"
                lines += [f"Call: {_inert(call.name)[1:-1]} {given}", f"Result: {self._result(call)}"]
        return [*lines, f"Reply: {'(none)' if exchange.reply is None else self._data(exchange.reply)}"]

    def _result(self, call: Call) -> str:
        if call.result is None:
            return "(not recorded)"
        try:
            value = json.loads(call.result.text)
        except (ValueError, RecursionError):
            value = call.result.text
        return ("(failed) " if call.failed else "") + self._data(value)

    def _data(self, value: object) -> str:
        text = _inert(value)
        if self._limit is None or len(text) <= self._limit:
            return text
        self.cuts += 1
        return f"{text[: self._limit]} ({len(text) - self._limit} more characters not shown)"


def _inert(value: object) -> str:
    """One line of JSON with no `<`, which opens both data tags and a chat template's own tokens."""
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text.translate({ord(char): f"\\u{ord(char):04x}" for char in "<\u2028\u2029\x85"})
