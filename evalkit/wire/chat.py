"""OpenAI Chat Completions."""

from evalkit.records import Exchange, Json, Tool
from evalkit.wire import writing as wire
from evalkit.wire.bodies import conversation, step

__all__ = ["conversation", "definition", "messages", "step"]


def definition(tool: Tool) -> Json:
    return {"type": "function", "function": wire.function(tool)}


def messages(exchange: Exchange) -> list[Json]:
    """The user's message, then each step with the results that were recorded."""
    written: list[Json] = [{"role": "user", "content": exchange.user}] if exchange.user else []
    for text, calls in wire.steps(exchange):
        message: Json = {"role": "assistant", "content": text or (None if calls else "")}
        if calls:
            message["tool_calls"] = [
                {
                    "id": key,
                    "type": "function",
                    "function": {"name": call.name, "arguments": wire.arguments(call)},
                }
                for key, call in calls.items()
            ]
        written.append(message)
        written += [
            {"role": "tool", "tool_call_id": key, "content": call.result.text}
            for key, call in calls.items()
            if call.result
        ]
    return written
