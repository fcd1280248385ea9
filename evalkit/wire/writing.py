"""What writing an exchange for any API has in common."""

from collections.abc import Iterator

from evalkit._util.hashing import digest
from evalkit.records import Call, Exchange, Json, Tool


def function(tool: Tool) -> Json:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def steps(exchange: Exchange) -> Iterator[tuple[str, dict[str, Call]]]:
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


def arguments(call: Call) -> str:
    return call.raw_arguments.strip() or "{}"
