"""Fills in a turn from the messages that an agent hands back, in any dialect."""

from collections.abc import Collection
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from evalkit.logs.mentions import CallsRead, Mention, mentions_in
from evalkit.records import UNOBSERVED_CALLS, BadInputError, Exchange, Json, Tool, Turn
from evalkit.wire.bodies import request_messages, request_tools
from evalkit.wire.content import parsed
from evalkit.wire.messages import is_message
from evalkit.wire.tools import is_output_tool, read_tools, was_handoff
from evalkit.wire.transcript import Transcript

_LIST_KEYS = ("messages", "contents", "output")
_LIST_METHODS = ("all_messages", "to_input_list")
"""Those of Pydantic AI's and the Agents SDK's results."""


class Returned(NamedTuple):
    """An agent's own account of a turn."""

    transcript: Transcript
    tools: list[Tool]
    """Its definitions, where it sent any."""
    mentions: list[Mention]
    """Signs of calls that stand beside the messages."""


def read_returned(value: Any) -> Returned | None:
    """None unless the value is a list of messages, holds one, or is the JSON text of either."""
    for name in _LIST_METHODS:
        if callable(getattr(value, name, None)):
            value = getattr(value, name)()
            break
    try:
        data = to_jsonable_python(parsed(value), fallback=str, bytes_mode="base64")
        body: Json = data if isinstance(data, dict) else {"messages": data}
        key = next((key for key in _LIST_KEYS if isinstance(body.get(key), list)), "")
        messages = body.get(key)
        if not messages or not all(isinstance(it, dict) for it in messages):
            return None
        if not any(map(is_message, messages)):
            return None
        transcript = Transcript(request_messages(body | {"messages": messages}), log=True)
        mentions = mentions_in(body, "the answer's", skip=[key])
        return Returned(transcript, read_tools(request_tools(body), "agent"), mentions)
    except (BadInputError, ValueError):
        return None


def record(turn: Turn, returned: Returned, output_tools: Collection[str]) -> None:
    """The messages may be the whole conversation, this turn's, or only those that follow the user's."""
    transcript, suite_tools = returned.transcript, turn.setup.tools_by_name
    tools = suite_tools | transcript.added_tools | {tool.name: tool for tool in returned.tools}
    for exchange in _of_this_turn(transcript.exchanges, turn.user):
        turn.steps += exchange.steps
        turn.unobserved = list(dict.fromkeys([*turn.unobserved, *exchange.unobserved]))
        turn.reply = exchange.reply
    read = CallsRead(turn.calls, tools)
    if not all(map(read.accounts_for, returned.mentions)) and UNOBSERVED_CALLS not in turn.unobserved:
        turn.unobserved = [*turn.unobserved, UNOBSERVED_CALLS]
    for step in turn.steps:
        for call in [call for call in step.calls if call.name not in suite_tools]:
            if call.name in output_tools or is_output_tool(call.name):
                step.text = call.raw_arguments
                turn.reply = turn.reply or step.text
            elif not was_handoff(call, tools.get(call.name)):
                continue
            step.calls.remove(call)
    turn.setup = turn.setup.but(
        system_prompt=transcript.system_prompt or turn.setup.system_prompt, tools=list(tools.values())
    )


def _of_this_turn(exchanges: list[Exchange], user: str) -> list[Exchange]:
    """From the user's message on. An agent may add messages in the user's role, to steer its own model."""
    for matches in (str.__eq__, str.__contains__):
        for position in reversed(range(len(exchanges))):
            if matches(exchanges[position].user.strip(), user.strip()):
                return exchanges[position:]
    # Messages that open without the user's are all new. Otherwise the agent has reworded it.
    return exchanges if exchanges and not exchanges[0].user else exchanges[-1:]
