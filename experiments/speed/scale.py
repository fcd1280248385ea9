"""Time, memory and disk at ten times the size: `python -m experiments.speed.scale`.

Each figure is a whole command. Peak memory is the command's, without Phoenix's.

- `conversations`: `score --out`, `report` and `publish` on one long conversation, and on one long turn.
- `experiments`: a judged and published `evalkit experiment`, against a provider that answers at once.

It ends with status 1 if ten times the size costs more than 15 times as much of anything.
"""

import argparse
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from experiments.speed.harness import EVALKIT, Bench, Json, bench, print_table, save
from experiments.speed.inputs import conversations, long_turn, write_log, write_suite

LIMIT = 15
PARTS = ("conversations", "experiments")


def long_conversations(runner: Bench, args: argparse.Namespace) -> dict[str, Json]:
    shapes = {
        "turns": (args.conversation, lambda size: conversations(size, size)),
        "calls": (args.calls, lambda size: [long_turn(size)]),
    }
    log_costs(runner, "warm-up", conversations(10, 10))
    rows = {}
    for unit, (size, make) in shapes.items():
        small = log_costs(runner, f"{unit}-small", make(size))
        large = log_costs(runner, f"{unit}-large", make(10 * size))
        for command in small:
            rows[f"{command}, {size:,} {unit}"] = small[command]
            rows[f"{command}, {10 * size:,} {unit}"] = with_growth(small[command], large[command])
    return rows


def log_costs(runner: Bench, name: str, rows: Iterable[Json]) -> dict[str, Json]:
    """By command. Its disk is the run folder, the report's file, or what Phoenix's database gained."""
    log, tools = write_log(runner.folder / name, rows)
    run, report = log.with_name("run"), log.with_name("report.html")
    before = database_bytes(runner.database)
    costs = {
        "score": runner.time(*EVALKIT, "score", log, "--tools", tools, "--out", run),
        "report": runner.time(*EVALKIT, "report", run, "--out", report),
        "publish": runner.time(*EVALKIT, "publish", run),
    }
    disk = {
        "score": sum(file.stat().st_size for file in run.iterdir()),
        "report": report.stat().st_size,
        "publish": database_bytes(runner.database) - before,
    }
    return {
        command: {**cost._asdict(), "disk_mb": round(disk[command] / 1e6, 3)}
        for command, cost in costs.items()
    }


def database_bytes(database: Path) -> int:
    """The pages in use. The size of the files would also follow SQLite's write-ahead log."""
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True)) as db:
        pages, free, size = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
    return (pages - free) * size


def large_experiments(runner: Bench, args: argparse.Namespace) -> dict[str, Json]:
    once = "--variant", "as-shipped", "--repetitions", 1
    shapes = {
        "turns": (args.turns, lambda size: {"cases": size // 9}, ("--variant", "all", "--repetitions", 3)),
        "tools": (args.tools, lambda size: {"cases": args.cases, "tools": size}, once),
        "kB results": (args.kilobytes, lambda size: {"cases": args.cases, "result_bytes": size * 1000}, once),
    }
    rows = {}
    with runner.provider(0):
        runner.experiment("first", "--sample", 1, "--variant", "all")
        for number, (unit, (size, shape, flags)) in enumerate(shapes.items()):
            costs = []
            for each in (size, 10 * size):
                suite = write_suite(runner.folder / f"suite-{number}-{each}", **shape(each))
                costs.append(runner.experiment(f"out-{number}-{each}", "--suite", suite, *flags)._asdict())
            rows[f"{size:,} {unit}"] = costs[0]
            rows[f"{10 * size:,} {unit}"] = with_growth(*costs)
    return rows


def with_growth(small: Json, large: Json) -> Json:
    amounts = {"seconds": "time", "peak_mb": "memory", "disk_mb": "disk"}
    ratios = {
        f"times the {word}": round(large[key] / small[key], 1)
        for key, word in amounts.items()
        if key in small
    }
    return large | ratios


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    add = parser.add_argument_group("the smaller size of").add_argument
    add("--conversation", type=int, default=300, help="one conversation, in turns")
    add("--calls", type=int, default=300, help="one turn, in calls")
    add("--turns", type=int, default=360, help="an experiment, in turns; a multiple of 9")
    add("--tools", type=int, default=50, help="a suite, in tools")
    add("--kilobytes", type=int, default=100, help="a tool's result")
    parser.add_argument("--cases", type=int, default=40, help="turns run for each size of tools and result")
    parser.add_argument("--result", type=Path, default=Path(__file__).with_suffix(".json"))
    args = parser.parse_args()
    measure = {"conversations": long_conversations, "experiments": large_experiments}
    tables = {}
    with bench() as runner, runner.phoenix("scale"):
        for part in args.parts:
            tables[part] = measure[part](runner, args)
            print_table(tables[part])
    save(args.result, vars(args), **tables)
    for table in tables.values():
        for name, row in table.items():
            for column, value in row.items():
                if column.startswith("times") and value > LIMIT:
                    raise SystemExit(f"{name}: {value} {column}, where the limit is {LIMIT}")


if __name__ == "__main__":
    main()
