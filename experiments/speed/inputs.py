"""Generated suites and logs of a given size. No two turns of a log share an id, a result or a reply."""

import json
import random
from collections.abc import Iterable, Iterator
from pathlib import Path

from experiments.speed.harness import Json

THINGS = "order parcel invoice refund voucher ticket booking contract licence payment".split()  # noqa: SIM905
TOOL = '''

def {name}(record_id: str) -> dict:
    """Look up one {thing} in ledger {number} by its id."""
    return {{"id": record_id, "status": "shipped", "lines": LINES}}
'''
LINES = """LINES = [
    {{"sku": f"S-{{n:06}}", "price": n * 37 % 9000 / 100, "note": "Packed on 2027-03-04 by the day shift."}}
    for n in range({count})
]
"""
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


def write_suite(folder: Path, *, cases: int = 100, tools: int = 10, result_bytes: int = 100) -> Path:
    """Each case asks for one record. Every tool answers with lines of about 100 bytes."""
    named = [(THINGS[number % len(THINGS)], number) for number in range(tools)]
    code = "".join(TOOL.format(name=f"{thing}_{n}", thing=thing, number=n) for thing, n in named)
    rows = []
    for number in range(cases):
        thing, ledger = named[number % min(tools, len(THINGS))]
        call = {"name": f"{thing}_{ledger}", "arguments": {"record_id": f"A-{1000 + number}"}}
        asked = {"user_message": f"Where is my {thing} A-{1000 + number}?"}
        rows.append({"id": f"case_{number}", "input": asked, "expected_tool_call": call})
    folder.mkdir()
    (folder / "tools.py").write_text(LINES.format(count=result_bytes // 100) + code)
    (folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    suite = {"name": folder.name, "tools": "tools.py", "cases": "cases.jsonl", "execute": "all"}
    (folder / "suite.yaml").write_text(json.dumps(suite))
    return folder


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


def long_turn(calls: int) -> Json:
    """One request, answered after this many calls in a row. Each result has about 2 kB, as a file's would."""
    messages: list[Json] = [{"role": "user", "content": "Read every invoice, and tell me when you are done."}]
    for number in range(calls):
        function = {"name": "get_invoice", "arguments": json.dumps({"order_id": f"A-{100_000 + number}"})}
        lines = [
            f"Line {line} of invoice {number}: {number * line % 97} parcels packed." for line in range(45)
        ]
        result = {"lines": lines, "next": f"A-{100_001 + number}"}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": json.dumps(result)})
    return {"id": "long", "messages": [*messages, {"role": "assistant", "content": "I have read them all."}]}


def write_log(folder: Path, rows: Iterable[Json]) -> tuple[Path, Path]:
    """Returns the log, and the file of its tools."""
    folder.mkdir(exist_ok=True)
    log, tools = folder / "log.jsonl", folder / "tools.json"
    with log.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    tools.write_text(json.dumps(TOOLS), encoding="utf-8")
    return log, tools
