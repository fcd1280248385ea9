"""Ask the chat model for one step."""

from typing import TYPE_CHECKING, NamedTuple

from evalkit._util.hashing import digest
from evalkit.agents.wire import Wire
from evalkit.records import Json, Step
from evalkit.wire import chat

if TYPE_CHECKING:
    from evalkit.models.provider import Provider


class Reply(NamedTuple):
    """A response, and the step that it amounts to."""

    response: Json
    step: Step


async def ask(provider: "Provider", wire: Wire, request: Json) -> Reply:
    response, usage = await provider.post(wire.path, request)
    step = chat.step(response)
    step.usage = usage
    ids = {call.id for call in step.calls}
    if "" in ids or len(ids) < len(step.calls):  # results could not be matched to such calls
        return restated(wire, request, response, step)
    return Reply(response, step)


def restated(wire: Wire, request: Json, response: Json, step: Step) -> Reply:
    """A response that says what the step says, with a new id for each call."""
    for place, call in enumerate(step.calls):
        call.id = digest([request[wire.transcript], place], 9)  # some providers accept only nine characters
    return Reply(wire.saying(response, step), step)
