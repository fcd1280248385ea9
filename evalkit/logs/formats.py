"""The log formats. Each says how to know its records, and where the messages lie in one.

A format turns a record into items of four kinds, which the rest of the package joins into conversations:

    Recording       a whole conversation
    SessionEntry    one line of a conversation
    Body            one request to a model, with its response
    Span            one span of a trace
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from evalkit._util.text import one_line
from evalkit.logs import sessions
from evalkit.logs.bodies import Body, automatic_history, read_logged_response
from evalkit.logs.conversations import Recording, SessionEntry
from evalkit.logs.mentions import Mention, mentions_in
from evalkit.logs.spans import otel, platforms
from evalkit.logs.spans.span import Span, epoch_seconds
from evalkit.records import BadInputError, Json
from evalkit.wire import ai_sdk, sharegpt
from evalkit.wire.bodies import MESSAGE_KEYS, request_messages, request_tools, response_messages
from evalkit.wire.content import Message, Unknown, first, listed, parsed
from evalkit.wire.messages import is_message, read_messages

Item = Recording | SessionEntry | Body | Span


class Format(NamedTuple):
    name: str
    matches: Callable[[Json], bool]
    """Whether a record is of this format, by its keys."""
    read: Callable[[Json], Iterable[Item]] | None
    """None for a format that is known and not read, so that it is refused by name."""


_ID_KEYS = ("id", "conversation_id", "session_id", "thread_id", "custom_id", "task_id")
_LIST_KEYS = ("conversations", "spans", "traces", "runs", "events", "data")
_PLAIN_KEYS = frozenset(("id", "messages", "tools", "case", "policy", "repetition"))
_REQUEST_KEYS = frozenset(
    (*MESSAGE_KEYS, "conversations", "conversation", "request", "request_body", "proxy_server_request")
)
"""What these hold is read as messages, where each part that is not understood is marked."""
_TIME_KEYS = ("startTime", "start_time", "timestamp", "created_at")
_REPLY_KEYS = ("response", "output", "outputs", "completion", "reply")


def records_in(value: Any) -> Iterator[Any]:
    """The records in a JSON value: itself, or those of the list, page or results file that it is."""
    if isinstance(value, list):
        if value and is_message(value[0]) and not sessions.is_claude_code(value[0]):
            yield {"messages": value}
        else:
            for item in value:
                yield from records_in(item)
    elif not isinstance(value, dict) or "messages" in value:
        yield value
    elif "traj" in value:
        yield _benchmark_run(value, value["traj"], None)
    elif isinstance(value.get("simulations"), list):
        policy = ((value.get("info") or {}).get("environment_info") or {}).get("policy")
        for run in value["simulations"]:
            yield _benchmark_run(run, run.get("messages"), policy)
    else:
        key = next((key for key in _LIST_KEYS if isinstance(value.get(key), list)), None)
        if key is None or (key != "spans" and _format_of(value)):
            yield value
        else:
            yield from records_in(value[key])


def read_record(record: Json) -> Iterable[Item]:
    if record.keys() <= _PLAIN_KEYS and isinstance(record.get("messages"), list):
        messages = listed(record["messages"], "`messages`")
        if not sharegpt.uses_tags(messages):  # the usual case, kept quick
            return [Recording(messages, record.get("tools"))]
    found = _format_of(record)
    if found is None:
        raise BadInputError(
            "expected a conversation (`messages`), a `request` and `response`, spans, or another format in "
            f"docs/logs.md; this record's keys are {one_line(', '.join(record), 100)}"
        )
    if found.read is None:
        raise BadInputError(f"this is {found.name}, which evalkit does not read as a log")
    return found.read(record)


def record_id(record: Json) -> str | None:
    for key in _ID_KEYS:
        if record.get(key) not in (None, ""):
            return str(record[key])
    return None


def record_mentions(record: Json) -> list[Mention]:
    if record.keys() <= _PLAIN_KEYS:
        return []
    return mentions_in(record, "the record's", skip=_REQUEST_KEYS)


def record_time(record: Json) -> float:
    """When a request was made; 0 when its record does not say."""
    try:
        return epoch_seconds(first(record, *_TIME_KEYS))
    except (ValueError, TypeError, LookupError):
        return 0


def _format_of(record: Json) -> Format | None:
    for candidate in FORMATS:
        if candidate.matches(record):
            return candidate
    return None


def _has(*keys: str) -> Callable[[Json], bool]:
    wanted = frozenset(keys)
    return lambda record: record.keys() >= wanted


def _benchmark_run(run: Json, messages: Any, policy: str | None) -> Json:
    """A tau-bench or tau2-bench run. There the simulated user may call tools, unseen by the agent."""
    if isinstance(messages, list):
        messages = [
            message
            for message in messages
            if message.get("requestor") != "user"
            and not (message.get("role") == "user" and message.get("tool_calls"))
        ]
    name, trial = run.get("task_id", run.get("id")), run.get("trial") or 0
    # Its other keys hold the task's reference actions, which are no calls of the agent's.
    kept = {key: run[key] for key in run.keys() & _PLAIN_KEYS}
    return {"repetition": trial + 1, **kept, "id": name, "messages": messages, "system": policy}


def _is_conversation(record: Json) -> bool:
    if "messages" in record or "contents" in record:
        return True
    for key in ("input", "prompt"):
        given = record.get(key)
        if isinstance(given, list) or (isinstance(given, str) and _holds_a_response(record)):
            return True
    return False


def _holds_a_response(record: Json) -> bool:
    response = read_logged_response(first(record, *_REPLY_KEYS))
    return bool(response and (response.get("error") or response_messages(response) is not None))


def _read_conversation(record: Json) -> Iterator[Item]:
    """Messages, and perhaps the answer to them under a key of its own."""
    given, tools = request_messages(record), request_tools(record)
    if sharegpt.uses_tags(given):
        tagged = sharegpt.read_messages(given)
        yield Recording(tagged, tools or sharegpt.listed_tools(tagged))
    else:
        yield _with_other_keys(record, given, tools)


def _with_other_keys(record: Json, given: list[Json], tools: Any) -> Item:
    """A record's other keys matter when they may hold the reply or the calls."""
    key = next((key for key in _REPLY_KEYS if record.get(key)), None)
    steps = ai_sdk.step_messages(record)
    if not key and not steps:
        return Recording(given, tools)
    messages = read_messages(given)
    answered = bool(messages) and messages[-1].role == "assistant"
    if steps and not answered:
        return Recording([*messages, *steps], tools)
    if key and (key == "response" or not answered) and _holds_a_response(record):
        return Body(record, record[key])
    if key and not answered:
        said = record[key] if isinstance(record[key], str) else Unknown(f"the record's `{key}`")
        messages.append(Message("assistant", [said]))
    return Recording(messages, tools)


def _is_sharegpt(record: Json) -> bool:
    said = first(record, "conversations", "conversation")
    return isinstance(said, list) and bool(said) and is_message(said[0])


def _read_sharegpt(record: Json) -> Iterator[Item]:
    return _read_conversation({**record, "messages": first(record, "conversations", "conversation")})


def _is_body(record: Json) -> bool:
    return "messages" not in record and ("request" in record or "request_body" in record)


def _read_body(record: Json) -> Iterator[Item]:
    request, response = first(record, "request", "request_body"), first(record, "response", "response_body")
    yield Body(request, response, record.get("tools"))


def _is_input_and_output(record: Json) -> bool:
    request = record.get("input")
    return isinstance(request, dict) and "output" in record and any(key in request for key in MESSAGE_KEYS)


def _read_input_and_output(record: Json) -> Iterator[Item]:
    output = record["output"]
    if isinstance(output, str) and read_logged_response(output) is None:
        output = {"role": "assistant", "content": output}
    yield Body(record["input"], output, record.get("tools"))


def _is_gemini_run(record: Json) -> bool:
    return "candidates" in record and bool(automatic_history(record))


def _read_gemini_run(record: Json) -> Iterator[Item]:
    yield Recording([*automatic_history(record), *(response_messages(record) or ())], request_tools(record))


def _read_litellm(record: Json) -> Iterator[Item]:
    """Its standard logging payload, or a row of its spend logs."""
    if not re.search(
        "completion|response|messages|generate_content|pass_through|^$", str(record["call_type"])
    ):
        return  # embeddings, images and the like
    request = parsed(record.get("proxy_server_request")) or record.get("model_parameters") or {}
    request = request.get("body", request)
    messages, response = parsed(record.get("messages")), parsed(record.get("response"))
    if messages:
        request = request | {"messages": None, "input": messages}
    if "redacted-by-litellm" in str(messages)[:200] or not any(request.get(key) for key in MESSAGE_KEYS):
        raise BadInputError("LiteLLM logged this request without its messages")
    if record.get("status") == "failure":
        response = {"error": record.get("error_str") or "the request failed"}
    yield Body(request, response, id=record.get("request_id"))


def _read_bedrock_log(record: Json) -> Iterator[Item]:
    request = (record.get("input") or {}).get("inputBodyJson")
    output = record.get("output") or {}
    if request is None or output.get("outputBodyS3Path"):
        raise BadInputError("Bedrock put this invocation's body in a file of its own, which is not read")
    response = {"error": record["errorCode"]} if record.get("errorCode") else output.get("outputBodyJson")
    yield Body(request, response, id=record.get("requestId"))


def _type_starts_with(*prefixes: str) -> Callable[[Json], bool]:
    return lambda record: str(record.get("type")).startswith(prefixes)


def _is_autogen(record: Json) -> bool:
    said = record.get("messages")
    message = said[0] if isinstance(said, list) and said else record
    return isinstance(message, dict) and "models_usage" in message and "source" in message


FORMATS = (
    # The first that matches a record reads it, so the particular come before the general.
    Format("Claude Code", sessions.is_claude_code, sessions.read_claude_code),
    Format("Codex", sessions.is_codex, sessions.read_codex),
    Format("ATIF", sessions.is_atif, sessions.read_atif),
    Format("ADK session", sessions.is_adk_session, sessions.read_adk_session),
    Format("ADK event", sessions.is_adk_event, sessions.read_adk_event),
    Format("Langfuse", platforms.is_langfuse, platforms.read_langfuse),
    Format("LangSmith", _has("run_type", "inputs"), platforms.read_langsmith),
    Format("Braintrust", _has("span_id", "root_span_id"), platforms.read_braintrust),
    Format("MLflow", platforms.is_mlflow, platforms.read_mlflow),
    Format("LiteLLM", _has("call_type", "startTime"), _read_litellm),
    Format("Bedrock invocation log", _has("schemaType", "modelId"), _read_bedrock_log),
    Format("a ChatGPT data export", _has("mapping", "current_node"), None),
    Format("a Claude.ai data export", _has("chat_messages", "uuid"), None),
    Format("a Gemini CLI session", _has("projectHash", "sessionId"), None),
    Format("the output of `codex exec --json`", _type_starts_with("thread.", "turn.", "item."), None),
    Format("an OpenAI Assistants object", lambda row: str(row.get("object")).startswith("thread"), None),
    Format("an AutoGen message", _is_autogen, None),
    Format("an Inspect log", _has("eval", "plan"), None),
    Format("a promptfoo results file", _has("evalId", "results"), None),
    Format("a SWE-agent trajectory", _has("trajectory", "history"), None),
    Format("an OpenHands event", _has("source", "action", "args"), None),
    Format("an OpenHands event", _has("source", "observation", "extras"), None),
    Format("a Weave call", _has("op_name", "inputs"), None),
    Format("a Zipkin span", _has("traceId", "localEndpoint"), None),
    Format("a HAR file", lambda row: isinstance(row.get("log"), dict) and "entries" in row["log"], None),
    Format("an ADK eval set (give it to --cases)", _has("eval_set_id", "eval_cases"), None),
    Format("Gemini response with its history", _is_gemini_run, _read_gemini_run),
    Format("message", is_message, lambda record: [SessionEntry([record])]),
    Format("request and response", _is_body, _read_body),
    Format("OpenTelemetry", otel.holds_spans, otel.read_spans),
    Format("ShareGPT", _is_sharegpt, _read_sharegpt),
    Format("conversation", _is_conversation, _read_conversation),
    Format("input and output", _is_input_and_output, _read_input_and_output),
)
