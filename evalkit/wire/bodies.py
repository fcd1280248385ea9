"""What request and response bodies hold, whichever API they belong to."""

from collections.abc import Callable
from typing import Any

from evalkit.records import BadInputError, Conversation, Json, Step, Usage
from evalkit.wire import ai_sdk, anthropic, bedrock, chat, gemini, langchain, responses
from evalkit.wire.content import either_case, first, listed, parsed
from evalkit.wire.messages import is_message
from evalkit.wire.tools import read_tools
from evalkit.wire.transcript import Transcript

MESSAGE_KEYS = ("messages", "contents", "input", "prompt")
"""Where a request keeps its conversation."""
_SYSTEM_KEYS = ("system", "instructions", "systemInstruction", "system_instruction", "system_prompt")

RESPONSE_READERS: tuple[Callable[[Json], list[Json] | None], ...] = (
    chat.response_messages,
    responses.response_messages,
    gemini.response_messages,
    bedrock.response_messages,
    langchain.response_messages,
    ai_sdk.response_messages,
)
STREAM_JOINERS: tuple[Callable[[list[Json]], Json | None], ...] = (
    chat.join_stream,
    responses.join_stream,
    anthropic.join_stream,
    gemini.join_stream,
    bedrock.join_stream,
)
_CUT_SHORT = "the recorded stream stops before the response ends"


def read_request(request: Json) -> Conversation:
    """A request's system prompt and tools, its earlier exchanges, and the current one so far."""
    if not isinstance(request, dict):
        raise BadInputError("a request body must be a JSON object")
    return Transcript(request_messages(request)).conversation(read_tools(request_tools(request), "request"))


def read_response(response: Json) -> Step:
    """A response's text, calls and usage. Call ids are kept as sent, even blank or repeated."""
    exchanges = Transcript(response_messages(response) or []).exchanges
    steps = [step for exchange in exchanges for step in exchange.steps]
    reply = exchanges[-1].reply if exchanges else None  # it leaves out commentary
    return Step(
        text=reply or "\n".join(step.text for step in steps if step.text),
        calls=[call for step in steps for call in step.calls],
        usage=response_usage(response),
    )


def request_messages(request: Json) -> list[Json]:
    """Its messages or input items, led by the system prompt where that is a field of its own."""
    for key in MESSAGE_KEYS:
        given = request.get(key)
        if given is not None:
            break
    if isinstance(given, str) and key == "messages":
        given = parsed(given)  # tables keep a list as JSON text
    elif isinstance(given, str):
        given = [{"role": "user", "content": given}]
    elif isinstance(given, dict) and key == "contents":
        given = [given]
    elif isinstance(given, list) and len(given) == 1 and isinstance(given[0], list):
        given = given[0]  # LangChain sends a batch of one
    messages = listed(given, f"`{key}`")
    if request.keys().isdisjoint(_SYSTEM_KEYS) and "config" not in request:
        return messages
    system = first(request, *_SYSTEM_KEYS) or either_case(_config(request), "systemInstruction")
    if not system:
        return messages
    if isinstance(system, dict):
        system = system.get("parts", system)
    return [{"role": "system", "content": system}, *messages]


def request_tools(request: Json) -> Any:
    """Its tool definitions as they were sent; None when it has no list of them."""
    tools = first(request, "tools", "functions")
    if tools is None:
        tools = _config(request).get("tools")
    if tools is None and isinstance(request.get("toolConfig"), dict):
        tools = request["toolConfig"].get("tools")
    return tools


def _config(request: Json) -> Json:
    """Where Google's SDKs put the system prompt and the tools."""
    config = request.get("config")
    return config if isinstance(config, dict) else {}


def response_messages(response: Any) -> list[Json] | None:
    """What the model said, as messages; None when no dialect knows the shape, as with an error's body.

    Besides a body, loggers keep its one message, its choices, its items or its content parts alone.
    """
    if isinstance(response, list):
        if not response or not all(isinstance(item, dict) for item in response):
            return None
        if "message" in response[0] and "index" in response[0]:
            return chat.response_messages({"choices": response})
        if all(map(is_message, response)):
            return response
        if all("type" in item or "toolCallId" in item for item in response):
            return [{"role": "assistant", "content": response}]
        return None
    if not isinstance(response, dict):
        return None
    if response.get("role") in ("assistant", "model"):
        return [response]
    for reader in RESPONSE_READERS:
        messages = reader(response)
        if messages is not None:
            return messages
    return None


def response_error(response: Any) -> Any:
    """The error that a body with status 200 holds, at its top or in its first choice."""
    match response:
        case {"error": error} | [{"error": error}, *_] if error:
            return error
        case {"choices": [{"error": error}, *_]}:
            return error
    return None


def response_usage(response: Json) -> Usage:
    usage = response.get("usage") or either_case(response, "usageMetadata") or response  # Ollama's are bare

    def count(*keys: str) -> int:
        value = first(usage, *keys)
        return int(value) if isinstance(value, int | float) else 0

    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details")
    cached = details.get("cached_tokens") if isinstance(details, dict) else 0
    # Anthropic and Bedrock leave cached tokens out of the input's count.
    cache_read = count("cache_read_input_tokens", "cacheReadInputTokens")
    cache_written = count("cache_creation_input_tokens", "cacheWriteInputTokens")
    prompt = count("prompt_tokens", "promptTokenCount", "prompt_token_count", "prompt_eval_count")
    prompt = prompt or count("input_tokens", "inputTokens") + cache_read + cache_written
    completion = count("completion_tokens", "output_tokens", "outputTokens", "eval_count")
    # Gemini counts its reasoning only in the total.
    total = count("total_tokens", "totalTokenCount", "total_token_count")
    completion = completion or count("candidatesTokenCount", "candidates_token_count")
    return Usage(
        model=str(response.get("model") or either_case(response, "modelVersion") or ""),
        requests=1,
        prompt_tokens=prompt,
        cached_tokens=cached or cache_read or count("cachedContentTokenCount", "cached_content_token_count"),
        completion_tokens=max(completion, total - prompt) if prompt else completion,
    )


def join_stream(stream: Any) -> Json | None:
    """The body that a stream adds up to, from its text or a list of its chunks. None for anything else.

    A stream that broke off gives an error's body, since half an answer is not the agent's doing.
    """
    events = _events(stream)
    if not events or not all(isinstance(event, dict) for event in events):
        return None
    for event in events:
        if event.get("error") or event.get("type") == "error":
            return {"error": event.get("error") or event}
    for joiner in STREAM_JOINERS:
        body = joiner(events)
        if body is not None:
            return body or {"error": {"message": _CUT_SHORT}}
    return None


def _events(stream: Any) -> list[Any]:
    """Server-sent events, or Ollama's lines of JSON."""
    events: list[Any] = []
    chunks = stream if isinstance(stream, list) else [stream]
    for chunk in chunks:
        chunk = parsed(chunk)
        if not isinstance(chunk, str):
            events.append(chunk)
            continue
        for line in chunk.split("\n"):
            data = line.removeprefix("data:").strip()
            if line.startswith(("data:", "{")) and data not in ("", "[DONE]"):
                events.append(parsed(data))
    return events
