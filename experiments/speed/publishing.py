"""What publishing costs the embedded Phoenix and the command: `python -m experiments.speed.publishing`.

Each turn is gated and judged: two router and two chat requests, a tool call, six stages and three votes.
"""

import argparse
import asyncio
import os
import resource
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from evalkit.phoenix import connect, embedded, publish
from evalkit.records import Case, RunInfo, ScoredTurn, Setup, Step, Tool
from evalkit.runs.folder import Run
from tests.support.scored import scored


def turns(args: argparse.Namespace) -> Iterator[ScoredTurn]:
    setup = Setup(
        tools=[Tool(name=f"tool_{n}", description="Does a thing. " * 10) for n in range(args.tools)]
    )
    for number in range(args.turns):
        fail = None if number % 7 else "selection"
        item = scored(
            f"c{number // 3}", fail, repetition=number % 3 + 1, votes="cci", confidence=0.8, setup=setup
        )
        first = item.turn.steps[0]
        first.calls[0].result.text = "x" * args.result_bytes
        item.turn.steps.append(Step(text="It shipped.", decision=first.decision, usage=first.usage))
        yield item


def measure(args: argparse.Namespace, folder: Path) -> None:
    cases = [Case(id=f"c{number}") for number in range(-(-args.turns // 3))]
    info = RunInfo(suite="shop", variant="gated", name="gated", case_ids=[c.id for c in cases], repetitions=3)
    run = Run.create(folder / "run", info, cases)
    for item in turns(args):
        run.append(item)
    phoenix = replace(connect(), embedded=not args.usual_endpoints)
    server = embedded.running()
    print(f"first start: {sum(server.cpu_times()[:2]):.1f} s of server CPU")
    for label in ("publish", "publish again"):
        before, own, began = sum(server.cpu_times()[:2]), time.process_time(), time.monotonic()
        asyncio.run(publish([run], phoenix))
        print(
            f"{label}: server {sum(server.cpu_times()[:2]) - before:.1f} s, "
            f"command {time.process_time() - own:.1f} s of CPU; {time.monotonic() - began:.1f} s in all; "
            f"command's peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=300)
    parser.add_argument("--tools", type=int, default=5)
    parser.add_argument("--result-bytes", type=int, default=200)
    parser.add_argument("--usual-endpoints", action="store_true", help="publish as to any other Phoenix")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(EVALKIT_HOME=folder, PHOENIX_PORT="0", PHOENIX_COLLECTOR_ENDPOINT="")
        try:
            measure(args, Path(folder))
        finally:
            embedded.stop()


if __name__ == "__main__":
    main()
