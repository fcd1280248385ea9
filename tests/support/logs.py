"""Builders for small logs and traces."""

import json
from pathlib import Path

from evalkit.logs import read_rows

SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOLS = [
    {"type": "function", "function": {"name": name, "parameters": SCHEMA}}
    for name in ("get_order", "cancel_order")
]
ASKED, FOUND, REPLY = "Where is order A-1002?", '{"status": "shipped"}', "Order A-1002 has shipped."
ARGUMENTS = '{"order_id": "A-1002"}'
ORDER = json.loads(ARGUMENTS)


def user(text=ASKED):
    return {"role": "user", "content": text}


def says(text=REPLY):
    return {"role": "assistant", "content": text}


def calls(*pairs, arguments=ARGUMENTS):
    """An assistant message that calls each (id, name)."""
    made = [
        {"id": key, "type": "function", "function": {"name": name, "arguments": arguments}}
        for key, name in pairs or [("c1", "get_order")]
    ]
    return {"role": "assistant", "content": None, "tool_calls": made}


def result(content=FOUND, key="c1"):
    return {"role": "tool", "tool_call_id": key, "content": content}


def lookup(reply=REPLY):
    return [user(), calls(), result(), says(reply)]


def write_log(path: Path, *rows):
    path.write_text("".join((row if isinstance(row, str) else json.dumps(row)) + "\n" for row in rows))
    return str(path)


def turns_of(*rows):
    return [turn for turn, _ in read_rows(rows, "log")]


def story(exchange):
    """What happened, whatever the format: the request, each call with its result, and the reply."""
    made = [(call.name, call.arguments, call.result and call.result.text) for call in exchange.calls]
    return exchange.user, made, exchange.reply


LOOKUP = (ASKED, [("get_order", {"order_id": "A-1002"}, FOUND)], REPLY)


def span(name, parent, start, end, attributes, trace="ab" * 16, **more):
    """A span as Phoenix's REST API has it. Its id is its name; times are in seconds."""
    context = {"trace_id": trace, "span_id": name}
    times = {"start_time": 1.8e9 + start, "end_time": 1.8e9 + end}
    return {"name": name, "context": context, "parent_id": parent, **times, "attributes": attributes, **more}


def llm_attributes(sent, answer, tools=TOOLS):
    """Chat messages as the attributes of an OpenInference LLM span."""
    found = {"openinference.span.kind": "LLM"}
    found |= {f"llm.tools.{i}.tool.json_schema": json.dumps(tool) for i, tool in enumerate(tools)}
    for side, messages in (("input", sent), ("output", answer)):
        for i, message in enumerate(messages):
            prefix = f"llm.{side}_messages.{i}.message."
            found |= {prefix + key: value for key, value in message.items() if isinstance(value, str)}
            for j, call in enumerate(message.get("tool_calls", ())):
                at = f"{prefix}tool_calls.{j}.tool_call."
                found[at + "id"] = call["id"]
                found |= {f"{at}function.{key}": value for key, value in call["function"].items()}
    return found


def tool_attributes(name="get_order", output=FOUND):
    found = {"openinference.span.kind": "TOOL", "tool.name": name, "input.value": ARGUMENTS}
    return found if output is None else found | {"output.value": output}


def lookup_trace(reply=REPLY, **more):
    return [
        span("root", None, 0, 9, {"openinference.span.kind": "AGENT"}, **more),
        span("first", "root", 1, 2, llm_attributes([user()], [calls()]), **more),
        span("OrderTool", "root", 3, 4, tool_attributes(), **more),
        span("second", "root", 5, 6, llm_attributes(lookup()[:3], [says(reply)]), **more),
    ]
