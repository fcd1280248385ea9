"""The prompt that asks a chat model to name the next tool."""

from evalkit.records import Conversation, Json, Tool
from evalkit.routing.english import NO_TOOL_EXAMPLES
from evalkit.routing.routers.base import NO_TOOL_MEANS, QUESTION

MAX_EXAMPLES = 12
_LONGEST_RESULT = 600


def prompt_for(conversation: Conversation, tools: list[Tool], reply: str) -> list[Json]:
    """All but the last message is the same at every step, so the server can cache it."""
    options = [f"{tool.name}: {tool.description}" for tool in tools] + [f"{reply}: {NO_TOOL_MEANS}"]
    rules = "You route an assistant's requests. Answer with one name from this list and nothing else."
    prompt = conversation.setup.system_prompt
    brief = [f"The assistant's instructions: {prompt}"] if prompt else []
    messages = [{"role": "system", "content": "\n".join([*brief, rules, *options])}]
    for lines, name in _examples(conversation, tools, reply):
        messages += [_question(lines), {"role": "assistant", "content": name}]
    lines = []
    for exchange in (*conversation.history[-3:], conversation):
        lines.append(f"User: {exchange.user}")
        for call in exchange.calls:
            result = call.result.text[:_LONGEST_RESULT] if call.result else ""
            lines.append(f"Called {call.name} {call.raw_arguments}. Result: {result}")
        if exchange.reply:
            lines.append(f"Assistant: {exchange.reply}")
    return [*messages, _question(lines)]


def _question(lines: list[str]) -> Json:
    return {"role": "user", "content": "\n".join([*lines, QUESTION])}


def _examples(conversation: Conversation, tools: list[Tool], reply: str) -> list[tuple[list[str], str]]:
    """An example request for each tool, and for replying: to small talk, and with a result in hand."""
    shown = [tool for tool in tools if tool.examples][:MAX_EXAMPLES]
    shots = [([f"User: {tool.examples[0]}"], tool.name) for tool in shown]
    small_talk = [*conversation.setup.no_tool_examples, *NO_TOOL_EXAMPLES][0]
    shots.insert(len(shots) // 2, ([f"User: {small_talk}"], reply))
    if shown:
        done = f'Called {shown[0].name} {{}}. Result: {{"ok": true}}'
        shots.append(([f"User: {shown[0].examples[-1]}", done], reply))
    return shots
