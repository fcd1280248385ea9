"""evalkit init: make a suite from a tool source."""

import argparse
import shlex
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        metavar="SOURCE",
        help="tools.py, tools.py:Class, a JSON file of OpenAI, Anthropic or MCP definitions, "
        'an MCP server\'s URL, or its command in quotes, such as "python server.py"',
    )
    parser.add_argument(
        "--out", metavar="DIR", type=Path, default=Path("evals"), help="the suite's folder (default: evals)"
    )


def run(args: argparse.Namespace) -> int:
    from evalkit.suites.scaffold import scaffold

    for path in scaffold(args.source, args.out):
        print(f"wrote {path}")
    print(
        "Reword the draft cases, and list the tools that may really run under `execute` in suite.yaml. Then:"
    )
    print(f"  evalkit test --suite {shlex.quote(str(args.out))}")
    return 0
