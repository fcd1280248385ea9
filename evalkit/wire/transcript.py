"""Messages in, exchanges out.

One reader takes Chat Completions messages, Responses items, Anthropic blocks and OTel GenAI parts. Their
shapes do not collide, and a gateway's log may mix them within a conversation.
"""

from collections.abc import Iterable
from typing import Any

from evalkit.records import BadInputError, Call, Conversation, Exchange, Json, Result, Setup, Step, Tool
from evalkit.wire.content import (
    dumped,
    listed,
    part_text,
    read_call,
    text_of,
    typed_part,
    without_reasoning,
)
from evalkit.wire.results import read_result

ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_CALL_ITEMS = ("function_call", "custom_tool_call")
_CALL_PARTS = ("tool_use", "tool_call")
_HOSTED_PARTS = ("server_tool_use", "mcp_tool_use")
_ID_KEYS = ("tool_call_id", "tool_use_id", "call_id", "id")
_RESULT_KEYS = ("content", "response", "result")
_REACH = 256
"""How many earlier unanswered calls a late result may still belong to."""


class Transcript:
    """A conversation, built message by message."""

    def __init__(self, messages: Iterable[Json] = (), *, log: bool = False) -> None:
        """A `log` also keeps the calls that the provider ran itself, and results whose call is missing."""
        self.system: list[str] = []
        self.exchanges: list[Exchange] = []
        self.hosted: set[str] = set()
        self._log, self._same_turn = log, False
        self._waiting: list[Call] = []  # calls with no result yet, latest step first
        self._open: Step | None = None  # the step that a further Responses item would belong to
        self.extend(messages)

    def extend(self, messages: Iterable[Json], *, same_turn: bool = False) -> None:
        """`same_turn` says that the messages only answer the last step, whatever their roles and ids."""
        self._open, self._same_turn = None, same_turn
        for message in messages:
            if message.get("role") is None and message.get("type") is not None:
                self._item(str(message["type"]), message)
            else:
                self._message(message)

    def instruct(self, content: Any) -> None:
        if (text := text_of(content)) and text not in self.system:
            self.system.append(text)

    @property
    def system_prompt(self) -> str:
        return "\n\n".join(self.system)

    def conversation(self, tools: list[Tool]) -> Conversation:
        *history, current = self.exchanges or [Exchange()]
        setup = Setup(system_prompt=self.system_prompt, tools=tools)
        return Conversation(setup=setup, history=history, **dict(current))

    def _message(self, message: Json) -> None:
        role = ROLES.get(str(message.get("role")).lower())
        if role is None:
            raise BadInputError(f"a message has the role {message.get('role')!r}, which is not a known role")
        content = _content(message)
        has_results = _has_results(content)
        if has_results or (isinstance(content, list) and role != "tool"):
            content = [typed_part(part) for part in content]
        if role == "system":
            self.instruct(content)
        elif role == "assistant":
            self._assistant(message, content)
        elif has_results:
            self._results(role, content)
        elif role == "user":
            self._user(_words(content))
            if isinstance(content, list) and self.exchanges:
                kinds = [str(part.get("type")) for part in content if isinstance(part, dict)]
                self.exchanges[-1].unobserved += [kind for kind in kinds if not kind.endswith("text")]
        else:
            self._answer(message, content)

    def _results(self, role: str, parts: list[Any]) -> None:
        """A user's text beside the results starts a turn, unless it is a harness's `<system...>` reminder."""
        for part in filter(_is_result, parts):
            absent = "" if part["type"] == "tool_result" else None  # Anthropic omits an empty result
            self._answer(part, next((part[key] for key in _RESULT_KEYS if key in part), absent))
        if role == "user" and (words := _words(parts)) and not words.lstrip().startswith("<system"):
            self._user(words)

    def _user(self, text: str) -> None:
        self._open = None
        if self._same_turn:
            self.instruct(text)
        elif self.exchanges and not self.exchanges[-1].steps:  # one turn answers messages sent in a row
            self.exchanges[-1].user += "\n" + text
        else:
            self.exchanges.append(Exchange(user=text, steps=[]))

    def _assistant(self, message: Json, content: Any) -> None:
        calls = [read_call(call) for call in listed(message.get("tool_calls"), "`tool_calls`")]
        if legacy := message.get("function_call"):
            calls.append(read_call({"function": legacy}))
        parts = [part for part in content if isinstance(part, dict)] if isinstance(content, list) else []
        if not calls:  # some frameworks repeat each call among the content parts
            calls = [read_call(part) for part in parts if part.get("type") in _CALL_PARTS]
        for part in parts:
            if part.get("type") in _HOSTED_PARTS:
                self._hosted(read_call(part))
            elif part.get("type") == "mcp_tool_result":
                self._answer(part, part.get("content"))
        if message.get("type") != "message" or (self._open and self._open.calls):
            self._open = None
        self._say(without_reasoning(_words(content)) or text_of(message.get("refusal")), calls)

    def _item(self, kind: str, item: Json) -> None:
        if kind in _CALL_ITEMS:
            self._say("", [read_call(item)])
        elif kind.endswith("_call_output"):
            self._answer(item, item.get("output"))
        elif kind.endswith("_call"):
            arguments = item.get("arguments") or item.get("action") or {}
            name = str(item.get("name") or kind.removesuffix("_call"))
            call = Call(id=str(item.get("id") or ""), name=name, raw_arguments=dumped(arguments))
            if outcome := item.get("error") or item.get("output") or item.get("results"):
                call.result = read_result(outcome, bool(item.get("error")) or None)
            self._hosted(call)

    def _hosted(self, call: Call) -> None:
        if self._log:
            self.hosted.add(call.name)
            self._say("", [call])
            self._open = None

    def _say(self, text: str, calls: list[Call]) -> None:
        if not self.exchanges:
            self.exchanges.append(Exchange(steps=[]))
        exchange, step = self.exchanges[-1], self._open
        if step is None:
            step = self._open = Step(text=text, calls=calls, narrowings=[])
            exchange.steps.append(step)
            self._waiting = calls + self._waiting[:_REACH]
        else:
            self._waiting[len(step.calls) : len(step.calls)] = calls
            step.text = "\n".join(filter(None, (step.text, text)))
            step.calls += calls
        if not step.calls or exchange.reply is not None:
            exchange.reply = None if step.calls else step.text

    def _answer(self, message: Json, content: Any) -> None:
        """Give a result to its call: by id, latest step first; else by the tool's name; else in order."""
        self._open = None
        key = next((message[key] for key in _ID_KEYS if message.get(key) is not None), "")
        waiting, wanted, name = self._waiting, str(key), message.get("name")
        places = [place for place, call in enumerate(waiting) if call.id == wanted]
        if not places:
            places = [
                place for place, call in enumerate(waiting) if self._same_turn or not (wanted and call.id)
            ]
        if places:
            call = waiting.pop(next((place for place in places if waiting[place].name == name), places[0]))
            call.result = _result(message, content)
        elif self._log:  # the model still read it
            self.instruct(content)


def unanswered(messages: list[Json]) -> list[Json]:
    """The messages after the model's last one."""
    for place in reversed(range(len(messages))):
        role, kind = ROLES.get(str(messages[place].get("role")).lower()), messages[place].get("type")
        if role == "assistant" or kind in _CALL_ITEMS:
            return messages[place + 1 :]
    return [
        message for message in messages if message.get("role") != "user" or _has_results(_content(message))
    ]


def _result(message: Json, content: Any) -> Result | None:
    flag = message.get("is_error") or message.get("isError") or message.get("error")
    if content is None and not flag:
        return None
    flagged = True if flag or message.get("status") == "error" else message.get("isError")
    return read_result(flag if content is None and flag is not True else content, flagged)


def _content(message: Json) -> Any:
    return message.get("content", message.get("parts"))


def _has_results(content: Any) -> bool:
    return isinstance(content, list) and any(_is_result(typed_part(part)) for part in content)


def _is_result(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in ("tool_result", "tool_call_response")


def _words(content: Any) -> str:
    """What a person or the model said, without reasoning, calls and results."""
    if not isinstance(content, list):
        return text_of(content)
    return "\n".join(filter(None, (part if isinstance(part, str) else part_text(part) for part in content)))
