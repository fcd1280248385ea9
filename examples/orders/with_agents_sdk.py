"""An agent on the OpenAI Agents SDK, which speaks the Responses API."""

from agents import Agent, Runner, function_tool, set_tracing_disabled
from tools import cancel_order, order_status

set_tracing_disabled(True)
agent = Agent(
    name="Orders",
    instructions="You look after a shop's orders.",
    model="gpt-5.4-mini",
    tools=[function_tool(order_status), function_tool(cancel_order)],
)


async def answer(message: str) -> str:
    return (await Runner.run(agent, message)).final_output
