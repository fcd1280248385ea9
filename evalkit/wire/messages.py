"""Messages of any dialect, read into the one `Message`.

The dialects' shapes do not collide, and a gateway's log may mix them within a conversation. So nobody names a
dialect: each message and each part goes to the first reader that knows its shape.
"""

from collections.abc import Callable, Iterable
from typing import Any, get_args

from evalkit._util.text import one_line
from evalkit.records import BadInputError, Json
from evalkit.wire import ai_sdk, anthropic, bedrock, chat, gemini, langchain, pydantic_ai, responses
from evalkit.wire.content import Message, Part, Unknown, dumped

MESSAGE_READERS: tuple[Callable[[Json], list[Message] | None], ...] = (
    langchain.read_message,
    ai_sdk.read_message,
    pydantic_ai.read_message,
    responses.read_message,
)
"""For messages that are more than a `role` and its content. Each returns None for a shape not its own."""

PART_READERS: tuple[Callable[[str, Json], list[Part] | None], ...] = (
    ai_sdk.read_part,
    chat.read_part,
    anthropic.read_part,
    gemini.read_part,
    bedrock.read_part,
    langchain.read_part,
    responses.read_part,
)
"""Each is given a part's `type`, or "" where it has none, and the part."""

_PART_TYPES = frozenset(get_args(Part))


def read_messages(messages: Iterable[Json | Message]) -> list[Message]:
    """The messages with every part read. What no dialect knows becomes an `Unknown` part."""
    found: list[Message] = []
    for message in messages:
        if isinstance(message, Message):
            found.append(message)
        else:
            found += _read_message(message)
    for message in found:
        if not _PART_TYPES.issuperset(map(type, message.parts)):
            message.parts[:] = [read for part in message.parts for read in _read_part(part)]
    return found


def is_message(value: Any) -> bool:
    """Whether this is one message or Responses item, and not a record that holds some."""
    if not isinstance(value, dict) or "messages" in value or "request" in value:
        return False
    if "role" in value or ("from" in value and "value" in value):
        return True
    if "type" not in value and "kind" not in value:
        return False
    return any(reader(value) is not None for reader in MESSAGE_READERS)


def _read_message(message: Json) -> list[Message]:
    for reader in MESSAGE_READERS:
        found = reader(message)
        if found is not None:
            return found
    if message.get("role") is not None:
        return [chat.read_message(message)]
    if "parts" in message:  # Gemini's role is the user's unless it says otherwise
        return [chat.read_message({**message, "role": "user"})]
    if "type" in message:
        return [Message("assistant", [Unknown(f"an item of the type `{message['type']}`")], same_step=True)]
    raise BadInputError(f"a message has no `role`; its keys are {one_line(', '.join(message))}")


def _read_part(part: Any) -> list[Part]:
    if type(part) in _PART_TYPES:
        return [part]
    if not isinstance(part, dict):
        return [] if part is None else [dumped(part)]
    kind = str(part.get("type") or "")
    for reader in PART_READERS:
        found = reader(kind, part)
        if found is not None:
            return found
    if kind:
        return [Unknown(f"a content part of the type `{one_line(kind)}`")]
    keys = ", ".join(key for key, value in part.items() if value is not None)
    return [Unknown(f"a content part with the keys `{one_line(keys)}`")]
