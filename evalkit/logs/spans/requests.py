"""What a span recorded of a request to a model, under each attribute convention."""

from dataclasses import dataclass
from typing import Any

from evalkit.logs.spans.span import Span, indexed
from evalkit.records import Json, Usage
from evalkit.wire.bodies import request_messages, request_tools, response_messages
from evalkit.wire.content import parsed
from evalkit.wire.transcript import ROLES


@dataclass(eq=False)
class Request:
    span: Span
    sent: list[Json]
    answer: list[Json]
    tools: list[Json] | None


def read_request(span: Span) -> Request | None:
    """None when the span holds no messages."""
    if span.kind in ("tool", "aside"):
        return None
    sent: list[Json] = []
    answer: list[Json] = []
    tools = None
    for convention in (_openinference, _genai, _numbered, _events, _google, _bodies):
        its_sent, its_answer, its_tools = convention(span)
        sent, answer, tools = sent or _known(its_sent), answer or _known(its_answer), tools or its_tools
        if sent and answer and tools:
            break
    if system := parsed(span.get("gen_ai.system_instructions")):
        sent = [{"role": "system", "content": system}, *sent]
    return Request(span, sent, answer, tools or None) if sent or answer else None


def read_usage(span: Span) -> Usage:
    def count(openinference: str, *genai: str) -> int:
        return int(span.get(f"llm.token_count.{openinference}", *(f"gen_ai.usage.{n}" for n in genai)) or 0)

    return Usage(
        model=str(span.get("llm.model_name", "gen_ai.response.model", "gen_ai.request.model") or ""),
        started=span.start,
        seconds=max(span.end - span.start, 0),
        requests=1,
        prompt_tokens=count("prompt", "input_tokens", "prompt_tokens"),
        cached_tokens=count(
            "prompt_details.cache_read", "cache_read.input_tokens", "cache_read_input_tokens"
        ),
        completion_tokens=count("completion", "output_tokens", "completion_tokens"),
    )


_Found = tuple[Any, Any, Any]
"""The messages sent, the messages answered, and the tool definitions."""


def _known(messages: Any) -> list[Json]:
    """Without the messages whose words were left out, or whose role a framework made up."""
    found = []
    for item in messages if isinstance(messages, list) else ():
        if isinstance(item, dict) and {"type": "text"} not in (item.get("parts") or ()):
            role = str(item.get("role")).lower()
            if role in ROLES or "type" in item:
                found.append(item)
            elif "response" in role or "result" in role:  # what its code printed; the model read that
                found.append({**item, "role": "system"})
    return found


def _openinference(span: Span) -> _Found:
    def message(item: Json, role: str | None) -> Json:
        parts = [
            {"type": part.get("message_content.type", "text"), "text": part.get("message_content.text")}
            for part in indexed(item, "message.contents")
        ]
        parts += [{"type": "text", "text": part.get("")} for part in indexed(item, "message.content")]
        calls = [
            _call(call, "tool_call.id", "tool_call.function.") for call in indexed(item, "message.tool_calls")
        ]
        if "message.function_call_name" in item:
            name, arguments = (
                item["message.function_call_name"],
                item.get("message.function_call_arguments_json"),
            )
            calls.append({"name": name, "arguments": arguments})
        answers = item.get("message.tool_call_id")  # Anthropic's results come under the role `user`
        return {
            "role": "tool" if answers and not calls else item.get("message.role", role),
            "content": item.get("message.content", parts or None),
            "name": item.get("message.name"),
            "tool_call_id": answers,
            "tool_calls": calls,
        }

    tools = [parsed(item.get("tool.json_schema")) for item in indexed(span.attributes, "llm.tools")]
    if not tools and isinstance(settings := parsed(span.get("llm.invocation_parameters")), dict):
        tools = request_tools(settings)
    answer = [message(item, "assistant") for item in indexed(span.attributes, "llm.output_messages")]
    hidden = not any(item["content"] is not None or item["tool_calls"] for item in answer)
    return (
        [message(item, None) for item in indexed(span.attributes, "llm.input_messages")],
        [] if hidden and "output.value" not in span.attributes else answer,
        tools,
    )


def _genai(span: Span) -> _Found:
    names = ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.tool.definitions")
    sent, answer, tools = (parsed(span.get(name)) for name in names)
    return sent, answer, tools if isinstance(tools, list) else None


def _numbered(span: Span) -> _Found:
    """The earlier GenAI convention: `gen_ai.prompt.0.role` and so on."""

    def messages(prefix: str, role: str) -> list[Json]:
        found = []
        for item in indexed(span.attributes, prefix):
            calls = [_call(call, "id", "") for call in indexed(item, "tool_calls")]
            found.append({"role": role, **item, "content": _parts(item.get("content")), "tool_calls": calls})
        return found

    tools = indexed(span.attributes, "llm.request.functions")
    return messages("gen_ai.prompt", "user"), messages("gen_ai.completion", "assistant"), tools


def _events(span: Span) -> _Found:
    """The GenAI convention that gives each message an event."""
    sent, answer = [], []
    for name, details in span.events:
        choice = name == "gen_ai.choice"
        if choice or (name.startswith("gen_ai.") and name.endswith(".message")):
            body = parsed(details.get("message")) if choice else None
            if not isinstance(body, dict):
                prefix = "message." if any(key.startswith("message.") for key in details) else ""
                calls = [_call(call, "id", "function.") for call in indexed(details, f"{prefix}tool_calls")]
                body = {
                    "content": _parts(details.get(f"{prefix}content", details.get("message"))),
                    "tool_calls": calls or parsed(details.get(f"{prefix}tool_calls")),
                    "tool_call_id": details.get("id"),
                }
            if choice:
                answer.append({**body, "role": "assistant"})
            else:
                sent.append({**body, "role": name.split(".")[1]})
    return sent, answer, None


def _google(span: Span) -> _Found:
    """Google's agent kit records Gemini bodies beside its GenAI attributes."""
    request, response = (parsed(span.get(f"gcp.vertex.agent.llm_{name}")) for name in ("request", "response"))
    if not isinstance(request, dict) or not isinstance(response, dict) or not request.get("contents"):
        return None, None, None
    config = request.get("config") or {}
    system = {"role": "system", "content": config.get("system_instruction")}
    return [system, *request["contents"]], [response.get("content")], config.get("tools")


def _bodies(span: Span) -> _Found:
    """A model span whose input and output are the API's own bodies."""
    if span.kind != "model":
        return None, None, None
    request, response = parsed(span.get("input.value")), parsed(span.get("output.value"))
    answer = response_messages(response) if isinstance(response, dict) else None
    if not isinstance(request, dict):
        return request, answer, None
    given = request.get("messages", request.get("input"))
    readable = isinstance(given, list) and all(isinstance(item, dict) for item in given)
    return request_messages(request) if readable else None, answer, request_tools(request)


def _call(item: Json, id_key: str, prefix: str) -> Json:
    name, arguments = (item.get(prefix + key, item.get(f"function.{key}")) for key in ("name", "arguments"))
    return {"id": item.get(id_key), "name": name, "arguments": arguments}


def _parts(content: Any) -> Any:
    """Content parts that were recorded as JSON text; other text stays text."""
    parts = parsed(content)
    keys = {"type", "text", "toolUse", "toolResult"}
    is_parts = (
        isinstance(parts, list) and parts and all(isinstance(p, dict) and p.keys() & keys for p in parts)
    )
    return parts if is_parts else content
