"""The report's charts, as positions and labels. The page draws them with its own markup, at any width."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil, log
from typing import NamedTuple

from evalkit.analysis.calibration import Calibration, Prediction
from evalkit.analysis.comparison import Comparison
from evalkit.analysis.metrics import metric_named
from evalkit.analysis.results import Results
from evalkit.analysis.run_set import RunSet, is_rankable
from evalkit.records import NO_TOOL, STAGES
from evalkit.reports.answer import prompt_tokens
from evalkit.reports.blocks import Chart, linked
from evalkit.reports.comparison import label, signed
from evalkit.reports.words import percent

MOST_TOOLS = 25
Ticks = list[tuple[float, str]]
"""Each label of an axis, and its position from 0 to 1."""


class Segment(NamedTuple):
    kind: str
    """A stage, or `pass`, `skip`, `error` or `missing`."""
    turns: int
    text: str


class Bar(NamedTuple):
    label: str
    segments: list[Segment]
    remark: str


@dataclass(frozen=True)
class StackedBars(Chart):
    bars: list[Bar]


class Interval(NamedTuple):
    """Its positions are from 0 to 1."""

    label: str
    value: float
    low: float
    high: float
    text: str
    verdict: str


@dataclass(frozen=True)
class Intervals(Chart):
    intervals: list[Interval]
    ticks: Ticks


class Series(NamedTuple):
    label: str
    points: list[tuple[float, float, str]]
    """Its x and y from 0 to 1, and its value in words where it has a dot."""


@dataclass(frozen=True)
class Lines(Chart):
    series: list[Series]
    x_title: str
    x_ticks: Ticks
    y_ticks: Ticks
    marker: float | None = None
    whiskers: Sequence[tuple[float, float, float]] = ()
    """Intervals: the x of each, and the y of its ends."""


@dataclass(frozen=True)
class Matrix(Chart):
    names: list[str]
    cells: list[list[tuple[str, float]]]
    """By row and column: a count, and how strongly to shade it."""


def outcomes(runs: Sequence[Results]) -> StackedBars:
    """A bar is all the turns that its run set out to do, so only a turn that passed is drawn as one."""
    bars = []
    for results in runs:
        summary, run = results.summary, results.label
        first_failed = summary.first_failed_stages
        unjudged = summary.outcomes["skip"] - summary.unchecked
        parts: list[tuple[str, int, str, dict[str, str]]] = [
            ("pass", summary.outcomes["pass"], "passed", {"outcome": "pass"}),
            *((stage, first_failed[stage], stage, {"first": str(stage)}) for stage in STAGES),
            ("skip", summary.unchecked, "with an unchecked label", {"outcome": "unchecked"}),
            ("skip", unjudged, "with nothing to judge", {"outcome": "nothing to judge"}),
            ("error", results.errors, "erred", {"outcome": "error"}),
        ]
        segments = [
            Segment(kind, turns, linked(f"{turns:,} {words}", "turns", run=run, **query))
            for kind, turns, words, query in parts
            if turns
        ]
        if results.missing:
            segments.append(Segment("missing", results.missing, f"{results.missing:,} did not run"))
        never = [stage for stage in STAGES if not summary.stages[stage].keys() & {"pass", "fail"}]
        bars.append(Bar(run, segments, f"never judged: {', '.join(never)}" if never else ""))
    return StackedBars("outcomes", "Every turn, by the first stage that it failed", bars)


def differences(comparison: Comparison) -> Intervals:
    rates = {name: found for name, found in comparison.metrics.items() if metric_named(name).unit == "rate"}
    ends = [abs(end or 0) for found in rates.values() for end in (found.low, found.high)]
    reach = max(1, ceil(max(ends, default=0) * 10)) / 10

    def position(change: float | None) -> float:
        return 0.5 + (change or 0) / reach / 2

    intervals = []
    for name, found in rates.items():
        text = signed(name, found.delta)
        if found.verdict != "within_noise":
            text += f" {found.verdict}"
        places = position(found.delta), position(found.low), position(found.high)
        intervals.append(Interval(label(name), *places, text, found.verdict))
    ticks = [(0.0, f"{-reach * 100:.0f}"), (0.5, "0"), (1.0, f"+{reach * 100:.0f}")]
    title = "B minus A in points, with 95% intervals. A stage counts all its failures; grey is within noise."
    return Intervals("differences", title, intervals, ticks)


def bands(prediction: Prediction) -> Intervals:
    intervals = []
    for band in prediction.bands:
        name, rate = f"{band.lowest:.3f} to {band.highest:.3f}", band.failure_rate
        intervals.append(Interval(name, rate, band.low, band.high, percent(rate), "within_noise"))
    title = "Turns failed, by their lowest confidence, with 95% intervals"
    return Intervals("bands", title, intervals, _SHARE_TICKS)


def confusion(results: Results) -> Matrix | None:
    """With many tools, those most often confused. None when no case expects a tool."""
    pairs = Counter(row.tools for row in results.rows if row.tools)
    if not pairs:
        return None
    mistakes: Counter[str] = Counter()
    for (expected, chosen), times in pairs.items():
        for name in (expected, chosen):
            mistakes[name] += times if expected != chosen else 0
    names = [name for name, _ in mistakes.most_common(MOST_TOOLS)]
    names.sort(key=lambda name: (name == NO_TOOL, name))
    largest = max(pairs.values())

    def cell(expected: str, chosen: str) -> tuple[str, float]:
        turns = pairs[expected, chosen]
        if not turns:
            return "", 0
        text = linked(f"{turns:,}", run=results.label, expected=expected, chosen=chosen)
        return text, (turns / largest) ** 0.5

    title = "A row for the tool expected, and a numbered column for the tool chosen first"
    if len(mistakes) > MOST_TOOLS:
        title += f" (the {MOST_TOOLS} most confused of {len(mistakes)})"
    return Matrix("confusion", title, names, [[cell(row, column) for column in names] for row in names])


def threshold_curve(calibration: Calibration) -> Lines:
    names = {"passed": "passed", "fallback_share": "fell back", "unfinished_replies": "unfinished replies"}
    series = [
        Series(name, [(threshold, values[key], "") for threshold, values in calibration.curve.items()])
        for key, name in names.items()
    ]
    chosen = calibration.threshold
    remark = "none is recommended" if chosen is None else f"dotted: {chosen:g}"
    x_ticks = [(step / 4, f"{step / 4:g}") for step in range(5)]
    title = f"Estimated result by threshold ({remark})"
    return Lines("threshold", title, series, "threshold", x_ticks, _SHARE_TICKS, chosen)


def pressure(runs: RunSet) -> list[Lines]:
    """A run that cannot be ranked, such as one that overflowed the context, has no point."""
    if not runs.pressure:
        return []
    return [
        _against_size(runs, "Turns passed", lambda run: run.summary.pass_rate, "{:.0%}", top=1),
        _against_size(runs, "Prompt tokens a turn", prompt_tokens, "{:,.0f}"),
        _against_size(runs, "Seconds a turn", lambda run: run.own_mean("latency"), "{:.3g}"),
    ]


_SHARE_TICKS = [(0.0, "0%"), (0.5, "50%"), (1.0, "100%")]


def _against_size(
    runs: RunSet, title: str, measure: Callable[[Results], float | None], style: str, top: float = 0
) -> Lines:
    values: dict[str, list[tuple[int, float]]] = {}
    for name, sized in runs.pressure.items():
        measured = ((size, measure(results)) for size, results in sized if is_rankable(results))
        values[name] = [(size, value) for size, value in measured if value is not None]
    top = top or max((value for points in values.values() for _, value in points), default=0) or 1
    sizes = sorted({size for sized in runs.pressure.values() for size, _ in sized})

    def x(size: int) -> float:
        return log(size / sizes[0]) / log(sizes[-1] / sizes[0])

    series = [
        Series(name, [(x(size), value / top, style.format(value)) for size, value in points])
        for name, points in values.items()
    ]
    y_ticks = [(share, style.format(share * top)) for share in (0.0, 0.5, 1.0)]
    return Lines("pressure", title, series, "tools registered", [(x(n), f"{n:,}") for n in sizes], y_ticks)
