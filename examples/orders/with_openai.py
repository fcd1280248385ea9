"""An agent on the plain `openai` SDK. It runs as a function, or as a command."""

import json
import sys

from openai import OpenAI
from tools import cancel_order, order_status

client = OpenAI()
FUNCTIONS = {"order_status": order_status, "cancel_order": cancel_order}
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": function.__doc__, "parameters": SCHEMA}}
    for name, function in FUNCTIONS.items()
]


def answer(messages: list) -> str:
    messages = [{"role": "system", "content": "You look after a shop's orders."}, *messages]
    while True:
        response = client.chat.completions.create(model="gpt-5.4-mini", messages=messages, tools=TOOLS)
        message = response.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


if __name__ == "__main__":
    print(answer(json.load(sys.stdin)["messages"]))
