"""Ask the chat model for one step."""

from typing import NamedTuple

from evalkit._util.hashing import digest
from evalkit.agents.wire import Wire
from evalkit.models.provider import Provider
from evalkit.records import Json, Step
from evalkit.wire import read_response

_ID_LENGTH = 9
"""Some providers accept no other."""


class ModelStep(NamedTuple):
    """A response, and the step that it amounts to."""

    response: Json
    step: Step


async def ask(provider: Provider, wire: Wire, request: Json) -> ModelStep:
    """Send the request as it is. Each call of the answer has an id of its own."""
    response, usage = await provider.post(wire.path, request)
    step = read_response(response)
    step.usage = usage
    ids = {call.id for call in step.calls}
    if "" in ids or len(ids) < len(step.calls):  # results could not be matched to such calls
        return with_new_call_ids(wire, request, response, step)
    return ModelStep(response, step)


def with_new_call_ids(wire: Wire, request: Json, response: Json, step: Step) -> ModelStep:
    """A response that says what the step says. Its ids depend on the request alone."""
    for position, call in enumerate(step.calls):
        call.id = digest([request[wire.transcript], position], _ID_LENGTH)
    return ModelStep(wire.saying(response, step), step)
