"""Small agents, and stand-in models with a will of their own, for tests of the bridge."""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from evalkit.records import NO_TOOL, Call, Step
from tests.support.brain import Brain

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
DESCRIPTIONS = {"order_status": "Find where an order is.", "cancel_order": "Cancel a purchase."}


def definitions(*names, api="chat"):
    tools = [{"name": n, "description": DESCRIPTIONS.get(n, n), "parameters": SCHEMA} for n in names]
    if api == "chat":
        return [{"type": "function", "function": tool} for tool in tools]
    return [{"type": "function", **tool, "strict": False} for tool in tools]


class Shopkeeper:
    """An agent on the plain SDK, which notes the calls that it runs. `chained` uses previous_response_id."""

    def __init__(self, api="chat", stream=False, tools=("order_status", "cancel_order"), **extra):
        self.api, self.stream, self.ran = api, stream, []
        self.request = {"model": "its-own", "tools": definitions(*tools, api=api), **extra}

    def __call__(self, message, client):
        said = [{"role": "system", "content": "Mind the shop."}, {"role": "user", "content": message}]
        return self._chat(client, said) if self.api == "chat" else self._responses(client, said)

    def _run(self, name, arguments):
        self.ran.append(name)
        return json.dumps({**json.loads(arguments), "status": "shipped"})

    def _chat(self, client, said):
        while True:
            if self.stream:
                with client.chat.completions.stream(messages=said, **self._strict()) as stream:
                    message = stream.get_final_completion().choices[0].message
            else:
                message = client.chat.completions.create(messages=said, **self.request).choices[0].message
            if not message.tool_calls:
                return message.content
            calls = [
                {
                    "id": c.id,
                    "type": "function",
                    "function": c.function.model_dump(include={"name", "arguments"}),
                }
                for c in message.tool_calls
            ]
            said.append({"role": "assistant", "tool_calls": calls})
            said += [
                {"role": "tool", "tool_call_id": c["id"], "content": self._run(**c["function"])}
                for c in calls
            ]

    def _strict(self):
        tools = [{**tool, "function": {**tool["function"], "strict": True}} for tool in self.request["tools"]]
        return {**self.request, "tools": tools}

    def _responses(self, client, said):
        request = dict(self.request)
        while True:
            if self.stream:
                with client.responses.stream(input=said, **request) as stream:
                    response = stream.get_final_response()
            else:
                response = client.responses.create(input=said, **request)
            if not (calls := [item for item in response.output if item.type == "function_call"]):
                return response.output_text
            if self.api == "chained":
                said, request["previous_response_id"] = [], response.id
            else:
                said += [call.model_dump(include={"type", "call_id", "name", "arguments"}) for call in calls]
            said += [
                {
                    "type": "function_call_output",
                    "call_id": c.call_id,
                    "output": self._run(c.name, c.arguments),
                }
                for c in calls
            ]


class SecondProvider:
    """Another chat provider, which also answers at Azure's paths. It calls the tool that is hinted at."""

    key = "second-key-0123456789"

    def __enter__(self):
        self.seen, self.requests = [], []
        provider = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                provider.seen.append((self.path, {k.lower(): v for k, v in self.headers.items()}))
                provider.requests.append(body)
                self.send_response(200 if provider.key in str(self.headers) else 401)
                self.send_header("content-type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(provider._answer(body)).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, body):
        last = body["messages"][-1]
        message = {"role": "assistant", "content": f"Result: {last['content']}"}
        if last["role"] == "user" and (order := re.search(r"A-\d+", last["content"])):
            name = "cancel_order" if "Cancel" in last["content"] else "order_status"
            function = {"name": name, "arguments": json.dumps({"order_id": order[0]})}
            message = {
                "role": "assistant",
                "tool_calls": [{"id": "c1", "type": "function", "function": function}],
            }
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return {"id": "1", "object": "chat.completion", "created": 1, "model": "chat", "choices": [choice]}


class Scripted(Brain):
    """Makes these calls, a list of names for each step, and then quotes the last result."""

    def __init__(self, *steps):
        self.steps = steps

    def step(self, conversation, choice):
        if len(conversation.steps) >= len(self.steps):
            return super().step(conversation, NO_TOOL)
        names = self.steps[len(conversation.steps)]
        return Step(calls=[Call(name=name, raw_arguments='{"order_id": "A-1001"}') for name in names])


class Finishing(Brain):
    """Replies through the output tool, where one is offered."""

    def pick(self, conversation, tools):
        return super().pick(conversation, [tool for tool in tools if tool.name != "final_result"])

    def step(self, conversation, choice):
        if choice in (NO_TOOL, "final_result") and "final_result" in conversation.setup.tools_by_name:
            text = json.dumps({"text": self.reply(conversation)})
            return Step(calls=[Call(name="final_result", raw_arguments=text)])
        return super().step(conversation, choice)
