"""The files in which agents keep their own sessions: Claude Code, Codex, ATIF and Google's ADK."""

from collections.abc import Iterator
from typing import Any

from evalkit.logs.conversations import Recording, SessionEntry
from evalkit.logs.mentions import mentions_in
from evalkit.logs.spans.span import epoch_seconds
from evalkit.records import UNOBSERVED_CALLS, BadInputError, Call, Json
from evalkit.wire.bodies import request_messages, request_tools, response_usage
from evalkit.wire.content import (
    Instruction,
    Message,
    ToolOutput,
    Unknown,
    Unobserved,
    as_parts,
    dumped,
    either_case,
    first,
    listed,
    make_call,
    text_of,
)
from evalkit.wire.results import read_result

# Both harnesses put words of their own in the user's mouth.
_CLAUDE_CODE_NOTES = ("<local-command-", "<system-reminder>", "<bash-", "<ide_", "[Request interrupted by")
_CODEX_NOTES = (
    *("<environment_context>", "<user_instructions>", "# AGENTS.md instructions"),
    *("<turn_aborted>", "<user_shell_command>", "<skill>"),
)
_CLAUDE_CODE_SUBAGENT_TOOLS = ("Task", "Agent")
# Lines that only keep books are passed over, so no other format's record may be taken for one.
_KEYS_OF_OTHER_FORMATS = frozenset(
    ("messages", "role", "input", "output", "contents", "prompt", "conversations", "request", "request_body")
) | {"attributes", "traceId", "trace_id", "events", "steps"}
_CODEX_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")


def is_claude_code(row: Json) -> bool:
    """A line of a session file, or of `--output-format stream-json`."""
    kind = row.get("type")
    if kind == "system" and "subtype" in row:
        return True
    if not isinstance(kind, str) or not row.keys().isdisjoint(_KEYS_OF_OTHER_FORMATS):
        return False
    if kind in ("user", "assistant"):
        return isinstance(row.get("message"), dict)
    if "session_id" in row:
        return "subtype" in row or "uuid" in row
    return "sessionId" in row or "leafUuid" in row or kind.startswith("file-history-")


def read_claude_code(row: Json) -> Iterator[SessionEntry]:
    kind, message = row["type"], row.get("message")
    entry = SessionEntry([], first(row, "sessionId", "session_id"), key=row.get("uuid"))
    if kind == "attachment":  # such as a file that the user mentioned
        entry.messages = [Message("system", [Instruction(dumped(row.get("attachment")))])]
    elif not isinstance(message, dict):
        # Bookkeeping, which the model never saw. It may report a sub-agent's progress.
        entry.mentions = mentions_in(row, f"a `{kind}` line's")
        if not entry.mentions:
            return
    elif row.get("isApiErrorMessage"):
        entry.error = text_of(message.get("content"))
    elif kind == "user":
        parts = [_claude_code_result(part) for part in as_parts(message.get("content"))]
        injected = row.get("isMeta") or row.get("isCompactSummary")
        entry.messages = [Message("system", parts) if injected else _user_message(parts, _CLAUDE_CODE_NOTES)]
    elif kind != "assistant":
        entry.messages = [Message("assistant", [Unknown(f"a line of the type `{kind}`")], same_step=True)]
    elif message.get("model") != "<synthetic>":
        # Each content block of a response has a line of its own.
        parts = as_parts(message.get("content"))
        usage = response_usage(message) if message.get("usage") else None
        entry.messages = [Message("assistant", parts, same_step=True, usage=usage)]
        names = [part.get("name") for part in parts if isinstance(part, dict)]
        entry.delegates = any(name in _CLAUDE_CODE_SUBAGENT_TOOLS for name in names)
    if row.get("isSidechain") or row.get("parent_tool_use_id"):
        entry.subagent = str(first(row, "agentId", "parent_tool_use_id") or "sidechain")
    entry.time = epoch_seconds(row.get("timestamp"))
    yield entry


def _claude_code_result(part: Any) -> Any:
    """Its tools set `is_error` themselves, so a command that only prints "Error" has not failed."""
    if isinstance(part, dict) and part.get("is_error") is False:
        return part | {"isError": False}
    return part


def _user_message(parts: list[Any], notes: tuple[str, ...]) -> Message:
    def read(part: Any) -> Any:
        text = part.get("text") if isinstance(part, dict) else part
        return Instruction(text) if isinstance(text, str) and text.lstrip().startswith(notes) else part

    return Message("user", [read(part) for part in parts])


def is_codex(row: Json) -> bool:
    return "payload" in row and (
        row.get("type") in _CODEX_LINES or row.keys() == {"timestamp", "type", "payload"}
    )


def read_codex(row: Json) -> Iterator[SessionEntry]:
    """Its `event_msg` lines mostly repeat the items, and are read for errors and for what tools did."""
    kind, payload = row["type"], row["payload"]
    entry = SessionEntry([], time=epoch_seconds(row.get("timestamp")))
    if kind == "session_meta":
        entry.opens = str(payload.get("id") or "")
        prompts = [payload.get("base_instructions"), payload.get("instructions")]
        entry.messages = [Message("system", [text_of(prompt) for prompt in prompts])]
    elif kind == "compacted":
        entry.messages = [Message("system", [text_of(payload.get("message"))])]
    elif kind == "turn_context":  # the working folder and the date, which the model is told
        entry.messages = [Message("system", [text_of(payload.get(key)) for key in ("cwd", "current_date")])]
        entry.time = 0
    elif kind == "event_msg" and payload.get("type") == "error":
        entry.error = text_of(payload.get("message"))
    elif kind != "response_item":
        entry.ran = _codex_call(payload)
        if not entry.ran:
            entry.mentions = mentions_in({str(payload.get("type", kind)): payload}, "Codex's")
        if not (entry.ran or entry.mentions):
            return
    elif payload.get("type") == "ghost_snapshot":
        return
    elif payload.get("role") == "user":
        entry.messages = [_user_message(as_parts(payload.get("content")), _CODEX_NOTES)]
    elif payload.get("name") == "spawn_agent":  # a sub-agent has a file and an id of its own
        entry.messages, entry.delegates = [payload], True
    else:
        entry.messages = [payload]
    yield entry


def _codex_call(event: Json) -> Call | None:
    """The call that an event ends. In code mode, such events are the only record of the calls."""
    match event.get("type"):
        case "mcp_tool_call_end":
            invocation, outcome = event["invocation"], event.get("result") or {}
            name = f"mcp__{invocation.get('server')}__{invocation.get('tool')}"
            arguments = invocation.get("arguments") or {}
            output, failed = first(outcome, "Ok", "Err"), "Err" in outcome
        case "dynamic_tool_call_response":
            name, arguments = event["tool"], event.get("arguments")
            output = event.get("error") or text_of(event.get("content_items"))
            failed = event.get("success") is False
        case "patch_apply_end":
            name, arguments = "apply_patch", None
            output, failed = event.get("stderr") or event.get("stdout"), event.get("success") is False
        case "exec_command_end" if event.get("source") != "user_shell":
            name, arguments = "exec_command", None
            output, failed = first(event, "aggregated_output", "stdout"), bool(event.get("exit_code"))
        case _:
            return None
    call = make_call(event.get("call_id"), name, arguments, recorded=arguments is not None)
    call.result = read_result(output, failed or None)
    return call


def is_atif(row: Json) -> bool:
    return "steps" in row and str(row.get("schema_version")).startswith("ATIF")


def read_atif(row: Json) -> Iterator[Recording]:
    """The Agent Trajectory Interchange Format."""
    embedded = listed(row.get("subagent_trajectories"), "`subagent_trajectories`")
    subagents = {_trajectory_id(inner): next(read_atif(inner)) for inner in embedded}
    messages: list[Message] = []
    delegated: list[Recording] = []
    for step in listed(row["steps"], "`steps`"):
        source = step.get("source")
        if source not in ("system", "user", "agent"):
            raise BadInputError(f"a step has the source {source!r}, which is not a known source")
        if source == "user":
            delegated = []
        calls = [
            make_call(call.get("tool_call_id"), call.get("function_name"), call.get("arguments"))
            for call in listed(step.get("tool_calls"), "`tool_calls`")
        ]
        usage = response_usage({"usage": step["metrics"]}) if step.get("metrics") else None
        role = "assistant" if source == "agent" else source
        messages.append(Message(role, [*as_parts(step.get("message")), *calls], usage=usage))
        results = listed((step.get("observation") or {}).get("results"), "`results`")
        for result in results:
            content = result.get("content")
            if source == "agent":
                failed = _atif_flags_error(result) or (len(results) == 1 and _atif_flags_error(step))
                output = ToolOutput(result.get("source_call_id"), None, content, failed or None)
                messages.append(Message("tool", [output]))
            else:
                messages.append(Message("system", as_parts(content)))
            for reference in result.get("subagent_trajectory_ref") or ():
                if _trajectory_id(reference) in subagents:
                    delegated.append(subagents[_trajectory_id(reference)])
                elif source == "agent":  # it is in another file
                    messages.append(Message("system", [Unobserved(UNOBSERVED_CALLS)]))
    for subagent in delegated:
        subagent.delegated = True
    tools = (row.get("agent") or {}).get("tool_definitions")
    yield Recording(messages, tools, subagents=list(subagents.values()))


def _atif_flags_error(holder: Json) -> bool:
    """The format has no field for a failure, so converters keep their harness's flag under `extra`."""
    extra = holder.get("extra") or {}
    places = (holder, extra, extra.get("metadata"), extra.get("tool_result_metadata"))
    flags = ("is_error", "isError", "tool_result_is_error")
    return any(first(place, *flags) is True for place in places if isinstance(place, dict))


def _trajectory_id(trajectory: Json) -> Any:
    return first(trajectory, "trajectory_id", "session_id")


def is_adk_event(row: Any) -> bool:
    return isinstance(row, dict) and "author" in row and either_case(row, "invocationId") is not None


def is_adk_session(row: Json) -> bool:
    events = row.get("events")
    return isinstance(events, list) and bool(events) and is_adk_event(events[0])


def read_adk_session(row: Json) -> Iterator[Recording]:
    messages = [message for event in listed(row["events"], "`events`") for message in _adk_messages(event)]
    # The session's state may stand in the prompt, which only old versions recorded.
    state = first(row, "state", "context")
    prompt: list[Any] = [Message("system", [dumped(state)])] if state else []
    tools: dict[str, Json] = {}
    for log in row.get("event_logs") or ():
        request = log.get("model_request") or {}
        prompt += request_messages({**request, "contents": []})
        tools |= {dumped(tool): tool for tool in request_tools(request) or ()}
    yield Recording([*prompt, *messages], list(tools.values()) or None)


def read_adk_event(row: Json) -> Iterator[SessionEntry]:
    yield SessionEntry(_adk_messages(row), error=either_case(row, "errorMessage"))


def _adk_messages(event: Json) -> list[Message]:
    content = event.get("content")
    if not content or event.get("partial"):  # a later event repeats a stream's pieces whole
        return []
    parts = as_parts(content.get("parts"))
    answers = any(isinstance(part, dict) and either_case(part, "functionResponse") for part in parts)
    if answers or event.get("author") == "user":
        return [Message("user", parts)]
    if either_case(event, "groundingMetadata"):
        parts.insert(0, Unobserved("search results"))
    usage = response_usage(event) if either_case(event, "usageMetadata") else None
    return [Message("assistant", parts, usage=usage)]
