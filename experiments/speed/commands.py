"""Every command that needs no model or Phoenix, and the Python API: `python -m experiments.speed.commands`.

Each figure is a whole process. The small input is a study of 10 cases, 10 tools and 90 turns, and its figure
is the median of several tries. The large input has `--cases` cases, nine turns for each, and `--tools` tools.
"""

import argparse
import shutil
from pathlib import Path

from evalkit.cli import COMMANDS
from experiments.speed.harness import EVALKIT, Bench, Cost, bench, print_table, save
from experiments.speed.inputs import conversations, write_log, write_suite

LINES = {
    "score LOG": "score {0}/log.jsonl --tools {0}/tools.json --out made",
    "score RUN": "score {0}/runs/gated --out made",
    "compare": "compare {0}/runs",
    "calibrate": "calibrate {0}/runs",
    "inspect": "inspect {0}/runs/gated case_1",
    "report": "report {0}/runs -o made.html",
    "report --markdown": "report {0}/runs --markdown",
    "audit": "audit {0}/runs",
    "route --shortlist bm25": "route --suite {0}/wide --shortlist bm25 --top-k 5",
    "init": "init {0}/wide/tools.py --out made",
    "draft": "draft {0}/log.jsonl c9 --tools {0}/tools.json",
}
CALLS = {
    "load_suite": "evalkit.load_suite('{0}/wide')",
    "score": "list(evalkit.score('{0}/log.jsonl', tools='{0}/tools.json'))",
    "load_runs": "[list(run) for run in evalkit.load_runs('{0}/runs')]",
    "compare": "evalkit.compare(*evalkit.load_runs('{0}/runs')[:2])",
    "calibrate": "evalkit.calibrate(*evalkit.load_runs('{0}/runs'))",
    "show": "evalkit.show(*evalkit.load_runs('{0}/runs'))",
    "to_frame": "evalkit.to_frame(*evalkit.load_runs('{0}/runs'))",
}


def prepare(runner: Bench, name: str, cases: int, tools: int) -> None:
    folder = runner.folder / name
    write_log(folder, conversations(9 * cases, 1))
    write_suite(folder / "wide", cases=cases, tools=tools)
    runner.experiment(
        f"{name}/runs",
        "--suite",
        write_suite(folder / "suite", cases=cases),
        "--variant",
        "all",
        "--no-phoenix",
    )


def median(runner: Bench, words: list[str], tries: int) -> Cost:
    costs = []
    for _ in range(tries):
        shutil.rmtree(runner.folder / "made", ignore_errors=True)
        costs.append(runner.time(*words))
    return sorted(costs)[(tries - 1) // 2]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--tools", type=int, default=500)
    parser.add_argument("--tries", type=int, default=3)
    parser.add_argument("--result", type=Path, default=Path(__file__).with_suffix(".json"))
    args = parser.parse_args()
    timed = {name: [*EVALKIT, *line.split()] for name, line in LINES.items()}
    timed |= {f"evalkit.{name}()": ["-c", f"import evalkit; {call}"] for name, call in CALLS.items()}
    with bench() as runner:
        with runner.provider(0):
            prepare(runner, "small", 10, 10)
            prepare(runner, "large", args.cases, args.tools)
        helps = {name: median(runner, [*EVALKIT, name, "--help"], args.tries) for name in COMMANDS}
        slowest = max(helps, key=helps.get)
        rows = {
            "--help": median(runner, [*EVALKIT, "--help"], args.tries)._asdict(),
            f"{slowest} --help (the slowest)": helps[slowest]._asdict(),
            "import evalkit": median(runner, ["-c", "import evalkit"], args.tries)._asdict(),
        }
        for name, words in timed.items():
            small = median(runner, [word.format("small") for word in words], args.tries)
            large = median(runner, [word.format("large") for word in words], 1)
            rows[name] = small._asdict() | {f"large {key}": value for key, value in large._asdict().items()}
    print_table(rows)
    save(args.result, vars(args), commands=rows)


if __name__ == "__main__":
    main()
