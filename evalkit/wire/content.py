"""What all dialects are read into: messages made of parts. Also the JSON helpers that their readers share."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from evalkit._util.hashing import digest
from evalkit.records import BadInputError, Call, Exchange, Json, Usage

MAX_DEPTH = 64
"""Levels of nesting in a log's tools and cases, which a run folder has to store."""

ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "model", "ai"), "assistant"),
    **dict.fromkeys(("tool", "function", "ipython"), "tool"),
}
TEXT_TYPES = frozenset(("text", "input_text", "output_text", "refusal"))
ATTACHMENTS = frozenset(
    ("image", "image_url", "input_image", "computer_screenshot", "audio", "input_audio", "video", "video_url")
) | {"file", "input_file", "document", "blob", "uri", "media", "image-data", "image-url", "file-data"}

_THINK_START = re.compile(r"\s*<(think|thinking)>")
_THINK_END = re.compile(r"(?<!`)</(think|thinking)>\s*")
_ENCODER = json.JSONEncoder(ensure_ascii=False)


class ToolOutput(NamedTuple):
    """A tool's answer, before it is paired with its call."""

    id: Any
    name: Any
    content: Any
    """None when it was not recorded."""
    failed: bool | None = None
    """The dialect's own flag, where it has one that decides."""
    complete: bool = True


class HostedCall(NamedTuple):
    """A call that the provider ran itself, such as a web search."""

    call: Call


class Instruction(NamedTuple):
    """Words that the model read and the user did not say, such as a harness's reminder."""

    text: str


class AddedTools(NamedTuple):
    """Tool definitions that joined the request's own in mid-conversation."""

    definitions: Any


class Unobserved(NamedTuple):
    """Something that the model saw and we cannot, such as an image."""

    kind: str


class Unknown(NamedTuple):
    """A part or key that no dialect understands. In the model's own message it may be a call."""

    description: str


class StepStart:
    """Divides a message that holds several of the model's responses."""


Part = str | Call | ToolOutput | HostedCall | Instruction | AddedTools | Unobserved | Unknown | StepStart


class Message(NamedTuple):
    role: str
    """`system`, `user`, `assistant` or `tool`."""
    parts: list[Any]
    """Each a `Part`. A dialect's reader may leave content parts as JSON, for `messages` to read."""
    same_step: bool = False
    """It belongs to the same response as the assistant message before it."""
    commentary: bool = False
    """Its words only say what the model is doing, and are no reply."""
    usage: Usage | None = None


def parsed(value: Any) -> Any:
    """JSON text as data; any other value as it is."""
    if isinstance(value, str):
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def dumped(value: Any) -> str:
    """Data as JSON text; text as it is."""
    return value if isinstance(value, str) else _ENCODER.encode(value)


def listed(value: Any, what: str) -> list[Json]:
    """A list of JSON objects, where a missing list is an empty one."""
    if value is None:
        return []
    if isinstance(value, list):
        for item in value:
            if not isinstance(item, dict):
                break
        else:
            return value
    raise BadInputError(f"{what} must be a list of objects")


def first(data: Json, *keys: str) -> Any:
    """The value under the first of these keys that has one."""
    for key in keys:
        value = data.get(key)
        if value is not None:
            return value
    return None


def either_case(data: Json, camel_case_key: str) -> Any:
    """A value that a REST API names in camelCase and its Python SDK in snake_case."""
    return first(data, camel_case_key, _snake_case(camel_case_key))


@cache
def _snake_case(key: str) -> str:
    return re.sub("[A-Z]", r"_\g<0>", key).lower()


def check_depth(value: Any, what: str) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        holders = [item for item in level if isinstance(item, dict | list)]
        if not holders:
            return
        level = []
        for holder in holders:
            level += holder.values() if isinstance(holder, dict) else holder
    raise BadInputError(f"{what} is nested more than {MAX_DEPTH} levels deep")


def as_parts(content: Any) -> list[Any]:
    """A message's content as a list. An object that is no content part is structured output."""
    if content is None:
        return []
    if isinstance(content, list):
        return list(content)
    if isinstance(content, dict) and (content.keys() == {"text"} or str(content.get("type")) in TEXT_TYPES):
        return [content]
    return [dumped(content)]


def text_of(content: Any) -> str:
    """Content as text: the words of its text parts, or the JSON of any other data."""
    words = []
    for part in as_parts(content):
        if isinstance(part, dict):
            part = first(part, "text", "refusal")
        if not isinstance(part, str):
            return dumped(content)
        words.append(part)
    return "\n".join(filter(None, words))


def without_reasoning(text: str) -> str:
    """A reply without the `<think>` blocks that open it. A chat template may have written the opening tag."""
    if "think" not in text:
        return text
    start = 0
    for closing in _THINK_END.finditer(text):
        opens_later = text.find(f"<{closing[1]}>", start, closing.start()) >= 0
        if opens_later and not _THINK_START.match(text, start):
            break  # the reply is about such tags
        start = closing.end()
    return "" if _THINK_START.match(text, start) else text[start:]


def make_call(call_id: Any, name: Any, arguments: Any, *, recorded: bool = True) -> Call:
    """A call whose arguments are JSON text or data. None stands for no arguments."""
    return Call(
        id=str(call_id or ""),
        name=str(name or ""),
        raw_arguments="" if arguments is None else dumped(arguments),
        arguments_recorded=recorded,
    )


def steps_to_write(exchange: Exchange) -> Iterator[tuple[str, dict[str, Call]]]:
    """Each step's text and calls by id. Providers refuse blank and repeated ids, so those are replaced."""
    used: set[str] = set()
    for step in exchange.steps:
        calls = {}
        for call in step.calls:
            fresh = call.id and call.id not in used
            key = call.id if fresh else "call_" + digest([exchange.user, len(used)], 12)
            used.add(key)
            calls[key] = call
        yield step.text, calls
    if exchange.reply is not None and not exchange.steps:
        yield exchange.reply, {}


def arguments_to_write(call: Call) -> str:
    return call.raw_arguments.strip() or "{}"
