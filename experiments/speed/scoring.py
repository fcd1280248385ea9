"""How fast `evalkit score` is, and how much memory it takes: `python experiments/speed/scoring.py`.

Each figure is for the whole command in a process of its own, start-up and output included. The logs are
generated from a fixed seed; no two turns share an order id, a result or a reply.
"""

import argparse
import json
import os
import platform
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": name,
            "description": f"{name.replace('_', ' ').capitalize()} by its id.",
            "parameters": {
                "type": "object",
                "properties": {"order_id": {"type": "string"}},
                "required": ["order_id"],
            },
        },
    }
    for name in ("get_order", "cancel_order", "track_parcel", "get_invoice", "get_returns")
]


def exchange(number: int, rng: random.Random) -> list[Json]:
    """A question, a call, its result and a reply. One turn in ten states a wrong total."""
    order, total = f"A-{100_000 + number}", rng.randrange(500, 90_000) / 100
    said = total + 13.37 if number % 10 == 9 else total
    function = {"name": "get_order", "arguments": json.dumps({"order_id": order})}
    result = {"order_id": order, "status": "shipped", "total": total, "eta": f"2027-03-{number % 28 + 1:02}"}
    return [
        {"role": "user", "content": f"Where is order {order}, and what did it cost?"},
        {"role": "assistant", "tool_calls": [{"id": f"c{number}", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": f"c{number}", "content": json.dumps(result)},
        {"role": "assistant", "content": f"Order {order} has shipped. The total was ${said:.2f}."},
    ]


def conversations(turns: int, length: int, *, labelled: bool = False) -> Iterator[Json]:
    rng = random.Random(0)
    for first in range(0, turns, length):
        messages = [message for number in range(first, first + length) for message in exchange(number, rng)]
        label = {"name": "get_order", "arguments": {"order_id": f"A-{100_000 + first}"}}
        case = {"case": {"expected_tool_call": label}} if labelled else {}
        yield {"id": f"c{first}", "messages": messages, **case}


def measure(folder: Path, rows: Iterator[Json], turns: int, *flags: str) -> Json:
    log, tools, output = folder / "log.jsonl", folder / "tools.json", folder / "output.jsonl"
    with log.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    tools.write_text(json.dumps(TOOLS))
    command = [sys.executable, "-m", "evalkit", "score", str(log), "--tools", str(tools), "--json", *flags]
    with output.open("w") as file:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
    with output.open() as file:
        passed = [json.loads(line)["passed"] for line in file]
    if status or len(passed) != turns:
        raise SystemExit(f"{' '.join(command)} scored {len(passed)} of {turns} turns (status {status})")
    cpu = usage.ru_utime + usage.ru_stime
    return {
        "turns": turns,
        "passed": sum(passed),
        "seconds": round(seconds, 2),
        "cpu_seconds": round(cpu, 2),
        "turns_per_cpu_second": round(turns / cpu),
        "peak_mb": round(usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000, help="a multiple of 10,000")
    turns = parser.parse_args().turns
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        small = [measure(folder, conversations(50, 1, labelled=True), 50) for _ in range(5)]
        results = {
            "machine": f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}",
            "small_file": {key: statistics.median(run[key] for run in small) for key in small[0]},
            "unlabelled": measure(folder, conversations(turns, 1), turns),
            "labelled": measure(folder, conversations(turns, 1, labelled=True), turns),
            "kept": measure(folder, conversations(turns, 1), turns, "--out", str(folder / "run")),
        }
        for length in (10, 1000):
            rows = conversations(turns // 10, length)
            results[f"conversations_of_{length}"] = measure(folder, rows, turns // 10)
    Path(__file__).with_suffix(".json").write_text(text := json.dumps(results, indent=1) + "\n")
    print(text, end="")


if __name__ == "__main__":
    main()
