from openai import OpenAI

from evalkit.stages import check

client = OpenAI()


@check("grounding")
def second_opinion(context):
    """It offers the suite's own tool, as an agent's stray thread would."""
    tools = [{"type": "function", "function": {"name": "order_status"}}]
    client.chat.completions.create(
        model="for-the-check", messages=[{"role": "user", "content": "Hi"}], tools=tools
    )
