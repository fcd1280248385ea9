"""Holding a pick in the dialects whose thinking models refuse a forced call."""

import asyncio
import json

import pytest

from evalkit.agents.pinning import Pinner
from evalkit.models.errors import RejectedError
from evalkit.models.sharing import Answer
from evalkit.records import Call, Conversation, Setup, Step, Tool, Usage
from evalkit.wire.apis import ANTHROPIC, GEMINI
from evalkit.wire.dialect import tool_name

TOOLS = ["order_status", "cancel_order"]


class Thinker:
    """Calls the first tool on offer, or the one that it is forced to."""

    local = False

    def __init__(self, dialect, takes_forcing):
        self.dialect, self.takes_forcing, self.requests = dialect, takes_forcing, []

    async def post(self, path, body):
        self.requests.append(body)
        dialect = self.dialect
        if dialect.tool_choice(body) == "required" and not self.takes_forcing:
            raise RejectedError("not while thinking", 400)
        name = dialect.forced_tool(body) or tool_name(dialect.tools(body)[0])
        step = Step(calls=[Call(id="a1", name=name, raw_arguments="{}")])
        return Answer(dialect.saying(dialect.empty_response("m"), step), Usage())


@pytest.mark.parametrize("dialect", [ANTHROPIC, GEMINI], ids=lambda dialect: dialect.name)
@pytest.mark.parametrize(("takes_forcing", "mechanism"), [(True, "tool_choice"), (False, "instructed")])
def test_a_pick_is_held_with_or_without_forcing(dialect, takes_forcing, mechanism):
    setup = Setup(system_prompt="Be brief.", tools=[Tool(name=name) for name in TOOLS])
    request = dialect.request("m", Conversation(user="Cancel it", setup=setup))
    model = Thinker(dialect, takes_forcing)
    reply, pin = asyncio.run(Pinner(model).ask(dialect, request, "cancel_order", TOOLS))
    assert ([call.name for call in reply.step.calls], pin) == (["cancel_order"], mechanism)
    assert "Be brief." in json.dumps(model.requests[-1])
    assert not any(dialect.has_schema(sent) for sent in model.requests)  # a made-up call has no signature
