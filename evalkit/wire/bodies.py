"""What request and response bodies hold, whichever API they belong to."""

from typing import Any

from evalkit.records import BadInputError, Conversation, Json, Step, Usage
from evalkit.wire.content import listed
from evalkit.wire.tools import read_tools
from evalkit.wire.transcript import Transcript


def request_messages(request: Json) -> list[Json]:
    """Its messages or input items, led by the system prompt where that is a field of its own."""
    key = "messages" if "messages" in request else "input"
    given = request.get(key)
    if key == "input" and isinstance(given, str):
        given = [{"role": "user", "content": given}]
    messages = listed(given, f"`{key}`")
    system = request.get("system") or request.get("instructions")
    return [{"role": "system", "content": system}, *messages] if system else messages


def request_tools(request: Json) -> Any:
    return request["tools"] if request.get("tools") is not None else request.get("functions")


def response_messages(response: Json) -> list[Json]:
    """The model's message or output items; none in an error's body."""
    if "choices" in response:
        first = [choice.get("message") or {} for choice in listed(response["choices"], "`choices`")[:1]]
        return [{**message, "role": "assistant"} for message in listed(first, "`message`")]
    if "output" in response:
        return listed(response["output"], "`output`")
    return [response] if response.get("role") == "assistant" else []


def response_usage(response: Json) -> Usage:
    usage = response.get("usage") or {}
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or {}
    cache_read = usage.get("cache_read_input_tokens") or 0  # Anthropic leaves these out of input_tokens
    uncounted = cache_read + (usage.get("cache_creation_input_tokens") or 0)
    return Usage(
        model=str(response.get("model") or ""),
        requests=1,
        prompt_tokens=usage.get("prompt_tokens") or (usage.get("input_tokens") or 0) + uncounted,
        cached_tokens=details.get("cached_tokens") or cache_read,
        completion_tokens=usage.get("completion_tokens") or usage.get("output_tokens") or 0,
    )


def conversation(request: Json) -> Conversation:
    """A request's system prompt and tools, its earlier exchanges, and the current one so far."""
    if not isinstance(request, dict):
        raise BadInputError("a request body must be a JSON object")
    return Transcript(request_messages(request)).conversation(read_tools(request_tools(request), "request"))


def step(response: Json) -> Step:
    """A response's text, calls and usage. Call ids are kept as sent, even blank or repeated."""
    steps = [
        step for exchange in Transcript(response_messages(response)).exchanges for step in exchange.steps
    ]
    return Step(
        text="\n".join(step.text for step in steps if step.text),
        calls=[call for step in steps for call in step.calls],
        usage=response_usage(response),
    )
