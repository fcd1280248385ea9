"""How to rewrite a request and its response, in each of the two OpenAI chat APIs."""

import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection

from evalkit.records import Call, Conversation, Exchange, Json, Step, Tool
from evalkit.wire import chat, responses

_NEED_TOOLS = ("tools", "tool_choice", "parallel_tool_calls")


class Wire(ABC):
    path: str
    transcript: str
    """The request's field that holds the conversation."""

    @abstractmethod
    def definition(self, tool: Tool) -> Json: ...

    @abstractmethod
    def messages(self, exchange: Exchange) -> list[Json]: ...

    @abstractmethod
    def choice(self, name: str) -> Json:
        """The `tool_choice` that names one tool."""

    @abstractmethod
    def with_schema(self, request: Json, name: str, schema: Json) -> Json:
        """The request, asking for text that is JSON of this schema."""

    @abstractmethod
    def output(self, response: Json) -> list[Json]:
        """What the model said, in the form in which the next request sends it back."""

    @abstractmethod
    def saying(self, response: Json, step: Step) -> Json:
        """The response, as if the model had given this step's text and calls."""

    @abstractmethod
    def empty_response(self, model: str) -> Json:
        """A response that no model gave, for `saying` to fill."""

    def request(self, model: str, conversation: Conversation) -> Json:
        """The request that continues a conversation."""
        setup = conversation.setup
        system = [{"role": "system", "content": setup.system_prompt}] if setup.system_prompt else []
        said = [
            message
            for exchange in (*conversation.history, conversation)
            for message in self.messages(exchange)
        ]
        tools = {"tools": [self.definition(tool) for tool in setup.tools]} if setup.tools else {}
        return {"model": model, self.transcript: system + said, **tools}

    def items(self, request: Json) -> list[Json]:
        """The request's messages or input items."""
        given = request.get(self.transcript) or []
        return [{"role": "user", "content": given}] if isinstance(given, str) else list(given)

    def continued(self, request: Json, response: Json, step: Step) -> Json:
        """The next request, once the step's calls have their results."""
        items = [*self.items(request), *self.output(response), *self.results(step)]
        return {**request, self.transcript: items}

    def results(self, step: Step) -> list[Json]:
        """A message for each call that has a result."""
        written = self.messages(Exchange(steps=[step]))
        return [message for message in written if "tool_call_id" in message or "output" in message]

    def offering(self, request: Json, definitions: list[Json]) -> Json:
        """The request with just these tools. Providers refuse an empty list."""
        if definitions:
            return {**request, "tools": definitions}
        return {field: value for field, value in request.items() if field not in _NEED_TOOLS}

    def without(self, request: Json, names: Collection[str]) -> Json:
        return self.offering(
            request, [tool for tool in request.get("tools") or [] if tool_name(tool) not in names]
        )


class Chat(Wire):
    path = "/chat/completions"
    transcript = "messages"
    definition = staticmethod(chat.definition)
    messages = staticmethod(chat.messages)

    def choice(self, name: str) -> Json:
        return {"type": "function", "function": {"name": name}}

    def with_schema(self, request: Json, name: str, schema: Json) -> Json:
        return {
            **request,
            "response_format": {"type": "json_schema", "json_schema": {"name": name, "schema": schema}},
        }

    def output(self, response: Json) -> list[Json]:
        return [{k: v for k, v in response["choices"][0]["message"].items() if v is not None and v != []}]

    def saying(self, response: Json, step: Step) -> Json:
        choice = {"index": 0, "message": self.messages(Exchange(steps=[step]))[0]}
        return {**response, "choices": [{**choice, "finish_reason": "tool_calls" if step.calls else "stop"}]}

    def empty_response(self, model: str) -> Json:
        usage = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        return {**_envelope("chat.completion", model), "created": int(time.time()), "usage": usage}


class Responses(Wire):
    path = "/responses"
    transcript = "input"
    definition = staticmethod(responses.definition)
    messages = staticmethod(responses.messages)

    def choice(self, name: str) -> Json:
        return {"type": "function", "name": name}

    def with_schema(self, request: Json, name: str, schema: Json) -> Json:
        wanted = {"type": "json_schema", "name": name, "schema": schema, "strict": False}
        return {**request, "text": {**(request.get("text") or {}), "format": wanted}}

    def output(self, response: Json) -> list[Json]:
        return [{k: v for k, v in item.items() if v is not None} for item in response.get("output") or []]

    def saying(self, response: Json, step: Step) -> Json:
        items = [_call_item(call) for call in step.calls]
        if step.text or not items:
            content = [{"type": "output_text", "text": step.text, "annotations": []}]
            message = {"type": "message", "id": f"msg_{response.get('id')}", "role": "assistant"}
            items.insert(0, {**message, "status": "completed", "content": content})
        return {**response, "output": items}

    def empty_response(self, model: str) -> Json:
        required = {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        return {
            **_envelope("response", model),
            **required,
            "created_at": int(time.time()),
            "status": "completed",
        }


WIRES: dict[str, Wire] = {"chat": Chat(), "responses": Responses()}


def tool_name(definition: Json) -> str:
    """A hosted tool, such as web search, goes by its type."""
    body = definition.get("function") or definition.get("custom") or definition
    return str(body.get("name") or definition.get("type"))


def forced_tool(request: Json) -> str | None:
    """What the request's own `tool_choice` names, if it names anything."""
    choice = request.get("tool_choice")
    return tool_name(choice) if isinstance(choice, dict) else None


def _envelope(kind: str, model: str) -> Json:
    return {"id": f"evalkit_{uuid.uuid4().hex}", "object": kind, "model": model}


def _call_item(call: Call) -> Json:
    return {"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.raw_arguments}
