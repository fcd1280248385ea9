"""`evalkit score`: the six stages on recorded conversations, traces, a Phoenix project or a stored run."""

import argparse
import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

from evalkit._util.secrets import redact
from evalkit._util.text import clip, count
from evalkit.analysis.floors import Floor, FloorTally, floors_status
from evalkit.analysis.summary import Summary, missing_turns
from evalkit.api.results import ScoringObserver, ScoringSession
from evalkit.cli.ci_flags import parse_floors
from evalkit.cli.flags import add_setting, add_settings, given_settings
from evalkit.cli.stdout import Stdout
from evalkit.records import BadInputError, EvalkitError, IncompleteError, ScoredTurn
from evalkit.reports.blocks import Heading, Note
from evalkit.reports.terminal import log, print_totals, show
from evalkit.runs.folder import Run
from evalkit.runs.scoring import ScoringOptions
from evalkit.runs.settings import Settings, flag_of

MAX_BROKEN = 100
"""More unreadable records than this are counted, and not listed."""
_NAMES_A_JUDGE = ("judge_model", "voter")
_NEEDS_A_JUDGE = ("trust_judge", "max_tokens", "max_cost", "concurrency", "request_timeout")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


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


def add_scoring_flags(parser: argparse.ArgumentParser) -> None:
    """The flags that `scoring_options` reads. `draft` has them too."""
    group = parser.add_argument_group("what to score by")
    add = group.add_argument
    add("--tools", metavar="FILE", help="the tools that the model saw, where the log does not say")
    add("--cases", metavar="FILE", help="labels, matched to conversations by id")
    add("--policy", metavar="FILE", help="rules by tool, or a suite.yaml that has them")
    add("--checks", metavar="FILE", help="a Python file of your own matchers and checks")
    add("--language", metavar="CODE", help="the language of the replies (default: en)")
    add_settings(group, "scoring")
    strict = "make every doubt a failure; a run stays so until --no-strict"
    add_setting(group, "strict", action=argparse.BooleanOptionalAction, help=strict)


def scoring_options(args: argparse.Namespace) -> ScoringOptions:
    return ScoringOptions(
        args.tools, args.cases, args.policy, args.checks, args.language, args.scoring or {}, args.strict
    )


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


class Output(ScoringObserver):
    """Prints a JSON line for each turn if asked to, and the summary of each log or run."""

    reads_turns = True

    def __init__(self, json_lines: Stdout | None = None, floors: Mapping[str, float] | None = None) -> None:
        super().__init__()
        self.broken = 0
        self.on_broken = self._report_broken
        self._json_lines = json_lines
        self._summary = Summary()
        self._wanted = floors or {}
        self._tally = FloorTally(self._wanted)
        self.floors: list[Floor] = []
        """As measured on each log or run so far."""
        self._unchecked = self._unscored = 0
        """The turns that the floors leave out."""

    @property
    def has_left(self) -> bool:
        """With a floor, the exit status needs every turn, whether or not they are read."""
        return self._json_lines is not None and self._json_lines.reader_left and not self._wanted

    def warn(self, text: str) -> None:
        show([Note(redact(text), "warn")], log)

    def judging(self, text: str) -> None:
        show([Note(redact(text))], log)

    def turn(self, scored: ScoredTurn) -> None:
        self._summary.add(scored)
        if self._wanted:
            self._tally.add(scored)
            # A provider's outage that a log records is the past, and no command can mend it.
            was_outage = scored.turn.ending == "error" and scored.turn.source.logged
            self._unscored += scored.checked.outcome == "error" and not was_outage
        if self._json_lines:
            self._json_lines.json(scored.line() | {"source": scored.turn.source.data()})

    def done(self, title: str, run: Run | None, changed: int | None = None) -> None:
        summary, self._summary = self._summary, Summary()
        if not summary.turns:
            raise BadInputError(f"nothing to score: found no turn in {title}")
        print_totals(summary, title, list_failed=not self._json_lines)
        if run and changed is None:
            show([Note(f"The turns are in {run.shown}.", "quiet")])
        elif run:
            show(
                [Note(f"The verdicts of {changed:,} of the turns changed. They are in {run.shown}.", "quiet")]
            )
        floors, self._tally = self._tally.floors, FloorTally(self._wanted)
        if floors:
            from evalkit.reports.ci import floor_results, result_lines  # slow to import

            self.floors += floors
            show([Heading("Floors"), *result_lines(floor_results(floors))])
            self._unchecked += summary.unchecked
            if run:
                self._unscored += missing_turns(run.info, summary.ended)

    def status(self, status: int, unfinished: str | None = None) -> int:
        """A failure, status 1, outranks what could not be read or judged. Those raise, unless it does."""
        problems: list[EvalkitError] = []
        if self.broken:
            listed = f" (the first {MAX_BROKEN} are listed)" if self.broken > MAX_BROKEN else ""
            unread = f"{count(self.broken, 'record')} could not be read{listed}; the rest were scored"
            problems.append(BadInputError(unread))
        if unfinished:
            problems.append(IncompleteError(unfinished))
        if self._unscored:
            turns = count(self._unscored, "turn")
            problems.append(IncompleteError(f"the floors cannot vouch for {turns} that erred or did not run"))
        if self._unchecked:
            turns = count(self._unchecked, "turn")
            problems.append(BadInputError(f"the floors cannot vouch for {turns} with an unchecked label"))
        raised = problems.pop(0) if problems and status != 1 else None
        for problem in problems:
            self.warn(str(problem))
        if raised:
            raise raised
        return status

    def _report_broken(self, message: str) -> None:
        self.broken += 1
        if self.broken <= MAX_BROKEN:
            show([Note(clip(redact(message), 500), "bad")], log)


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


def moment(text: str) -> datetime:
    """A time that long ago, or a date and time (local, unless it names its zone)."""
    try:
        if found := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text.strip().lower()):
            return datetime.now(UTC) - timedelta(**{_UNITS[found[2]]: float(found[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(f"{text!r} is not like 90m, 24h, 7d or 2027-01-31T09:00") from None
