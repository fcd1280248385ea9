"""A stand-in for an OpenAI-compatible provider, on loopback, with the quirks and faults of real ones."""

import asyncio
import json
import random
import re
import socket
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from evalkit.records import NO_TOOL, Step, Tool
from tests.support import wire_types
from tests.support.brain import Brain, exam_answer
from tests.support.request_reader import read_request

_BASE = re.compile(r"^/(v1|v1beta/openai|openai/v1|openai/deployments/[^/]+)/")
"""OpenAI's and Anthropic's, Gemini's, and Azure's two."""


def refusal(status, message, **fields):
    return JSONResponse({"error": {"message": message, **fields}}, status, headers={"retry-after": "0"})


@dataclass
class StandIn:
    """Use it as a context manager; `env` points evalkit at it. Its fields may be changed while it runs."""

    brain: Brain = field(default_factory=Brain)
    key: str = "sk-stand-in-0123456789"
    latency: float = 0.0
    ignores: set = field(default_factory=set)
    """Parameters that it takes no notice of, such as `tool_choice`, `response_format` or `n`."""
    rejects: set = field(default_factory=set)
    passes_exam: bool = False
    """Whether it knows the answers to the judge's exam, so that its votes on other turns decide stages."""
    decisions: bool = True
    counts_tokens: bool = True
    context: int = 10**9
    """The longest request, in bytes."""
    faults: tuple = ()
    """What a faulty request gets: a status, `hang` or `cut`."""
    fault_rate: float = 0.2
    strict: bool = True
    """Whether requests are checked against the SDK's types, and kept in `requests`."""
    quirk: Callable = lambda path, body: None
    """Sees each request first, and may give a response of its own."""
    requests: list = field(default_factory=list)
    seen: list = field(default_factory=list)
    """The URL and headers of each of `requests`."""
    count: int = 0
    in_flight: int = 0
    peak: int = 0

    def __enter__(self):
        self._dice = random.Random(0)
        listener = socket.create_server(("127.0.0.1", 0))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self.env = {"OPENAI_BASE_URL": self.url, "OPENAI_API_KEY": self.key}
        app = Starlette(routes=[Route("/{path:path}", self._handle, methods=["POST"])])
        config = uvicorn.Config(
            app, log_level="critical", timeout_keep_alive=60, timeout_graceful_shutdown=0.1
        )
        self._server = uvicorn.Server(config)
        threading.Thread(target=self._server.run, args=([listener],), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.should_exit = True

    def sent(self, path):
        return [body for each, body in self.requests if each == path]

    async def _handle(self, request):
        path, raw = _BASE.sub("", request.url.path), await request.body()
        self.count += 1
        self.in_flight += 1
        self.peak = max(self.peak, self.in_flight)
        try:
            await asyncio.sleep(self.latency)
        finally:
            self.in_flight -= 1
        if request.headers.get("authorization") != f"Bearer {self.key}":
            return refusal(401, f"Incorrect API key provided: {request.headers.get('authorization')}")
        if request.headers.get("content-type") != "application/json":
            return refusal(415, "Unsupported media type")
        if self.faults and self._dice.random() < self.fault_rate:
            return await self._fault(self._dice.choice(self.faults))
        body = json.loads(raw)
        if self.strict:
            self.requests.append((path, body))
            self.seen.append((request.url, request.headers))
        if objection := self.quirk(path, body) or self._objection(path, body, len(raw)):
            return objection
        answer = self._answer(path, {k: v for k, v in body.items() if k not in self.ignores})
        left_out = {"usage"} if path != "decisions" and not self.counts_tokens else None
        return Response(
            answer.model_dump_json(exclude_none=True, exclude=left_out), media_type="application/json"
        )

    async def _fault(self, fault):
        if fault == "hang":
            await asyncio.sleep(30)
        if fault in ("hang", "cut"):
            return Response('{"choi', headers={"content-length": "500"}, media_type="application/json")
        return refusal(fault, "try again")

    def _objection(self, path, body, size):
        if path not in wire_types.REQUESTS or (path == "decisions" and not self.decisions):
            return refusal(404, "Not found")
        if body["model"].startswith("no-such"):
            return refusal(404, f"The model `{body['model']}` does not exist", code="model_not_found")
        if rejected := sorted(self.rejects & body.keys()):
            return refusal(400, f"Unsupported parameter: '{rejected[0]}'", param=rejected[0])
        if size > self.context:
            return refusal(
                400, "This model's maximum context length is exceeded", code="context_length_exceeded"
            )
        try:
            if self.strict:
                wire_types.check_request(path, body)
        except ValueError as error:
            return refusal(400, f"The SDK's types do not allow this: {error}")
        return None

    def _answer(self, path, body):
        model, conversation = body["model"], read_request(body)
        tokens = len(json.dumps([body.get("tools"), conversation.user])) // 4 + 40 * len(conversation.steps)
        if path == "decisions":
            [question] = body["questions"]
            options = [each for each in question["choices"] if each["value"] != NO_TOOL]
            tools = [Tool(name=each["value"], description=each.get("description", "")) for each in options]
            return wire_types.decision(model, question, self.brain.route(conversation, tools), tokens)
        if "<data>" in conversation.user:
            known = exam_answer(conversation.user) if self.passes_exam else None
            steps = [
                Step(text=known or self.brain.vote(conversation.user, n)) for n in range(body.get("n", 1))
            ]
        else:
            steps = [self._step(body, conversation)]
        if path == "responses":
            return wire_types.response(model, steps[0], tokens)
        return wire_types.chat_completion(model, steps, tokens)

    def _step(self, body, conversation):
        tools, wanted = conversation.setup.tools, body.get("tool_choice")
        form = body.get("response_format", {}).get("json_schema") or body.get("text", {}).get("format") or {}
        if form.get("name") == "step":
            fields = form["schema"]["properties"]
            step = self.brain.step(conversation, fields["name"]["enum"][0] if "name" in fields else NO_TOOL)
            answers = [{"name": call.name, "arguments": call.arguments} for call in step.calls]
            return Step(text=json.dumps(answers[0] if answers else {"reply": step.text}))
        if isinstance(wanted, dict):
            return self.brain.step(conversation, wanted.get("function", wanted)["name"])
        choice = NO_TOOL if wanted == "none" else self.brain.pick(conversation, tools)
        return self.brain.step(
            conversation, tools[-1].name if wanted == "required" and choice == NO_TOOL else choice
        )
