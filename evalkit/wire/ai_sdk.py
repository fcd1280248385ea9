"""The Vercel AI SDK's model messages and UI messages (versions 4 to 6), and Mastra's, which build on them."""

from typing import Any

from evalkit.records import Json
from evalkit.wire import chat
from evalkit.wire.content import (
    HostedCall,
    Message,
    Part,
    StepStart,
    ToolOutput,
    Unobserved,
    as_parts,
    dumped,
    first,
    listed,
    make_call,
)

_OUTPUT_TYPES = ("text", "json", "content", "error-text", "error-json", "execution-denied")
_NOTHING_SAID = ("tool-approval-request", "tool-approval-response", "redacted-reasoning")
_STEP_KEYS = ("finishReason", "toolCalls", "toolResults", "stepType", "stepNumber")
_DENIED = "The call was denied."


def read_message(message: Json) -> list[Message] | None:
    """A UI message of version 4, or Mastra's, which holds one as its `content`. `chat` reads the others."""
    content = message.get("content")
    is_mastra = isinstance(content, dict) and "format" in content and "parts" in content
    fields: Json = content if is_mastra else message  # type: ignore[assignment]
    repeats_its_text = fields.get("parts") and fields.get("content")
    if "role" not in message or not (is_mastra or repeats_its_text or fields.get("toolInvocations")):
        return None
    parts = as_parts(fields.get("parts") or fields.get("content"))
    if not any(isinstance(part, dict) and part.get("type") == "tool-invocation" for part in parts):
        invocations = listed(fields.get("toolInvocations"), "`toolInvocations`")
        parts = [{"type": "tool-invocation", "toolInvocation": item} for item in invocations] + parts
    if fields.get("experimental_attachments"):
        parts.append(Unobserved("attachment"))
    return [chat.read_message({"role": message["role"], "content": parts})]


def read_part(kind: str, part: Json) -> list[Part] | None:
    if kind == "step-start":
        return [StepStart()]
    if kind in _NOTHING_SAID or kind.startswith("data-"):  # a data part is for the page, not the model
        return []
    if kind in ("source", "source-url", "source-document"):
        return [Unobserved("search results")]
    if kind == "tool-invocation":
        return _invocation(part["toolInvocation"].get("toolName"), part["toolInvocation"])
    if "toolCallId" not in part:
        return None
    call_id, name = part["toolCallId"], part.get("toolName")
    if "state" in part and (kind.startswith("tool-") or kind == "dynamic-tool"):
        return _invocation(name or kind.removeprefix("tool-"), part)
    if kind in ("tool-call", ""):
        return [_call(name, part)]
    if kind == "tool-result":
        return [_output(call_id, name, part)]
    if kind == "tool-error":
        return [ToolOutput(call_id, name, part.get("error") or "", failed=True)]
    return None


def response_messages(response: Json) -> list[Json] | None:
    """The result of `generateText` and its like, or of one request that it made."""
    said = response.get("response")
    if isinstance(said, dict) and said.get("messages"):
        return listed(said["messages"], "`messages`")
    if response.get("steps"):
        return step_messages(response)
    return step_messages({"steps": [response]}) if "finishReason" in response else None


def step_messages(holder: Json) -> list[Json] | None:
    """Its `steps` as messages; None when it has none, or they are another framework's."""
    steps = holder.get("steps")
    if not isinstance(steps, list) or not all(map(_is_step, steps)):
        return None
    messages = []
    for step in steps:
        parts = step.get("content")
        if parts is None:
            parts = as_parts(step.get("text") or step.get("object"))
            parts += [{**call, "type": "tool-call"} for call in step.get("toolCalls") or ()]
            parts += [{**result, "type": "tool-result"} for result in step.get("toolResults") or ()]
        messages.append({"role": "assistant", "content": parts})
    return messages


def _is_step(step: Any) -> bool:
    if not isinstance(step, dict):
        return False
    return isinstance(step.get("content"), list) or not step.keys().isdisjoint(_STEP_KEYS)


def _call(name: Any, part: Json) -> Part:
    call = make_call(part.get("toolCallId"), name, first(part, "input", "args", "rawInput"))
    return HostedCall(call) if part.get("providerExecuted") else call


def _invocation(name: Any, part: Json) -> list[Part]:
    """A UI part holds a call and, once the tool has run, its result."""
    call_id, state = part.get("toolCallId"), part.get("state")
    parts = [_call(name, part)]
    if state in ("result", "output-available"):
        failed = bool(part.get("isError") or part.get("errorText"))
        output = dumped(first(part, "output", "result", "errorText"))
        parts.append(ToolOutput(call_id, name, output, failed or None))
    elif state in ("output-error", "output-denied", "error"):
        parts.append(ToolOutput(call_id, name, part.get("errorText") or _DENIED, failed=True))
    return parts


def _output(call_id: Any, name: Any, part: Json) -> ToolOutput:
    output = first(part, "output", "result")
    failed = bool(part.get("isError"))
    if isinstance(output, dict) and output.get("type") in _OUTPUT_TYPES:
        if output["type"] == "execution-denied":
            output, failed = output.get("reason") or _DENIED, True
        elif "value" in output:
            output, failed = output["value"], output["type"].startswith("error")
    return ToolOutput(call_id, name, "null" if output is None else output, failed or None)
