"""`evalkit report`: a run or a comparison as one HTML file, or as Markdown."""

import argparse
from pathlib import Path

from evalkit.records import BadInputError
from evalkit.reports.blocks import Link
from evalkit.reports.document import report_blocks, report_title
from evalkit.reports.markdown import markdown_page
from evalkit.reports.terminal import show
from evalkit.runs.folder import find_runs

HTML, MARKDOWN = (".html", ".htm"), (".md", ".markdown")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "runs",
        nargs="+",
        metavar="RUN",
        help="run folders, or a folder of them; each is compared with the first",
    )
    parser.add_argument(
        "-o",
        "--out",
        type=Path,
        metavar="FILE",
        help="an .html or .md file (default: report.html in the last RUN)",
    )
    parser.add_argument("--markdown", action="store_true", help="print Markdown, for a pull request")


def run(args: argparse.Namespace) -> int:
    runs = find_runs(args.runs)
    suffixes, named = (MARKDOWN, ".md") if args.markdown else (HTML + MARKDOWN, ".html or .md")
    if args.out and args.out.suffix.lower() not in suffixes:
        raise BadInputError(f"--out {args.out}: name a file that ends in {named}")
    out: Path = args.out or Path(args.runs[-1]) / "report.html"
    if args.markdown or out.suffix.lower() in MARKDOWN:
        text = markdown_page(report_title(runs), report_blocks(runs, page=False))
    else:
        from evalkit.reports.html import html_page  # jinja2 is needed for this alone

        text = html_page(report_title(runs), report_blocks(runs, page=True))
    if args.markdown and not args.out:
        args.stdout.write(text)
        return 0
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text, "utf-8")
    show([Link("Report", out.resolve().as_uri())])
    return 0
