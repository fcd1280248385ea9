"""`evalkit score`: the six stages on recorded conversations, traces, a Phoenix project or a stored run."""

import argparse
import shlex
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from evalkit.cli import sources
from evalkit.cli.judge_flags import add_judge_flags, names_a_judge
from evalkit.cli.score_output import Output
from evalkit.records import BadInputError, IncompleteError, Json, RunInfo, ScoredTurn
from evalkit.reports.blocks import Heading, Note
from evalkit.reports.terminal import log, show
from evalkit.reports.words import count, some
from evalkit.runs.folder import Run, check_free, find_runs, fresh_folder
from evalkit.runs.scoring import Scorer, keep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("sources", nargs="*", type=Path, metavar="LOG", help="log or span files, or a run folder")
    sources.add_scoring_flags(parser)
    add("--project", metavar="NAME", help="score this Phoenix project, and write the verdicts on its spans")
    add("--since", type=sources.moment, metavar="WHEN", help="with --project: such as 90m, 24h, 7d or a date")
    add("--read-only", action="store_true", help="with --project: write nothing to Phoenix")
    add("--out", type=Path, metavar="DIR", help="keep the turns in this run folder")
    add("--json", action="store_true", help="print a JSON line for each turn")
    add("--judge", action=argparse.BooleanOptionalAction, help="also ask the judge (default: off)")
    add_judge_flags(parser)
    add(
        "--phoenix", action=argparse.BooleanOptionalAction, help="publish the turns to Phoenix (default: off)"
    )


def run(args: argparse.Namespace) -> int:
    if args.judge is None:
        args.judge = names_a_judge(args)
    if bool(args.sources) == bool(args.project):
        raise BadInputError("give either something to score (a log, a span file, a run folder) or --project")
    if not args.project and (args.since or args.read_only):
        raise BadInputError("--since and --read-only go with --project")
    if args.out:
        check_free(args.out)
    output = Output(args.stdout if args.json else None)
    if args.project:
        runs = _project(args, output)
    elif any(map(sources.holds_runs, args.sources)):
        runs = _stored(args, output)
    else:
        runs = _logs(args, output)
    if args.phoenix and runs and not args.project:
        from evalkit.cli.publish import publish_runs

        publish_runs(runs)
    if output.broken:
        raise BadInputError(output.broken_summary)
    if output.unjudged and args.judge:
        again = _judge_again(runs, args)
        raise IncompleteError(f"the judge failed on {count(output.unjudged, 'turn')}; `{again}` asks again")
    return 0


def _logs(args: argparse.Namespace, output: Output) -> list[Run]:
    files = sources.log_files(args.sources)
    scorer = sources.scorer(args, output.report_broken)
    name = args.sources[0].absolute().name.partition(".")[0] or "log"
    turns = scorer.log(files)
    out = args.out or (fresh_folder(name) if args.judge or args.phoenix else None)
    title = some([str(path) for path in args.sources], 3)
    output.show(
        _kept(turns, out, name, scorer, args) if out else turns, title, scorer, out, only_to_print=not out
    )
    return [Run(out)] if out else []


def _stored(args: argparse.Namespace, output: Output) -> list[Run]:
    from evalkit.runs.rescoring import rescore

    if fixed := [flag for flag in ("tools", "policy", "language") if getattr(args, flag)]:
        raise BadInputError(f"a run records its own {fixed[0]}; leave out --{fixed[0]}")
    runs = find_runs(args.sources)
    if args.out:
        runs = [_copy(stored, args.out / stored.path.name if runs[1:] else args.out) for stored in runs]
    for stored in runs:
        changed, warnings = rescore(stored, cases=args.cases, checks=args.checks)
        sources.warn(warnings)
        output.show(
            _judged(stored, args) if args.judge else stored, f"{stored.info.suite}: {stored.info.name}"
        )
        output.note(f"The verdicts of {changed:,} of the turns changed. They are in {stored.path}.")
    return runs


def _project(args: argparse.Namespace, output: Output) -> list[Run]:
    from evalkit.cli.publish import filter_lines
    from evalkit.phoenix import project
    from evalkit.phoenix.server import connect

    scorer = sources.scorer(args, output.report_broken)
    server = connect()
    traces = filter(_is_foreign, project.read_traces(server, args.project, args.since))
    turns = scorer.rows(({"spans": trace} for trace in traces), args.project)
    since = f" since {args.since:%Y-%m-%d %H:%M %Z}" if args.since else ""
    out = args.out or (fresh_folder(args.project) if args.judge else None)
    with TemporaryDirectory() as scratch:
        folder = out or Path(scratch)
        turns_kept = _kept(turns, folder, args.project, scorer, args)
        output.show(turns_kept, f"the project {args.project}{since}, evalkit's own traces apart", scorer, out)
        if not args.read_only and args.phoenix is not False:
            links = project.write_verdicts(server, args.project, Run(folder))
            show([Heading("The verdicts are on the project's spans"), *filter_lines(links)])
    return [Run(out)] if out else []


def _is_foreign(trace: list[Json]) -> bool:
    """The traces of evalkit's own runs have verdicts already, reached with labels that they do not carry."""
    return not any(
        span["attributes"].keys() >= {"metadata.run", "metadata.variant", "metadata.case"} for span in trace
    )


def _kept(
    turns: Iterable[ScoredTurn], out: Path, name: str, scorer: Scorer, args: argparse.Namespace
) -> Iterable[ScoredTurn]:
    """The turns as they are written to a run folder or, with the judge, once it has seen them all."""
    turns = keep(turns, out, scorer.info(name), scorer.cases)
    return _judged(Run(out), args) if args.judge and sum(1 for _ in turns) else turns


def _judged(stored: Run, args: argparse.Namespace) -> Run:
    import asyncio

    from evalkit.runs.judging import judge_run

    show([Note(f"Asking the judge. If this stops, `{_judge_again([stored], args)}` goes on.", "quiet")], log)
    asyncio.run(judge_run(stored, model=args.judge_model, voter=args.voter))
    return stored


def _judge_again(runs: list[Run], args: argparse.Namespace) -> str:
    """The command that has the same judge vote on the turns that are left."""
    words = ["evalkit", "score", *(str(stored.path) for stored in runs), "--judge"]
    for flag, value in (("--judge-model", args.judge_model), ("--voter", args.voter)):
        words += [flag, value] if value else []
    return shlex.join(words)


def _copy(stored: Run, out: Path) -> Run:
    """A run of its own, so that Phoenix and `compare` can tell it from the first."""
    info = RunInfo(**stored.info.model_dump(exclude={"id"}))
    copy = Run.create(out, info, stored.cases)
    for scored in stored:
        copy.append(scored)
    return copy
