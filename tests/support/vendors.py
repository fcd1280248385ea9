"""A stand-in for Anthropic, Gemini and Azure, on loopback, built from their SDKs' own types.

It refuses what they are documented to refuse: a call without its result, a lost signature, and so on.
"""

import base64
import json
import re
import threading
import uuid
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic import TypeAdapter

from evalkit.records import NO_TOOL, Call, Conversation, Result, Setup, Step, Tool
from tests.support import wire_types
from tests.support.brain import Brain
from tests.support.request_reader import read_request

KEYS = {name: f"{name}-key-0123456789" for name in ("anthropic", "gemini", "azure")}
SIGNATURE = base64.urlsafe_b64encode(b"signed by the stand-in\xff\xfe").decode()


class Vendors:
    """Use it as a context manager; `env` points the three SDKs at it."""

    def __init__(self):
        self.brain, self.requests, self.urls, self.headers = Brain(), [], [], []
        self.gemini_ids = False
        """Whether Gemini gives its calls ids. Without, it refuses them too, as Vertex AI does."""

    def __enter__(self):
        vendors = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                status, answer = vendors._handle(self.path, self.headers, body)
                self.send_response(status)
                self.send_header(
                    "content-type", "application/json" if answer[0] == "{" else "text/event-stream"
                )
                self.end_headers()
                self.wfile.write(answer.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.env = {
            "ANTHROPIC_BASE_URL": self.url,
            "ANTHROPIC_API_KEY": KEYS["anthropic"],
            "GOOGLE_GEMINI_BASE_URL": self.url,
            "GEMINI_API_BASE": f"{self.url}/v1beta",
            "GEMINI_API_KEY": KEYS["gemini"],
            "AZURE_OPENAI_ENDPOINT": self.url,
            "AZURE_OPENAI_API_KEY": KEYS["azure"],
            "OPENAI_API_VERSION": "2025-04-01-preview",
        }
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _handle(self, url, headers, body):
        self.urls.append(url)
        self.headers.append(dict(headers))
        self.requests.append(body)
        path = url.partition("?")[0]
        routes = [
            (r"/v1/messages", "anthropic", "x-api-key", self._anthropic),
            (r"/v1/messages/count_tokens", "anthropic", "x-api-key", lambda *_: '{"input_tokens": 7}'),
            (r"/v1\w*/models/[\w.-]+:generateContent", "gemini", "x-goog-api-key", self._gemini),
            (r"/openai/deployments/[\w.-]+/chat/completions", "azure", "api-key", self._azure),
            (r"/openai/v1/decisions", "azure", "api-key", self._decision),
        ]
        for pattern, vendor, header, answer in routes:
            if re.fullmatch(pattern, path):
                bearer = headers.get("authorization", "").removeprefix("Bearer ")
                if KEYS[vendor] not in (headers.get(header), bearer):
                    return _error(401, "invalid key")
                try:
                    return 200, answer(url, headers, body)
                except (AssertionError, ValueError) as error:
                    return _error(400, str(error))
        return _error(404, "not found")

    def _step(self, conversation, mode, forced=None):
        tools = conversation.setup.tools
        choice = forced or (NO_TOOL if mode == "none" else self.brain.pick(conversation, tools))
        if mode == "any" and choice == NO_TOOL:
            choice = tools[-1].name
        return self.brain.step(conversation, choice)

    def _azure(self, url, headers, body):
        assert url.count("api-version=") == 1, "api-version is required, once"
        wire_types.check_request("chat/completions", {"model": "", **body})
        wanted = body.get("tool_choice")
        forced = wanted["function"]["name"] if isinstance(wanted, dict) else None
        step = self._step(read_request(body), "any" if wanted == "required" else wanted, forced)
        return wire_types.chat_completion("gpt", [step], 50).model_dump_json(exclude_none=True)

    def _decision(self, url, headers, body):
        [question] = body["questions"]
        options = [each for each in question["choices"] if each["value"] != NO_TOOL]
        tools = [Tool(name=each["value"], description=each.get("description", "")) for each in options]
        pick = self.brain.route(read_request(body), tools)
        return wire_types.decision(body["model"], question, pick, 50).model_dump_json(exclude_none=True)

    def _anthropic(self, url, headers, body):
        from anthropic.types import Message

        assert headers.get("anthropic-version"), "anthropic-version is required"
        _check_anthropic_types({name: value for name, value in body.items() if name != "stream"})
        thinks = body.get("thinking", {}).get("type") == "enabled"
        choice = body.get("tool_choice", {})
        assert not (thinks and choice.get("type") in ("any", "tool")), (
            "Thinking may not be enabled when tool_choice forces tool use."
        )
        step = self._step(_read_anthropic(body, thinks), choice.get("type"), choice.get("name"))
        blocks = [{"type": "thinking", "thinking": "Hmm.", "signature": SIGNATURE}] if thinks else []
        blocks += [{"type": "text", "text": step.text}] if step.text else []
        for call in step.calls:
            key = f"toolu_{uuid.uuid4().hex[:12]}"
            blocks.append({"type": "tool_use", "id": key, "name": call.name, "input": call.arguments})
        message = Message(
            id=f"msg_{uuid.uuid4().hex}",
            type="message",
            role="assistant",
            model=body["model"],
            content=blocks,
            stop_reason="tool_use" if step.calls else "end_turn",
            usage={"input_tokens": 50, "output_tokens": 10},
        ).to_dict(mode="json")
        return _streamed_words(message) if body.get("stream") else json.dumps(message)

    def _gemini(self, url, headers, body):
        from google.genai import types

        allowed = {
            "contents",
            "systemInstruction",
            "tools",
            "toolConfig",
            "generationConfig",
            "safetySettings",
        }
        assert body.keys() <= allowed, f"unknown names {body.keys() - allowed}"
        contents = [types.Content.model_validate_json(json.dumps(each)) for each in body["contents"]]
        declared = [
            function
            for tool in body.get("tools", [])
            for function in types.Tool.model_validate(tool).function_declarations or []
        ]
        types.GenerationConfig.model_validate(body.get("generationConfig", {}))
        config = types.ToolConfig.model_validate(body.get("toolConfig", {})).function_calling_config
        names = (config and config.allowed_function_names) or []
        assert not config or declared, "Function calling config is set without function_declarations."
        assert set(names) <= {function.name for function in declared}, "allowed_function_names is no subset"
        conversation = _read_gemini(contents, declared, self.gemini_ids)
        mode = config.mode.value.lower() if config and config.mode else "auto"
        step = self._step(conversation, mode, names[0] if len(names) == 1 else None)
        parts = [{"text": step.text}] if step.text else []
        for position, call in enumerate(step.calls):
            key = uuid.uuid4().hex[:8] if self.gemini_ids else None
            part = {"function_call": {"id": key, "name": call.name, "args": call.arguments}}
            parts.append(
                part if position else part | {"thought_signature": base64.urlsafe_b64decode(SIGNATURE)}
            )
        return types.GenerateContentResponse(
            candidates=[{"content": {"role": "model", "parts": parts}, "finish_reason": "STOP", "index": 0}],
            model_version="gemini",
            response_id=uuid.uuid4().hex,
            usage_metadata={"prompt_token_count": 50, "candidates_token_count": 10, "total_token_count": 60},
        ).model_dump_json(by_alias=True, exclude_none=True)


def _error(status, message):
    error = {"type": "invalid_request_error", "code": status, "message": message}
    return status, json.dumps({"type": "error", "error": error})


@cache
def _anthropic_types():
    from anthropic.types.message_create_params import MessageCreateParamsNonStreaming

    return MessageCreateParamsNonStreaming.__annotations__, TypeAdapter(MessageCreateParamsNonStreaming)


def _check_anthropic_types(body):
    known, adapter = _anthropic_types()
    assert body.keys() <= {*known, "temperature"}, f"unknown parameters {body.keys() - known}"
    wire_types._exhaust(adapter.validate_python(body))


def _conversation(tools):
    return Conversation(setup=Setup(tools=tools))


def _asks(conversation, text):
    conversation.user, conversation.steps = text, []


def _read_anthropic(body, thinks):
    tools = [
        Tool(name=tool["name"], description=tool.get("description", ""), parameters=tool["input_schema"])
        for tool in body.get("tools", [])
    ]
    conversation, waiting, signed = _conversation(tools), {}, True
    for message in body["messages"]:
        blocks = message["content"]
        blocks = [{"type": "text", "text": blocks}] if isinstance(blocks, str) else blocks
        results = [block for block in blocks if block["type"] == "tool_result"]
        assert [block["tool_use_id"] for block in results] == list(waiting), (
            "each tool_use must have its tool_result in the next message"
        )
        for block in results:
            said = block["content"] if isinstance(block["content"], str) else block["content"][0]["text"]
            waiting.pop(block["tool_use_id"]).result = Result(
                text=said, status="error" if block.get("is_error") else "ok"
            )
        if message["role"] == "user" and not results:
            _asks(conversation, blocks[-1]["text"])
            signed = True
        for block in blocks:
            if block["type"] == "tool_use":
                waiting[block["id"]] = Call(name=block["name"], raw_arguments=json.dumps(block["input"]))
        if waiting:
            conversation.steps.append(Step(calls=list(waiting.values())))
            signed = signed and blocks[0].get("signature") == SIGNATURE
    assert signed or not thinks, "an assistant message must start with its own signed thinking block"
    return conversation


def _read_gemini(contents, declared, takes_ids):
    tools = []
    for function in declared:
        schema = function.parameters_json_schema
        if schema is None and function.parameters:
            schema = function.parameters.json_schema.model_dump(mode="json", exclude_none=True)
        tools.append(
            Tool(name=function.name, description=function.description or "", parameters=schema or {})
        )
    conversation, waiting, signed = _conversation(tools), [], True
    for content in contents:
        results = [part.function_response for part in content.parts if part.function_response]
        calls = [part for part in content.parts if part.function_call]
        assert [result.name for result in results] == [call.name for call in waiting], (
            "the function response parts must match the function call parts of the turn before"
        )
        ids = [each.id for each in (*results, *(part.function_call for part in calls)) if each.id]
        assert not any(key.startswith("evalkit") for key in ids), "an id that evalkit made up"
        assert takes_ids is not False or not ids, 'Unknown name "id"'
        for call, result in zip(waiting, results, strict=True):
            failed = "error" in result.response
            call.result = Result(text=json.dumps(result.response), status="error" if failed else "ok")
        if content.role != "model" and not results:
            _asks(conversation, content.parts[0].text)
            signed = True
        waiting = [
            Call(name=it.function_call.name, raw_arguments=json.dumps(it.function_call.args)) for it in calls
        ]
        if calls:
            conversation.steps.append(Step(calls=waiting))
            signature = base64.urlsafe_b64encode(calls[0].thought_signature or b"").decode()
            signed = signed and signature in (SIGNATURE, "skip_thought_signature_validator")
    assert signed, "Function call is missing a thought_signature"
    return conversation


def _streamed_words(message):
    """Only the production gate passes a stream on, and only one of words."""
    block = message["content"][-1]
    events = [
        {"type": "message_start", "message": message | {"content": []}},
        {"type": "content_block_start", "index": 0, "content_block": block | {"text": ""}},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": block["text"]}},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 10}},
        {"type": "message_stop"},
    ]
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
