"""Generated suites of a given size."""

import json
from pathlib import Path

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
