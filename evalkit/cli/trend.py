"""`evalkit trend`: whether a stage or a reason is rising, over runs, logs or days that share no case."""

import argparse
from pathlib import Path

from evalkit.analysis.trend import WINDOW
from evalkit.api.trends import read_trend
from evalkit.cli.report import HTML, MARKDOWN, write_page
from evalkit.cli.scoring import Output, add_scoring_flags, moment, scoring_options
from evalkit.records import BadInputError
from evalkit.reports.blocks import Heading
from evalkit.reports.markdown import markdown_page
from evalkit.reports.terminal import show
from evalkit.reports.trend import page_blocks, text_blocks, title


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    sources = "runs or logs, oldest first, each of which is a period; or one folder of them"
    add("sources", nargs="*", type=Path, metavar="RUN|LOG", help=sources)
    add("--project", metavar="NAME", help="read this Phoenix project by day, and write nothing to it")
    add("--since", type=moment, metavar="WHEN", help="with --project: 30d or a date (default: the window)")
    add("--by-day", action="store_true", help="take the periods from the days on which conversations began")
    window = f"test the latest period against this many before it (default: {WINDOW})"
    add("--window", type=int, default=WINDOW, metavar="N", help=window)
    add_scoring_flags(parser)
    add = parser.add_argument_group("results").add_argument
    add("--full", action="store_true", help="also print every period's rates")
    add("--json", action="store_true", help="print the trend as JSON")
    add("-o", "--out", type=Path, metavar="FILE", help="also write an .html page with charts, or .md")


def run(args: argparse.Namespace) -> int:
    if args.out and args.out.suffix.lower() not in HTML + MARKDOWN:
        raise BadInputError(f"--out {args.out}: name a file that ends in .html or .md")
    out = args.out and args.out.absolute()  # a user's checks may change the working directory
    output = Output()
    options = scoring_options(args)
    trend = read_trend(args.sources, args.project, args.since, args.by_day, args.window, options, output)
    if args.json:
        args.stdout.json(trend.data())
    show([Heading(title(trend), 1), *text_blocks(trend, full=args.full)])
    if out:
        if out.suffix.lower() in MARKDOWN:
            text = markdown_page(title(trend), text_blocks(trend, full=args.full))
        else:
            from evalkit.reports.html import render_page  # jinja2 is needed for this alone

            text = render_page(title(trend), page_blocks(trend))
        write_page(out, text)
    return output.status(1 if trend.rises else 0)
