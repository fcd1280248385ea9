"""`evalkit calibrate`: whether to gate on the router's confidence, and where."""

import argparse

from evalkit.analysis.calibration import calibrate
from evalkit.reports.calibration import calibration_blocks
from evalkit.reports.terminal import show
from evalkit.runs.folder import find_runs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="DIR",
        help="folders that hold one as-shipped and one always-enforced run; gated runs check the estimate",
    )
    parser.add_argument(
        "--json", action="store_true", help="print JSON: predictive, threshold and the evidence"
    )


def run(args: argparse.Namespace) -> int:
    calibration = calibrate(*find_runs(args.runs))
    if args.json:
        args.stdout.json(calibration.data())
    else:
        show(calibration_blocks(calibration))
    return 0
