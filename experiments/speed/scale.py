"""Time and memory at ten times the size: `python -m experiments.speed.scale`.

Each figure is a whole `evalkit experiment`, judged, against a provider that answers at once, so that only
evalkit's own work and the stand-in's take time. Peak memory is the command's, without Phoenix's.
"""

import argparse
from contextlib import nullcontext
from pathlib import Path

from experiments.speed.harness import bench, print_table, save
from experiments.speed.suites import write_suite


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=900, help="the smaller size; a multiple of 9")
    parser.add_argument("--tools", type=int, default=50, help="the smaller size")
    parser.add_argument("--kilobytes", type=int, default=100, help="the smaller size of a tool's result")
    parser.add_argument("--cases", type=int, default=40, help="turns run for each size of tools and result")
    parser.add_argument("--no-phoenix", action="store_true")
    parser.add_argument("--result", type=Path, default=Path(__file__).with_suffix(".json"))
    args = parser.parse_args()
    once = "--variant", "as-shipped", "--repetitions", 1
    studies = {
        "turns": (args.turns, lambda size: {"cases": size // 9}, ("--variant", "all", "--repetitions", 3)),
        "tools": (args.tools, lambda size: {"cases": args.cases, "tools": size}, once),
        "kB results": (args.kilobytes, lambda size: {"cases": args.cases, "result_bytes": size * 1000}, once),
    }
    rows = {}
    with bench() as desk, desk.provider(0), nullcontext() if args.no_phoenix else desk.phoenix("scale"):
        where = ["--no-phoenix"] * args.no_phoenix
        desk.experiment("warm-up", "--sample", 1, "--variant", "all", *where)
        for unit, (small, shape, flags) in studies.items():
            costs = []
            for size in (small, 10 * small):
                suite = write_suite(desk.folder / f"suite-{len(rows)}", **shape(size))
                desk.requests()
                costs.append(desk.experiment(f"out-{len(rows)}", "--suite", suite, *flags, *where))
                rows[f"{size:,} {unit}"] = row = {**costs[-1]._asdict(), "requests": desk.requests()}
            row["times the time"] = round(costs[1].seconds / costs[0].seconds, 1)
            row["times the memory"] = round(costs[1].peak_mb / costs[0].peak_mb, 1)
    print_table(rows)
    save(args.result, vars(args), sizes=rows)


if __name__ == "__main__":
    main()
