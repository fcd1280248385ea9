"""An agent on Anthropic's SDK, streaming. It runs as a function, or as a command."""

import json
import sys

from anthropic import Anthropic
from tools import cancel_order, order_status

client = Anthropic()
FUNCTIONS = {"order_status": order_status, "cancel_order": cancel_order}
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [{"name": name, "description": it.__doc__, "input_schema": SCHEMA} for name, it in FUNCTIONS.items()]


def answer(message: str) -> str:
    messages = [{"role": "user", "content": message}]
    while True:
        with client.messages.stream(
            model="claude-haiku-4-5",
            max_tokens=1024,
            system="You look after a shop's orders.",
            messages=messages,
            tools=TOOLS,
        ) as stream:
            response = stream.get_final_message()
        calls = [block for block in response.content if block.type == "tool_use"]
        if not calls:
            return "".join(block.text for block in response.content if block.type == "text")
        results = []
        for call in calls:
            result = json.dumps(FUNCTIONS[call.name](**call.input))
            results.append({"type": "tool_result", "tool_use_id": call.id, "content": result})
        messages += [{"role": "assistant", "content": response.content}, {"role": "user", "content": results}]


if __name__ == "__main__":
    print(answer(json.load(sys.stdin)["user_message"]))
