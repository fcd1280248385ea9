"""The full report of a run or of several, for HTML and Markdown."""

from collections import Counter
from collections.abc import Iterator, Sequence

from evalkit.analysis.calibration import calibrate_results
from evalkit.analysis.comparison import Comparison
from evalkit.analysis.confidence import DEFAULT_GAP, predict_failure
from evalkit.analysis.criteria import judge_criteria
from evalkit.analysis.results import Results, pass_hat_k, place_of
from evalkit.analysis.summary import Summary
from evalkit.analysis.sweep import routed_rows
from evalkit.records import BadInputError, ScoredTurn
from evalkit.reports import charts, comparison
from evalkit.reports.blocks import Block, Fold, Heading, Note
from evalkit.reports.calibration import prediction_blocks, threshold_blocks
from evalkit.reports.chain import Chain
from evalkit.reports.criteria import criteria_blocks
from evalkit.reports.pressure import pressure_blocks
from evalkit.reports.summary import run_title, summary_blocks
from evalkit.reports.turn_facts import turn_title
from evalkit.reports.words import count, percent
from evalkit.runs.folder import Run

MOST_CHAINS = 300
"""For each list of cases, so that the page of a very large run still opens."""


def report_title(runs: Sequence[Run]) -> str:
    suites = ", ".join(dict.fromkeys(run.info.suite for run in runs))
    return f"{suites}: {', '.join(run.info.name for run in runs)}"


def report_blocks(runs: Sequence[Run], *, page: bool) -> Iterator[Block]:
    """A `page` has charts, and cases that open to their chain; otherwise long lists are cut short."""
    results = [Results(run) for run in runs]
    limit = None if page else comparison.ROWS_SHOWN
    yield from pressure_blocks(runs)
    yield charts.dropout(results)
    yield from criteria_blocks(judge_criteria(results))
    for pair in comparison.comparisons(results):
        heading, headline, *details = comparison.verdict_blocks(pair)
        yield from (heading, headline, charts.differences(pair), *details)
        yield from _changed_cases(pair) if page else comparison.change_blocks(pair, limit)
        yield from comparison.breakdown_blocks(pair, limit)
    yield from _calibration(results)
    for run in results:
        yield from summary_blocks(Summary(run.run), run_title(run.run.info), run.run.info)
        if len(results) == 1:
            yield from _alone(run)
        yield from charts.confusion(run)
        if page:
            yield from _failed_turns(run)


def _calibration(results: Sequence[Results]) -> Iterator[Block]:
    variants = Counter(run.run.info.variant for run in results)
    if variants["as-shipped"] == variants["always-enforced"] == 1:
        try:
            calibration = calibrate_results(results)
        except BadInputError as error:
            yield Note(f"No calibration: {error}", "quiet")
            return
        yield from prediction_blocks(calibration)
        yield from (charts.bands(calibration.prediction), charts.threshold_curve(calibration))
        yield from threshold_blocks(calibration)


def _alone(run: Results) -> Iterator[Block]:
    """What a comparison or a calibration would otherwise show."""
    if len(rates := pass_hat_k(case.attempts for case in run.cases.values())) > 1:
        reliability = ", ".join(f"pass^{k} {percent(rate)}" for k, rate in enumerate(rates, 1))
        yield Note(f"Reliability: {reliability}; {count(len(run.flaky(run.cases)), 'flaky case')}.")
    if any(routed_rows(case) for case in run.cases.values()):
        yield charts.bands(predict_failure(run, DEFAULT_GAP))


def _changed_cases(pair: Comparison) -> Iterator[Block]:
    if not pair.changes:
        return
    yield comparison.changes_heading(pair.changes)
    changes = pair.changes[:MOST_CHAINS]
    before = _examples(pair.a.run, {change.case_id: _grew(change.b, change.a) for change in changes})
    after = _examples(pair.b.run, {change.case_id: _grew(change.a, change.b) for change in changes})
    for change in changes:
        sides = (f"A, {pair.a.name}", before[change.case_id]), (f"B, {pair.b.name}", after[change.case_id])
        blocks = [
            block
            for name, turn in sides
            for block in (Heading(turn_title(turn, name)), *Chain(turn).blocks())
        ]
        yield Fold(f"{change.case_id}: {comparison.movement(change)}", blocks, comparison.direction(change))
    yield from _more(len(pair.changes))


def _grew(before: dict[str, int], after: dict[str, int]) -> str:
    """The place whose share of the case's turns grew most, which is the turn worth showing."""
    return max(
        after,
        key=lambda place: after[place] / sum(after.values()) - before.get(place, 0) / sum(before.values()),
    )


def _failed_turns(run: Results) -> Iterator[Block]:
    firsts = (
        (name, next((row.place for row in case.rows if row.outcome in ("fail", "error")), ""))
        for name, case in run.cases.items()
    )
    failed = sorted((place, name) for name, place in firsts if place)
    if failed:
        yield Heading(f"Cases with a failed turn or an error: {len(failed):,}")
        turns = _examples(run.run, {name: place for place, name in failed[:MOST_CHAINS]})
        for place, name in failed[:MOST_CHAINS]:
            stage = turns[name].scores.failed_stage
            reason = f"/{turns[name].scores.stages[stage].reason}" if stage == place and stage else ""
            blocks = [Heading(turn_title(turns[name], run.name)), *Chain(turns[name]).blocks()]
            yield Fold(f"{name}: {place}{reason}", blocks)
        yield from _more(len(failed))


def _examples(run: Run, places: dict[str, str]) -> dict[str, ScoredTurn]:
    """For each case, its first turn that ended up in the given place."""
    found: dict[str, ScoredTurn] = {}
    for scored in run:
        if places.get(scored.turn.case_id) == place_of(scored):
            found.setdefault(scored.turn.case_id, scored)
    return found


def _more(total: int) -> Iterator[Note]:
    if total > MOST_CHAINS:
        yield Note(f"{total - MOST_CHAINS:,} more are not shown; `evalkit inspect` prints any.", "quiet")
