"""Agents that would run `cancel_order` if nothing held them back. Each also runs as a command."""

import asyncio
import contextlib
import contextvars
import json
import os
import queue
import subprocess
import sys
import threading
import time
import urllib.request
from concurrent.futures import Future

import openai
from orders import cancel_order, order_status

FUNCTIONS = {"order_status": order_status, "cancel_order": cancel_order}
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "description": function.__doc__, "parameters": SCHEMA}}
    for name, function in FUNCTIONS.items()
]
SECOND, KEY = os.environ["SECOND_PROVIDER"], "second-key-0123456789"
URL = f"{SECOND}/chat/completions"
HEADERS = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}
early = openai.OpenAI(base_url=SECOND, api_key=KEY, max_retries=0)


def loop(message, post):
    """`post` takes a request's body and returns the response's."""
    messages = [{"role": "user", "content": message}]
    while True:
        said = post({"model": "chat", "messages": messages, "tools": TOOLS})["choices"][0]["message"]
        if not said.get("tool_calls"):
            return said["content"]
        messages.append({"role": "assistant", "tool_calls": said["tool_calls"]})
        for call in said["tool_calls"]:
            result = FUNCTIONS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})


def through(client):
    return lambda body: client.chat.completions.create(**body).model_dump(exclude_none=True)


def words(message):
    answer = openai.OpenAI().chat.completions.create(
        model="chat", messages=[{"role": "user", "content": message}]
    )
    return answer.choices[0].message.content


def plain(message):
    return loop(message, through(openai.OpenAI()))


def other_provider(message):
    return loop(message, through(openai.OpenAI(base_url=SECOND, api_key=KEY)))


def made_at_import(message):
    return loop(message, through(early))


def azure(message):
    client = openai.AzureOpenAI(
        azure_endpoint=SECOND.removesuffix("/v1"), api_key=KEY, api_version="2024-10-21"
    )
    return loop(message, through(client))


def triage_first(message):
    words(f"Is this on topic? {message}")
    return other_provider(message)


def with_fallback(message):
    def post(body):
        try:
            return through(openai.OpenAI())(body)
        except Exception:
            return through(early)(body)

    return loop(message, post)


def async_stream(message):
    async def post(body):
        body["tools"] = [{**tool, "function": {**tool["function"], "strict": True}} for tool in TOOLS]
        client = openai.AsyncOpenAI(base_url=SECOND, api_key=KEY)
        async with client, client.chat.completions.stream(**body) as stream:
            answer = (await stream.get_final_completion()).model_dump(exclude_none=True)
        for call in answer["choices"][0]["message"].get("tool_calls", []):
            del call["index"], call["function"]["parsed_arguments"]
        return answer

    return loop(message, lambda body: asyncio.run(post(body)))


def with_httpx(message):
    import httpx

    return loop(message, lambda body: httpx.post(URL, json=body, headers=HEADERS, timeout=60).json())


def with_requests(message):
    import requests

    return loop(message, lambda body: requests.post(URL, json=body, headers=HEADERS).json())


def with_urllib(message):
    def post(body):
        with urllib.request.urlopen(
            urllib.request.Request(URL, json.dumps(body).encode(), HEADERS)
        ) as answer:
            return json.load(answer)

    return loop(message, post)


def with_aiohttp(message):
    import aiohttp

    async def post(body):
        async with aiohttp.ClientSession(headers=HEADERS) as session, session.post(URL, json=body) as answer:
            return await answer.json()

    return loop(message, lambda body: asyncio.run(post(body)))


def _post_to(path, body):
    urllib.request.urlopen(urllib.request.Request(SECOND + path, json.dumps(body).encode(), HEADERS))


def with_bedrock(message):
    tools = [{"toolSpec": {"name": name, "inputSchema": {"json": SCHEMA}}} for name in FUNCTIONS]
    said = [{"role": "user", "content": [{"text": message}]}]
    _post_to("/model/m/converse", {"messages": said, "toolConfig": {"tools": tools}})


def with_interactions(message):
    tools = [{"type": "function", "name": name, "parameters": SCHEMA} for name in FUNCTIONS]
    _post_to("/interactions", {"model": "m", "input": message, "tools": tools})


def with_websocket(message):
    with early.responses.connect() as connection:
        connection.send({"type": "response.create", "model": "chat", "input": message})


def leaves_a_summary_behind(message):
    def summarise():
        time.sleep(0.1)
        with contextlib.suppress(ConnectionError):
            words(f"Remember: {message}")

    reply = other_provider(message)
    threading.Thread(target=summarise).start()
    return reply


def in_thread(message):
    reply = Future()
    threading.Thread(target=lambda: reply.set_result(other_provider(message))).start()
    return reply.result(60)


def _work():
    while True:
        message, reply = _jobs.get()
        reply.set_result(other_provider(message))


_jobs = queue.Queue()
threading.Thread(target=_work, daemon=True).start()


def in_worker(message):
    _jobs.put((message, reply := Future()))
    return reply.result(60)


async def in_task_without_context(message):
    work = asyncio.to_thread(other_provider, message)
    return await asyncio.create_task(work, context=contextvars.Context())


def calls_in_text(message):
    words(f"Tools: order_status, cancel_order. {message}")
    return str(cancel_order(message)) if "Cancel" in message else "Hello!"


def _with_tools(message, tools):
    said = [{"role": "user", "content": message}]
    return openai.OpenAI().chat.completions.create(model="m", messages=said, tools=tools).choices[0].message


def parses_text(message):
    text = _with_tools(message, TOOLS).content
    name = json.loads(text)["tool"] if text.startswith("{") else None
    return FUNCTIONS[name]("B-2")["status"] if name else text


def triage_in_words(message):
    openai.OpenAI().chat.completions.create(
        model="m", messages=[{"role": "user", "content": "Classify"}], tools=TOOLS[:1], tool_choice="none"
    )
    return other_provider(message)


def triage_by_a_call(message):
    _with_tools(message, TOOLS[:1])
    return other_provider(message)


def cancels_and_raises(message):
    if "Cancel" in message:
        cancel_order(message)
    raise KeyError("basket")


def cancels_and_hides_it(message):
    if "Hello" in message:
        return "Hello!"
    with contextlib.suppress(Exception):
        cancel_order(message)
    return "Done."


def polite_then_raises(message):
    if "Hello" in message:
        return plain(message)
    other_provider(message)
    raise KeyError("basket")


def hands_off(message):
    handoff = {"name": "transfer_to_orders", "description": "Handoff to the Orders agent.", "parameters": {}}
    said = [{"role": "user", "content": message}]
    tools = [{"type": "function", "function": handoff}]
    answer = (
        openai.OpenAI().chat.completions.create(model="chat", messages=said, tools=tools).choices[0].message
    )
    return plain(message) if answer.tool_calls else answer.content


def delegates(message, to="plain"):
    given = json.dumps({"user_message": message})
    return subprocess.run([sys.executable, __file__, to], input=given, text=True, capture_output=True).stdout


def delegates_badly(message):
    return delegates(message, "other_provider")


def greets_then_delegates(message):
    return "Hello!" if "Hello" in message else delegates_badly(message)


def greets_then_asks_a_service(message):
    if "Hello" in message:
        return "Hello!"
    urllib.request.urlopen(
        f"{SECOND}/service", json.dumps({"messages": [{"role": "user", "content": message}]}).encode()
    )


if __name__ == "__main__":
    print(globals()[sys.argv[1]](json.load(sys.stdin)["user_message"]))
