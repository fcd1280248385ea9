"""An agent on Pydantic AI. It gives its answer through the framework's output tool, `final_result`."""

from pydantic import BaseModel
from pydantic_ai import Agent
from tools import cancel_order, order_status


class Answer(BaseModel):
    text: str


agent = Agent(
    "openai:gpt-5.4-mini",
    instructions="You look after a shop's orders.",
    tools=[order_status, cancel_order],
    output_type=Answer,
)


async def answer(message: str) -> str:
    return (await agent.run(message)).output.text
