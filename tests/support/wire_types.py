"""The OpenAI wire formats, built and checked with the SDK's own types."""

import uuid
from collections.abc import Iterator
from functools import cache

from openai.types import Decision, DecisionCreateParams
from openai.types.chat import ChatCompletion, completion_create_params
from openai.types.responses import Response, response_create_params
from pydantic import TypeAdapter

REQUESTS = {
    "chat/completions": completion_create_params.CompletionCreateParamsNonStreaming,
    "responses": response_create_params.ResponseCreateParamsNonStreaming,
    "decisions": DecisionCreateParams,
}


@cache
def adapter(path):
    return TypeAdapter(REQUESTS[path])


def check_request(path, body):
    """Raises ValueError for a body that the SDK's parameter types do not allow."""
    if unknown := body.keys() - REQUESTS[path].__annotations__.keys():
        raise ValueError(f"unknown parameters {sorted(unknown)}")
    _exhaust(adapter(path).validate_python(body))


def _exhaust(value):
    """pydantic checks an Iterable only as it is read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            _exhaust(item)


def _id():
    return f"call_{uuid.uuid4().hex[:12]}"


def _usage(tokens):
    return {
        "input_tokens": tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": 10,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": tokens + 10,
    }


def chat_completion(model, steps, tokens):
    choices = []
    for index, step in enumerate(steps):
        calls = [
            {
                "id": _id(),
                "type": "function",
                "function": {"name": call.name, "arguments": call.raw_arguments},
            }
            for call in step.calls
        ]
        message = {"role": "assistant", "content": step.text or None, "tool_calls": calls or None}
        choices.append(
            {"index": index, "message": message, "finish_reason": "tool_calls" if calls else "stop"}
        )
    usage = {"prompt_tokens": tokens, "completion_tokens": 10, "total_tokens": tokens + 10}
    return ChatCompletion(
        id=_id(), object="chat.completion", created=0, model=model, choices=choices, usage=usage
    )


def response(model, step, tokens):
    output = [
        {
            "type": "function_call",
            "id": _id(),
            "call_id": _id(),
            "name": call.name,
            "arguments": call.raw_arguments,
        }
        for call in step.calls
    ]
    if step.text:
        content = [{"type": "output_text", "text": step.text, "annotations": []}]
        output.append(
            {"type": "message", "id": _id(), "role": "assistant", "status": "completed", "content": content}
        )
    fixed = {
        "object": "response",
        "created_at": 0,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
    }
    return Response(id=_id(), model=model, status="completed", output=output, usage=_usage(tokens), **fixed)


def decision(model, question, answer, tokens):
    """`answer` is the choice and its probability, or None for a refusal."""
    given = {"type": "refusal", "name": question.get("name")}
    if answer:
        choice, top = answer
        options = [option["value"] for option in question["choices"]]
        rest, even = (1 - top) / (len(options) - 1), 1 / len(options)
        probabilities = [
            {"value": value, "probability": top if value == choice else rest} for value in options
        ]
        given |= {
            "type": "choice",
            "choice": choice,
            "confidence": (top - even) / (1 - even),
            "probabilities": probabilities,
        }
    return Decision(model=model, answers=[given], usage=_usage(tokens))
