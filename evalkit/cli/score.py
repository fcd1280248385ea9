"""`evalkit score`: the six stages on recorded conversations, traces, a Phoenix project or a stored run."""

import argparse
import re
from dataclasses import replace
from pathlib import Path

from evalkit.analysis.floors import floors_status
from evalkit.api.scoring import ScoringSession
from evalkit.cli.ci_flags import parse_floors
from evalkit.cli.flags import add_setting, add_settings, given_settings
from evalkit.cli.scoring import Output, add_scoring_flags, moment, scoring_options
from evalkit.records import BadInputError
from evalkit.reports.blocks import Heading
from evalkit.reports.terminal import show
from evalkit.runs.settings import Settings, flag_of

_NAMES_A_JUDGE = ("judge_model", "voter")
_NEEDS_A_JUDGE = ("trust_judge", "max_tokens", "max_cost", "concurrency", "request_timeout")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", type=Path, metavar="LOG", help="log or span files, or a run folder")
    add_scoring_flags(parser)

    results = parser.add_argument_group("results")
    results.add_argument("--out", type=Path, metavar="DIR", help="keep the turns in this run folder")
    results.add_argument("--json", action="store_true", help="print a JSON line for each turn")
    add_setting(results, "phoenix", False)

    results.add_argument(
        "--fail-under",
        action="append",
        default=[],
        metavar="[WHAT=]RATE",
        help="exit with 1 under this pass rate, of turns (0.9), a stage (admission=100%%), tag:NAME or "
        "rubric:NAME; repeatable",
    )

    judge = parser.add_argument_group("the judge")
    add_setting(judge, "judge", False)
    add_setting(judge, "judge_model", help="the judge's model, or `local` (default: the provider's)")
    add_settings(judge, "voter", *_NEEDS_A_JUDGE)
    judge.add_argument(
        "--rubric",
        action="append",
        type=_rubric,
        default=[],
        metavar="NAME=SENTENCE",
        help="have the judge hold every turn of a log to this sentence; repeatable",
    )

    add = parser.add_argument_group("a Phoenix project").add_argument
    add("--project", metavar="NAME", help="score this project, and write the verdicts on its spans")
    add("--since", type=moment, metavar="WHEN", help="only traces since then: 90m, 24h, 7d or a date")
    add("--read-only", action="store_true", help="write nothing to Phoenix")


def run(args: argparse.Namespace) -> int:
    if bool(args.sources) == bool(args.project):
        raise BadInputError("give either something to score (a log, a span file, a run folder) or --project")
    if not args.project and (args.since or args.read_only):
        raise BadInputError("--since and --read-only go with --project")
    rubrics = dict(args.rubric)
    if len(rubrics) < len(set(args.rubric)):
        raise BadInputError("--rubric gives one name two sentences")
    options = replace(scoring_options(args), rubrics=rubrics)
    output = Output(args.stdout if args.json else None, parse_floors(args.fail_under))
    publishes = bool(args.phoenix) and not args.project
    session = ScoringSession(options, _judge_settings(args), output, args.out, keep=publishes)
    if args.project:
        _score_project(session, args)
    else:
        runs = session.score_paths(args.sources)
        if publishes:
            from evalkit.cli.publish import publish_runs

            publish_runs(runs)
    return output.status(floors_status(output.floors), session.unjudged)


def _judge_settings(args: argparse.Namespace) -> Settings:
    """Naming a judge asks for it. No other flag does, since the judge is sent the log."""
    given = given_settings(args, *_NAMES_A_JUDGE, *_NEEDS_A_JUDGE)
    judge = args.judge
    if judge is None:
        judge = any(name in given for name in _NAMES_A_JUDGE)
        if given and not judge:
            raise BadInputError(f"{flag_of(next(iter(given)))} goes with --judge")
    return Settings(judge=judge, **given)


def _score_project(session: ScoringSession, args: argparse.Namespace) -> None:
    from evalkit.cli.publish import filter_lines

    write = not args.read_only and args.phoenix is not False
    links = session.score_project(args.project, args.since, write)
    if write:
        show([Heading("The verdicts are on the project's spans"), *filter_lines(links)])


def _rubric(text: str) -> tuple[str, str]:
    name, _, sentence = (part.strip() for part in text.partition("="))
    if not (re.fullmatch(r"[\w.-]+", name) and sentence):
        raise argparse.ArgumentTypeError(f'{text!r} is not like no_dates="Never promises a refund date."')
    return name, sentence
