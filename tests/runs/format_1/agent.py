"""An agent that asks its model for a reply, but for one request that it answers by itself."""

from openai import OpenAI

PARAMETERS = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": text, "parameters": PARAMETERS}}
    for name, text in [("order_status", "Find where an order is."), ("cancel_order", "Cancel a purchase.")]
]


def reply(user_message):
    if "no longer" in user_message:
        return "Sorry to hear that."
    messages = [{"role": "user", "content": user_message}]
    while True:
        answer = OpenAI().chat.completions.create(model="small", messages=messages, tools=TOOLS)
        message = answer.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message.model_dump(exclude_none=True))
        for call in message.tool_calls:
            messages.append({"role": "tool", "tool_call_id": call.id, "content": '{"status": "done"}'})
