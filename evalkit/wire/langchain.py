"""LangChain's messages, as `model_dump`, `messages_to_dict` and `dumpd` write them in Python and JS."""

from typing import Any

from evalkit.records import Json
from evalkit.wire import chat
from evalkit.wire.content import HostedCall, Instruction, Message, Part, ToolOutput, text_of

_ROLES = {"system": "system", "human": "user", "ai": "assistant", "tool": "tool", "function": "tool"}
_PROVIDER_KEYS = ("tool_calls", "function_call", "refusal")


def as_chat(message: Any) -> Json | None:
    """The same message with a `role`; None for anything that is no LangChain message."""
    if not isinstance(message, dict):
        return None
    kind = message.get("type")
    fields: Any = message
    if kind == "constructor" and isinstance(message.get("id"), list) and message["id"]:
        kind, fields = message["id"][-1], message.get("kwargs")
    elif "content" not in message:
        fields = message.get("data")
    if not isinstance(kind, str) or not isinstance(fields, dict) or "content" not in fields:
        return None
    kind = kind.removesuffix("Chunk").removesuffix("Message").lower()
    role = fields.get("role") if kind == "chat" else _ROLES.get(kind)
    if role is None:
        return None
    # A tool message's `id` is its own, and must not be taken for its call's.
    return {**fields, "role": role, "type": None, "id": None}


def read_message(message: Json) -> list[Message] | None:
    if message.get("role") is None:
        converted = as_chat(message)
    else:  # Langfuse gives them roles
        converted = message if message.get("additional_kwargs") else None
    if converted is None:
        return None
    if not converted.get("tool_calls") and not converted.get("invalid_tool_calls"):
        # Older versions keep the calls only as the provider sent them.
        extras = converted.get("additional_kwargs") or {}
        converted = converted | {key: extras[key] for key in _PROVIDER_KEYS if key in extras}
    return [chat.read_message(converted)]


def read_part(kind: str, part: Json) -> list[Part] | None:
    """Its standard content blocks, where other dialects do not spell them alike."""
    if kind == "invalid_tool_call":
        return [chat.read_call(part)]
    if kind == "server_tool_call":
        return [HostedCall(chat.read_call(part))]
    if kind == "server_tool_result":
        failed = part.get("status") == "error" or None
        return [ToolOutput(part.get("tool_call_id"), None, part.get("output"), failed, complete=False)]
    if kind == "text-plain" and part.get("text"):
        return [Instruction(text_of(part["text"]))]
    return None


def response_messages(response: Json) -> list[Json] | None:
    """An `LLMResult`, which holds a list of generations for each prompt, or one message."""
    if as_chat(response):
        return [response]
    generation = response.get("generations")
    while isinstance(generation, list) and generation:
        generation = generation[0]
    if not isinstance(generation, dict):
        return None
    return [generation.get("message") or {"role": "assistant", "content": generation.get("text")}]
