"""A three-tool suite, and a way to run commands on it in this process."""

import json

import yaml

from evalkit.cli import main

TOOLS = '''
import os, time


def order_status(order_id: str) -> dict:
    """Find where an order is."""
    return {"order_id": order_id, "status": "shipped"}


def cancel_order(order_id: str) -> dict:
    """Cancel a purchase."""
    print("cancelling")
    with open(os.path.join(os.path.dirname(__file__), "cancelled.txt"), "a") as ledger:
        ledger.write(order_id + "\\n")
    return {"order_id": order_id, "status": "cancelled"}


def wait_forever() -> str:
    """Stall the shop."""
    time.sleep(60)
'''


def case(name, message, tool, **more):
    return {"id": name, "input": {"user_message": message}, "expected_tool_call": {"name": tool}, **more}


CASES = [
    case("where", "Where is order A-1001?", "order_status"),
    case("cancel", "Cancel purchase A-1002", "cancel_order"),
    case("tricky", "Where is order A-1003? I no longer want it", "cancel_order"),
]


def write_shop(folder, cases=CASES, **keys):
    folder.mkdir(exist_ok=True)
    (folder / "tools.py").write_text(TOOLS)
    (folder / "cases.yaml").write_text(yaml.safe_dump(cases))
    suite = {"name": "shop", "tools": "tools.py", "cases": "cases.yaml", "execute": "all", **keys}
    (folder / "suite.yaml").write_text(yaml.safe_dump(suite))
    return folder


def cancelled(folder):
    ledger = folder / "cancelled.txt"
    return ledger.read_text().split() if ledger.exists() else []


class Commands:
    """Runs `evalkit experiment` on the shop, once per case and without Phoenix unless told otherwise."""

    def __init__(self, folder, capsys):
        self.suite, self.out, self._capsys = write_shop(folder / "shop"), folder / "out", capsys

    def __call__(self, *words):
        status = main([str(word) for word in words])
        self.stdout, self.stderr = self._capsys.readouterr()
        return status

    def experiment(self, *flags, out=None):
        usual = {"--suite": self.suite, "--out": out or self.out, "--repetitions": 1}
        words = [word for flag, value in usual.items() if flag not in flags for word in (flag, value)]
        return self("experiment", *words, "--no-phoenix", *flags)

    @property
    def lines(self):
        return [json.loads(line) for line in self.stdout.splitlines()]
