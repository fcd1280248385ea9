"""`evalkit compare`: whether runs differ by more than noise."""

import argparse

from evalkit.analysis.criteria import judge_criteria
from evalkit.analysis.results import Results
from evalkit.records import BadInputError
from evalkit.reports.comparison import comparisons
from evalkit.reports.terminal import print_comparison
from evalkit.runs.folder import find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="run folders, or a folder of them; each is compared with the first",
    )
    parser.add_argument("--all", action="store_true", help="list every changed case, tag and flaky case")
    parser.add_argument("--json", action="store_true", help="print JSON: B minus A, for each metric")


def run(args: argparse.Namespace) -> int:
    runs = find_runs(args.runs)
    if len(runs) < 2:
        raise BadInputError(f"{runs[0].path} is one run; name a second to compare it with")
    if not args.json:
        print_comparison(runs, everything=args.all)
        return 0
    results = [Results(run) for run in runs]
    first, *others = (comparison.data() for comparison in comparisons(results))
    criteria = [judged.data() for judged in judge_criteria(results)]
    args.stdout.json({**first, "others": others, "criteria": criteria})
    return 0
