"""Ask the chat model for one step."""

import json
import re
from collections.abc import Collection
from typing import NamedTuple

from evalkit.models.errors import MalformedCallError
from evalkit.models.provider import Provider
from evalkit.records import Call, Json, Result, Step
from evalkit.wire import read_response
from evalkit.wire.dialect import Dialect, tool_name
from evalkit.wire.stops import stop_cause

_NAME_IN_MARKUP = re.compile(r"""(?:<function[= ]|functions\.|<invoke name=|\[TOOL_CALLS\])["']?([\w.-]+)""")
_NAME_IN_JSON = re.compile(r'"name"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters|args)"\s*:\s*')
_NAME_IN_PROSE = re.compile(r"""(?:tool|function) ['"`]?([\w.-]*\w)""")


class ModelStep(NamedTuple):
    """A response, and the step that it amounts to."""

    response: Json
    step: Step


async def ask(provider: Provider, dialect: Dialect, request: Json) -> ModelStep:
    """Send the request as it is. Each call of the answer has an id of its own.

    Raises MalformedCallError, with the step to record, when the provider rejects the model's call.
    """
    try:
        response, usage = await provider.post(dialect.path, request)
    except MalformedCallError as error:
        if call := _rejected_call(error, [tool_name(tool) for tool in dialect.tools(request)]):
            [call.id] = dialect.new_call_ids(request, 1)
            call.result = Result(text="Error: the provider rejected the call", status="error", source="guard")
            error.step.calls = [call]
        raise
    step = read_response(response)
    step.usage = usage
    cause = stop_cause(response)
    step.cut = None if cause == "malformed_call" else cause
    ids = {call.id for call in step.calls}
    if "" in ids or len(ids) < len(step.calls):  # results could not be matched to such calls
        return with_new_call_ids(dialect, request, response, step)
    return ModelStep(response, step)


def with_new_call_ids(dialect: Dialect, request: Json, response: Json, step: Step) -> ModelStep:
    """The response and its step with other call ids, and all else as it was."""
    ids = dialect.new_call_ids(request, len(step.calls))
    for call, call_id in zip(step.calls, ids, strict=True):
        call.id = call_id
    return ModelStep(dialect.with_call_ids(response, ids), step)


def _rejected_call(error: MalformedCallError, offered: Collection[str]) -> Call | None:
    """The call that the model tried to make, if its tool can be told. It decides which stage failed."""
    written = error.generation
    if in_json := _NAME_IN_JSON.search(written):
        return Call(name=in_json[1], raw_arguments=_first_value(written[in_json.end() :]))
    if in_markup := _NAME_IN_MARKUP.search(written):
        start = written.find("{", in_markup.end())
        if start >= 0:
            return Call(name=in_markup[1], raw_arguments=_first_value(written[start:]))
        return Call(name=in_markup[1], arguments_recorded=False)
    for name in _NAME_IN_PROSE.findall(str(error)):
        if name in offered:
            return Call(name=name, arguments_recorded=False)
    return None


def _first_value(text: str) -> str:
    """The JSON value that the text starts with, or all of it when it starts with none."""
    try:
        value, end = json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, str) else text[:end]
