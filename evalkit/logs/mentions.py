"""Signs of calls anywhere in a record, which guard against the calls that its format's reader misses.

A reader takes what it knows. Whatever else looks like a call must name one of the calls that were read, or
the turn's calls are unobserved.
"""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from evalkit._util.text import one_line
from evalkit.records import Call, Json
from evalkit.wire.content import first, parsed

_NOT_CALLS = re.compile(
    r"(tools|functions|case|policy|tool_?(choice|config|definitions|schemas?)|function_?declarations)$"
    r"|(available|allowed|offered|expected|reference|gold|ground_?truth|target|label)"
    r"|(tool|function)_?(use_?)?(response|result)$",
    re.I,
)
"""Definitions, labels, and a tool's own data."""
_CALLS = re.compile(
    r"(tool|function)s?_?(calls?|called|uses?|used|invocations?|executions?|runs?)$"
    r"|(called|used|invoked|executed)_?(tool|function)s?$|^calls$|intermediate_?steps",
    re.I,
)
_STEPS = re.compile(r"(steps|actions|trajectory|trace|events|spans|tool_?(results|outputs))$", re.I)
_TOOL_KEYS = ("tool", "tool_name", "toolName", "function_name", "functionName")
_NAME_KEYS = ("name", "action", "function")
_ARGUMENT_KEYS = frozenset(("arguments", "args", "kwargs", "input", "params", "action_input"))
_ID_KEYS = ("call_id", "tool_call_id", "toolCallId", "tool_use_id", "id")
_NOT_THE_MODEL = ("system", "developer", "user", "tool", "function")


class Mention(NamedTuple):
    """Something in a record that may be a call."""

    where: str
    """Its place, as a warning names it."""
    name: str = ""
    """Empty when it names no tool."""
    id: str = ""
    only_if_tool: bool = False
    """It is a bare name, such as a span's, which matters only when a tool has that name."""


def mentions_in(data: Json, owner: str, skip: Collection[str] = ()) -> list[Mention]:
    """Those under the keys of `data`, but for `skip`. `owner` names the data, as in "the record's"."""
    found: dict[Mention, None] = {}
    for key, value in data.items():
        if key in skip or not value:
            continue
        if isinstance(value, str) and value.startswith(("{", "[")):  # tables keep data as JSON text
            value = parsed(value)
        if key in _TOOL_KEYS and isinstance(value, str):
            found[Mention(f"{owner} `{key}`", value)] = None
        for name, call_id in _calls_under(key, value):
            found[Mention(f"{owner} `{one_line(key)}`", name, call_id)] = None
    return list(found)


class CallsRead:
    """The calls that were read from a conversation, to check its mentions against."""

    def __init__(self, calls: list[Call], tools: Collection[str]) -> None:
        self._tools = tools
        self._ids = {call.id for call in calls if call.id}
        # An MCP tool is called as `mcp__server__tool`, and mentioned with or without its server.
        self._names = {name for call in calls for name in (call.name, call.name.rpartition("__")[2])}

    def accounts_for(self, mention: Mention) -> bool:
        if mention.only_if_tool and mention.name not in self._tools:
            return True
        if not mention.name:
            return bool(self._names)
        return mention.name in self._names or mention.id in self._ids


@lru_cache(maxsize=4096)
def _holds(key: str) -> Literal["no calls", "calls", "steps", "anything"]:
    if _NOT_CALLS.match(key):
        return "no calls"
    if _CALLS.search(key):
        return "calls"
    return "steps" if _STEPS.search(key) else "anything"


def _calls_under(key: str, value: Any) -> Iterator[tuple[str, str]]:
    """The name and id of each thing that looks like a call."""
    holds = _holds(key)
    if holds == "no calls":
        return
    if holds == "calls" and isinstance(value, list) and value:
        yield "", ""  # some call was made, whether or not we can tell which
    is_listed = holds != "anything"
    for item in value if isinstance(value, list) else [value]:
        if isinstance(item, list):
            yield from _calls_under("", item)
        elif isinstance(item, str) and is_listed and isinstance(value, list):
            yield item, ""
        elif isinstance(item, dict) and item.get("role") not in _NOT_THE_MODEL:
            yield from _calls_in(item, is_listed)


def _calls_in(item: Json, is_listed: bool) -> Iterator[tuple[str, str]]:
    """In a list of calls or steps a name is enough. Elsewhere it takes arguments too."""
    name = first(item, *_TOOL_KEYS)
    if name is None and (is_listed or not _ARGUMENT_KEYS.isdisjoint(item)):
        name = first(item, *_NAME_KEYS)
    if name and isinstance(name, str):
        yield name, str(first(item, *_ID_KEYS) or "")
        return
    for key, value in item.items():
        if value and isinstance(value, dict | list):
            yield from _calls_under(key, value)
