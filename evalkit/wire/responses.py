"""OpenAI Responses."""

from evalkit.records import Exchange, Json, Tool
from evalkit.wire import writing as wire
from evalkit.wire.bodies import conversation, step

__all__ = ["conversation", "definition", "messages", "step"]


def definition(tool: Tool) -> Json:
    """Not strict: this API would otherwise make every optional parameter required."""
    return {"type": "function", **wire.function(tool), "strict": False}


def messages(exchange: Exchange) -> list[Json]:
    """The user's message, then each step with the results that were recorded, as input items."""
    items: list[Json] = [{"role": "user", "content": exchange.user}] if exchange.user else []
    for text, calls in wire.steps(exchange):
        if text or not calls:
            items.append({"role": "assistant", "content": text})
        items += [
            {"type": "function_call", "call_id": key, "name": call.name, "arguments": wire.arguments(call)}
            for key, call in calls.items()
        ]
        items += [
            {"type": "function_call_output", "call_id": key, "output": call.result.text}
            for key, call in calls.items()
            if call.result
        ]
    return items
