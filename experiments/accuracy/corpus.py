"""The public runs and replies that the evaluators are measured on, split by task into two parts."""

import gzip
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path

from evalkit.logs import read_rows
from evalkit.records import Setup, Tool, Turn
from evalkit.wire import read_tool

PARTS = ("tuning", "held-out")
RUNS = (
    ("tau-bench/gpt-4o-airline", "airline"),
    ("tau2-bench/airline_claude-sonnet-4-5", "airline"),
    ("tau2-bench/airline_gpt-4.1", "airline"),
    ("tau2-bench/retail_gpt-4.1", "retail"),
)
FLIGHT_STATUS = Tool(
    name="get_flight_status",
    parameters={
        "type": "object",
        "properties": {"flight_number": {"type": "string"}, "date": {"type": "string"}},
    },
)


def part_of(task: str) -> str:
    """Every run of a task, by any model in either benchmark, falls in the same part."""
    return PARTS[hashlib.sha256(task.encode()).digest()[0] % 2]


def load(path: Path):
    with gzip.open(path) as file:
        return json.load(file)


def solved_turns(data: Path, part: str) -> Iterator[Turn]:
    """Each turn in which the agent answered a user, in the runs that earned the full reward."""
    for name, domain in RUNS:
        tools = [read_tool(tool, domain) for tool in load(data / f"tau-bench/{domain}_tools.json.gz")]
        setup = Setup(tools=[*tools, FLIGHT_STATUS] if domain == "airline" else tools)
        rows = [
            {"id": f"{name}:{task}.{trial}", "messages": messages}
            for task, trial, messages in _solved_runs(load(data / f"{name}.json.gz"))
            if part_of(f"{domain}:{task}") == part
        ]
        yield from (turn for turn, _ in read_rows(rows, name, setup) if turn.user and turn.steps)


def _solved_runs(file) -> Iterator[tuple[str, int, list[dict]]]:
    if isinstance(file, list):
        yield from ((run["task_id"], run["trial"], run["traj"]) for run in file if run["reward"] == 1)
        return
    prompt = {"role": "system", "content": file["info"]["environment_info"]["policy"]}
    for run in file["simulations"]:
        if run["reward_info"]["reward"] == 1:
            yield run["task_id"], run["trial"], [prompt, *map(_chat_message, run["messages"])]


def _chat_message(message: dict) -> dict:
    calls = [
        {
            "id": call["id"],
            "type": "function",
            "function": {"name": call["name"], "arguments": json.dumps(call["arguments"])},
        }
        for call in message.get("tool_calls") or []
    ]
    extra = (
        {"tool_call_id": message["id"]}
        if message["role"] == "tool"
        else {"tool_calls": calls}
        if calls
        else {}
    )
    return {"role": message["role"], "content": message["content"], **extra}


def sample_replies(data: Path, part: str) -> Iterator[tuple[str, str, str]]:
    """When2Call's request, sample reply and kind of reply, for the three kinds that are words."""
    kinds = {"direct": "answer", "request_for_info": "clarify", "cannot_answer": "refuse"}
    with gzip.open(data / "when2call/when2call_test_llm_judge.jsonl.gz") as file:
        for row in map(json.loads, file):
            if part_of(f"when2call:{row['source_id']}") == part:
                yield from ((row["question"], row["answers"][key], kind) for key, kind in kinds.items())
