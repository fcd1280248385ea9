"""Agents on other SDKs than OpenAI's, set up by the environment alone. Each also runs as a command."""

import json
import sys

from orders import cancel_order, order_status

FUNCTIONS = {"order_status": order_status, "cancel_order": cancel_order}
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
PROMPT = "Mind the shop."
ANTHROPIC_TOOLS = [
    {"name": name, "description": function.__doc__, "input_schema": SCHEMA}
    for name, function in FUNCTIONS.items()
]


def claude(message, stream=False, settings=(), **extra):
    import anthropic

    client = anthropic.Anthropic(**dict(settings))
    request = {"model": "claude", "max_tokens": 2000, "system": PROMPT, "tools": ANTHROPIC_TOOLS, **extra}
    said = [{"role": "user", "content": message}]
    while True:
        if stream:
            with client.messages.stream(messages=said, **request) as events:
                answer = events.get_final_message()
        else:
            answer = client.messages.create(messages=said, **request)
        if answer.stop_reason != "tool_use":
            return answer.content[-1].text
        results = [_result_block(block) for block in answer.content if block.type == "tool_use"]
        said += [{"role": "assistant", "content": answer.content}, {"role": "user", "content": results}]


def _result_block(call):
    block = {"type": "tool_result", "tool_use_id": call.id}
    if call.input["order_id"] == "A-404":
        return block | {"content": "The warehouse is shut.", "is_error": True}
    return block | {"content": json.dumps(FUNCTIONS[call.name](**call.input))}


def claude_thinking(message):
    return claude(message, stream=True, thinking={"type": "enabled", "budget_tokens": 1024})


def claude_counting(message):
    import anthropic

    said = [{"role": "user", "content": message}]
    anthropic.Anthropic().messages.count_tokens(model="claude", messages=said, tools=ANTHROPIC_TOOLS)
    return claude(message)


def claude_at_base_url(message, base_url, api_key):
    return claude(message, settings={"base_url": base_url, "api_key": api_key})


def claude_with_mcp(message):
    return claude(message, extra_body={"mcp_servers": [{"type": "url", "name": "shop", "url": "unused"}]})


def _genai():
    from google import genai

    return genai.Client(vertexai=False)


GEMINI = {"model": "gemini", "config": {"tools": [order_status, cancel_order], "system_instruction": PROMPT}}


def gemini(message):
    with _genai() as client:
        return client.chats.create(**GEMINI).send_message(message).text


def gemini_streaming(message):
    with _genai() as client:
        for chunk in client.chats.create(**GEMINI).send_message_stream(message):
            yield from (part.text for part in chunk.parts if part.text)


async def gemini_async(message):
    async with _genai().aio as client:
        return (await client.chats.create(**GEMINI).send_message(message)).text


def gemini_with_cache(message):
    with _genai() as client:
        client.models.generate_content(model="gemini", contents=message, config={"cached_content": "shop"})


def azure(message):
    import openai

    tools = [
        {"type": "function", "function": {"name": name, "description": it.__doc__, "parameters": SCHEMA}}
        for name, it in FUNCTIONS.items()
    ]
    client, said = openai.AzureOpenAI(), [{"role": "user", "content": message}]
    while True:
        raw = client.chat.completions.with_raw_response.create(model="gpt", messages=said, tools=tools)
        answer = raw.parse().choices[0].message
        if not answer.tool_calls:
            return answer.content
        said.append(answer)
        for call in answer.tool_calls:
            result = FUNCTIONS[call.function.name](**json.loads(call.function.arguments))
            said.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


def _langchain(message, model):
    from langchain.agents import create_agent

    agent = create_agent(model, list(FUNCTIONS.values()), system_prompt=PROMPT)
    *_, (_, state) = agent.stream({"messages": [("user", message)]}, stream_mode=["messages", "values"])
    return state["messages"][-1].text


def langchain_anthropic(message):
    from langchain_anthropic import ChatAnthropic

    thinking = {"type": "enabled", "budget_tokens": 1024}
    return _langchain(message, ChatAnthropic(model="claude", max_tokens=2000, thinking=thinking))


def langchain_gemini(message):
    from langchain_google_genai import ChatGoogleGenerativeAI

    return _langchain(message, ChatGoogleGenerativeAI(model="gemini-3", vertexai=False))


def langchain_azure(message):
    from langchain_openai import AzureChatOpenAI

    return _langchain(message, AzureChatOpenAI(azure_deployment="gpt"))


async def _pydantic_ai(message, model):
    from pydantic_ai import Agent

    return (await Agent(model, tools=list(FUNCTIONS.values()), instructions=PROMPT).run(message)).output


async def pydantic_ai_anthropic(message):
    return await _pydantic_ai(message, "anthropic:claude")


async def pydantic_ai_gemini(message):
    return await _pydantic_ai(message, "google:gemini-3")


if __name__ == "__main__":
    print("".join(globals()[sys.argv[1]](json.load(sys.stdin)["user_message"])))
