"""A log's row that holds a whole conversation."""

from collections.abc import Iterator
from typing import Any

from evalkit.logs.entry import Entry, Seen, labels
from evalkit.records import BadInputError, Exchange, Json
from evalkit.wire.bodies import request_messages, request_tools
from evalkit.wire.tools import ToolLists
from evalkit.wire.transcript import Transcript

_ID_KEYS = ("id", "conversation_id", "session_id", "thread_id", "custom_id", "task_id")
_LIST_KEYS = ("conversations", "simulations", "spans", "traces", "data")
_ITEM_TYPES = (
    *("function_call", "function_call_output", "custom_tool_call", "custom_tool_call_output"),
    *("reasoning", "web_search_call", "file_search_call", "code_interpreter_call", "mcp_call"),
)


def rows(value: Any) -> Iterator[Any]:
    """The rows in a JSON value: itself, or those of the list or results file that it is."""
    if isinstance(value, list) and not (value and is_message(value[0])):
        for item in value:
            yield from rows(item)
    elif isinstance(value, list):
        yield {"messages": value}
    elif not isinstance(value, dict) or "messages" in value:
        yield value
    elif "traj" in value:
        yield _trial(value, value["traj"], None)
    elif key := next((key for key in _LIST_KEYS if isinstance(value.get(key), list)), None):
        if key == "simulations":
            policy = ((value.get("info") or {}).get("environment_info") or {}).get("policy")
            yield from (_trial(run, run.get("messages"), policy) for run in value[key])
        else:
            yield from rows(value[key])
    else:
        yield value


def is_message(value: Any) -> bool:
    """A chat message, or one of the Responses items that stand between messages and have no role."""
    if not isinstance(value, dict) or "messages" in value:
        return False
    return "role" in value or value.get("type") in _ITEM_TYPES


def _trial(run: Json, messages: Any, policy: str | None) -> Json:
    """A tau-bench or tau2-bench run. There the simulated user may call tools, unseen by the agent."""
    if isinstance(messages, list):
        messages = [
            message
            for message in messages
            if message.get("requestor") != "user"
            and not (message.get("role") == "user" and message.get("tool_calls"))
        ]
    name, trial = run.get("task_id", run.get("id")), run.get("trial") or 0
    return {"repetition": trial + 1, **run, "id": name, "messages": messages, "system": policy}


def row_id(row: Json) -> str | None:
    return next((str(row[key]) for key in _ID_KEYS if row.get(key) not in (None, "")), None)


def first_turn(exchanges: list[Exchange]) -> int:
    """A greeting before the user's first message is no turn."""
    return int(len(exchanges) > 1 and not exchanges[0].user and not exchanges[0].calls)


def read_conversation(row: Json, name: str, source: dict[str, str], tools: ToolLists) -> Entry:
    transcript = Transcript(request_messages(row), log=True)
    exchanges = transcript.exchanges
    if not exchanges:
        raise BadInputError("the conversation has no user or assistant message")
    seen = Seen(transcript.system_prompt, tools.read(request_tools(row)), {"source": source})
    turns = dict.fromkeys(range(first_turn(exchanges), len(exchanges)), seen)
    return Entry(name, exchanges, turns, labels(row), transcript.hosted)
