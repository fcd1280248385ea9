"""The attributes of an LLM span: the messages and tools that the chat model saw, and its answer."""

import json

from evalkit.phoenix.spans import Attributes, common
from evalkit.phoenix.text import clip
from evalkit.records import Exchange, Json, Step, Turn
from evalkit.wire import chat

_REPEATED_TOOLS = 50
"""A longer list of tools is not stored again on the next step of the turn while it stays the same."""


def llm_attributes(turn: Turn, number: int, metadata: Json) -> Attributes:
    step = turn.steps[number]
    prompt = turn.setup.system_prompt
    seen: list[Json] = [{"role": "system", "content": prompt}] if prompt else []
    for exchange in (*turn.history, Exchange(user=turn.user, steps=turn.steps[:number])):
        seen += chat.messages(exchange)
    calls = [{"id": c.id, "function": {"name": c.name, "arguments": c.raw_arguments}} for c in step.calls]
    said = step.text or "\n".join(f"{call.name}({call.raw_arguments})" for call in step.calls)
    names = _offered(turn, step)
    last = seen[-1]["content"] if seen else None
    attributes = common("LLM", last or "", said, {**metadata, "tools_offered": len(names)})
    for place, message in enumerate(seen):
        attributes |= _message(f"llm.input_messages.{place}.message", message)
    answer = {"role": "assistant", "content": step.text, "tool_calls": calls}
    attributes |= _message("llm.output_messages.0.message", answer)
    if len(names) <= _REPEATED_TOOLS or not number or names != _offered(turn, turn.steps[number - 1]):
        tools = [tool for name in names if (tool := turn.setup.tools_by_name.get(name))]
        for place, tool in enumerate(tools):
            attributes[f"llm.tools.{place}.tool.json_schema"] = json.dumps(chat.definition(tool))
    return attributes | _usage(step)


def _offered(turn: Turn, step: Step) -> list[str]:
    if step.decision and step.decision.pin == "only_tool":
        return [name for name in turn.setup.tools_by_name if name == step.decision.choice]
    return step.narrowings[-1].kept if step.narrowings else list(turn.setup.tools_by_name)


def _message(prefix: str, message: Json) -> Attributes:
    attributes: Attributes = {
        f"{prefix}.{key}": clip(message[key])
        for key in ("role", "content", "tool_call_id")
        if message.get(key)
    }
    for place, call in enumerate(message.get("tool_calls", [])):
        at = f"{prefix}.tool_calls.{place}.tool_call"
        attributes[f"{at}.id"] = call["id"]
        attributes |= {f"{at}.function.{key}": clip(text) for key, text in call["function"].items()}
    return attributes


def _usage(step: Step) -> Attributes:
    if not (usage := step.usage):
        return {}
    attributes: Attributes = {
        "llm.model_name": usage.model,
        "llm.token_count.prompt": usage.prompt_tokens,
        "llm.token_count.completion": usage.completion_tokens,
        "llm.token_count.total": usage.tokens,
        "llm.token_count.prompt_details.cache_read": usage.cached_tokens,
    }
    return {key: value for key, value in attributes.items() if value}
