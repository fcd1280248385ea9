"""An agent on Google's GenAI SDK, which calls the functions itself."""

from google import genai
from tools import cancel_order, order_status

client = genai.Client()
CONFIG = {"system_instruction": "You look after a shop's orders.", "tools": [order_status, cancel_order]}


def answer(message: str) -> str:
    return client.chats.create(model="gemini-flash-latest", config=CONFIG).send_message(message).text
