"""How fast `evalkit score` is, and how much memory it takes: `python -m experiments.speed.scoring`.

A generated log is timed as a whole process, with start-up and `--json` output. A recorded log is too small
for that, so its figure leaves start-up out, as that of `json.loads` does. It is not repeated to make it
larger, because a cache would then know its texts.
"""

import argparse
import gzip
import json
import os
import statistics
import time
from collections.abc import Iterable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from experiments.speed.harness import EVALKIT, ROOT, Bench, Json, bench, print_table, save
from experiments.speed.inputs import conversations, write_log

RECORDED = ("coding", "data_analysis", "nemo", "toolbench", "webdancer")
"""The public runs with long turns: many calls, or large results."""
TRIES = 3


def generated(runner: Bench, rows: Iterable[Json], turns: int, *flags: str) -> Json:
    log, tools = write_log(runner.folder, rows)
    cost = runner.time(*EVALKIT, "score", log, "--tools", tools, "--json", *flags)
    with runner.output.open() as lines:
        scored = sum(1 for _ in lines)
    if scored != turns:
        raise SystemExit(f"{scored} of {turns} turns were scored")
    return {"turns": turns, **cost._asdict(), "turns a second": round(turns / cost.seconds)}


def recorded(runner: Bench, files: list[Path]) -> Json:
    """These files as one log. Each try is a new process, and the figures are medians."""
    log = runner.folder / "recorded.jsonl"
    log.write_bytes(b"".join(gzip.decompress(file.read_bytes()) for file in files))
    tries = []
    for _ in range(TRIES):
        runner.time("-m", "experiments.speed.scoring", "--time-file", log)
        tries.append(json.loads(runner.stdout))
    scoring, parsing = map(statistics.median, zip(*tries, strict=True))
    megabytes = log.stat().st_size / 1e6
    return {
        "MB": round(megabytes, 2),
        "MB a second": round(megabytes / scoring, 1),
        "json.loads, MB a second": round(megabytes / parsing),
        "times json.loads": round(scoring / parsing, 1),
    }


def time_file(log: Path) -> tuple[float, float]:
    """The processor's seconds for `evalkit score --json` on the file, and for `json.loads` on its lines."""
    from evalkit.cli import main as evalkit

    warm_up, tools = write_log(log.parent / "warm-up", conversations(20, 2))
    with Path(os.devnull).open("w") as sink, redirect_stdout(sink), redirect_stderr(sink):
        evalkit(["score", str(warm_up), "--tools", str(tools), "--json"])
        start = time.process_time()
        status = evalkit(["score", str(log), "--json"])
        scoring = time.process_time() - start
    if status:
        raise SystemExit(f"evalkit score ended with {status}")
    start = time.process_time()
    with log.open("rb") as lines:
        for line in lines:
            json.loads(line)
    return scoring, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=50_000, help="a multiple of 5,000")
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data" / "agents")
    parser.add_argument("--result", type=Path, default=Path(__file__).with_suffix(".json"))
    parser.add_argument("--time-file", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.time_file:
        print(json.dumps(time_file(args.time_file)))
        return
    turns, fewer = args.turns, args.turns // 5
    with bench() as runner:
        generated(runner, conversations(10, 1), 10)  # compiles the bytecode
        short = {
            "short turns": generated(runner, conversations(turns, 1), turns),
            "with labels": generated(runner, conversations(turns, 1, labelled=True), turns),
            "kept with --out": generated(runner, conversations(turns, 1), turns, "--out", "run"),
            "in conversations of 10": generated(runner, conversations(fewer, 10), fewer),
            "in conversations of 1,000": generated(runner, conversations(fewer, 1000), fewer),
        }
        print_table(short)
        long = {}
        if args.data.is_dir():
            files = {name: args.data / f"{name}.jsonl.gz" for name in RECORDED}
            long = {name: recorded(runner, [file]) for name, file in files.items()}
            long["all as one log"] = recorded(runner, list(files.values()))
            print_table(long)
        else:
            print(f"The recorded logs are left out, since there is no folder {args.data}.")
    save(args.result, {"turns": turns}, generated=short, recorded=long)


if __name__ == "__main__":
    main()
