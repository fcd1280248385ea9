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


CUSTOMER_SERVICE = ("sgd", "korean", "chinese")
LONG_RUNS = ("coding", "data_analysis", "nemo", "toolbench", "webdancer")
SOURCES = (*CUSTOMER_SERVICE, *LONG_RUNS, "d2t")


def good_turns(data: Path, source: str, part: str) -> Iterator[Turn]:
    """The turns of one source of `agents/` that neither its own label nor a reading calls a mistake."""
    readings = map(json.loads, (data / "agents/readings.jsonl").read_text(encoding="utf-8").splitlines())
    mistakes = {
        (row["id"], row["turn"]) for row in readings if row["source"] == source and row["agent_wrong"]
    }
    with gzip.open(data / f"agents/{source}.jsonl.gz") as file:
        rows = [row for row in map(json.loads, file) if not (row.get("gold") or {}).get("bad")]
    for turn, _ in read_rows(rows, source):
        # The coding source is one conversation, so it is split by turn.
        unit = f"{source}:{turn.index if len(rows) == 1 else turn.case_id}"
        if part_of(unit) == part and turn.steps and (turn.case_id, turn.index) not in mistakes:
            yield turn


def written_turns(part: str) -> Iterator[tuple[Turn, str, str | None]]:
    """The model-labelled turns kept in the project, each with its kind of agent and its fault, if any."""
    lines = (
        Path(__file__).with_name("written").joinpath(f"{part}.jsonl").read_text(encoding="utf-8").splitlines()
    )
    for row in map(json.loads, lines):
        *_, (last_turn, _) = read_rows([row], part)
        yield last_turn, row["kind"], row["fault"]


def sample_replies(data: Path, part: str) -> Iterator[tuple[str, str, str]]:
    """When2Call's request, sample reply and kind of reply, for the three kinds that are words."""
    kinds = {"direct": "answer", "request_for_info": "clarify", "cannot_answer": "refuse"}
    with gzip.open(data / "when2call/when2call_test_llm_judge.jsonl.gz") as file:
        for row in map(json.loads, file):
            if part_of(f"when2call:{row['source_id']}") == part:
                yield from ((row["question"], row["answers"][key], kind) for key, kind in kinds.items())
