"""evalkit beside Phoenix's own runner: `python -m experiments.speed.side_by_side`.

Each side is a whole process that runs toy_store's gated study against a stand-in provider and a new Phoenix,
which is already running. Its time ends when the process has ended and Phoenix has stored its last row.
`evalkit` publishes to its embedded Phoenix, which has bulk routes; `evalkit-named` is given the address, and
so uses the endpoints that every Phoenix has, as the peers do.
"""

import argparse
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from experiments.speed.harness import Bench, Json, bench, print_table, save

SIDES = ("evalkit", "evalkit-named", "peer-tuned", "peer-default")
CONCURRENCY = 32
QUIET_SECONDS = 3
STORED = {
    "spans": "spans",
    "runs": "experiment_runs WHERE error IS NULL",
    "evaluations": "experiment_run_annotations WHERE error IS NULL",
    "annotations": "span_annotations",
}


def stored(database: Path) -> tuple[Json, float]:
    """What Phoenix holds once it has stopped writing, and for how much longer it wrote."""
    start = changed = time.perf_counter()
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as db:

        def counts() -> Json:
            return {
                name: db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]
                for name, rows in STORED.items()
            }

        last = counts()
        while time.perf_counter() - changed < QUIET_SECONDS:
            time.sleep(0.1)
            if (now := counts()) != last:
                last, changed = now, time.perf_counter()
    return last, changed - start


def side(runner: Bench, name: str, size: list[object]) -> Json:
    with runner.phoenix(name) as url:
        runner.requests()
        if name.startswith("peer"):
            tuning = ["--tuned"] if name == "peer-tuned" else []
            cost = runner.time("-m", "experiments.speed.peer", url, *size, *tuning)
            imports = {"of which imports": float(runner.stdout.split()[0])}
        else:
            runner.env["PHOENIX_COLLECTOR_ENDPOINT"] = url if name == "evalkit-named" else ""
            cost, imports = runner.experiment(name, "--variant", "gated", *size), {}
            del runner.env["PHOENIX_COLLECTOR_ENDPOINT"]
        counts, later = stored(runner.database)
    timed = cost._replace(seconds=round(cost.seconds + later, 2))
    return {**timed._asdict(), **imports, "requests": runner.requests(), **counts}


def start_up(runner: Bench) -> float:
    """The whole command for one turn, against a provider that answers at once: the best of three."""
    with runner.provider(0):
        flags = "--variant", "gated", "--no-phoenix", "--sample", 1, "--repetitions", 1
        return min(runner.experiment(f"start-up-{number}", *flags).seconds for number in range(3))


def alone(runner: Bench, variant: str, size: list[object], latency: float, before: float) -> Json:
    """The bound is every request's latency spread evenly over the turns in flight, plus start-up."""
    cost = runner.experiment(f"alone-{variant}", "--variant", variant, "--no-phoenix", *size)
    requests = runner.requests()
    bound = requests * latency / CONCURRENCY + before
    over = f"{cost.seconds / bound - 1:.1%}"
    return {
        **cost._asdict(),
        "requests": requests,
        "start-up": before,
        "bound": round(bound, 2),
        "over": over,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", nargs="*", choices=SIDES, default=SIDES, help="peer-default takes minutes")
    parser.add_argument("--sample", type=int, default=100, help="cases")
    parser.add_argument("--repetitions", type=int, default=3)
    parser.add_argument("--latency", type=float, default=0.3, help="seconds for each model request")
    parser.add_argument("--result", type=Path, default=Path(__file__).with_suffix(".json"))
    args = parser.parse_args()
    size, turns = ["--sample", args.sample, "--repetitions", args.repetitions], args.sample * args.repetitions
    with bench() as runner:
        before = start_up(runner)
        if any(name.startswith("peer") for name in args.sides):  # so that its bytecode is compiled too
            runner.time("-m", "experiments.speed.peer", "--help")
        with runner.provider(args.latency):
            without = {
                f"{variant}, {count} turns": alone(runner, variant, size, args.latency, before)
                for variant, count in (("gated", turns), ("all", 3 * turns))
            }
            print_table(without)
            sides = {name: side(runner, name, size) for name in args.sides}
    if "evalkit" in sides:
        for row in sides.values():
            row["times evalkit's"] = round(row["seconds"] / sides["evalkit"]["seconds"], 2)
    print_table(sides)
    save(args.result, vars(args), without_phoenix=without, with_phoenix=sides)


if __name__ == "__main__":
    main()
