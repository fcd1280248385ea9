"""A trend in words, tables and charts."""

from collections.abc import Iterator
from math import ceil

from evalkit._util.text import clip, count
from evalkit.analysis.trend import ERRED, FAILED, Rate, Series, Trend
from evalkit.reports import charts
from evalkit.reports.blocks import Block, Fold, Heading, Note, Table
from evalkit.reports.words import listing, percent, turn_name

RISES_TOLD = 5
PERIODS_SHOWN = 14
"""In a terminal's table and bars. The page and the JSON have them all."""
FEW_CONVERSATIONS = 20
MOST_TICKS = 5
_BARS = "▁▂▃▄▅▆▇█"


def title(trend: Trend) -> str:
    return f"Trend: {trend.periods[0].name} to {trend.latest.name}"


def text_blocks(trend: Trend, *, full: bool = False) -> Iterator[Block]:
    """For a terminal and for Markdown. With `full`, every period's rate and interval too."""
    yield from _answer(trend)
    yield _period_table(trend, None if full else PERIODS_SHOWN)
    yield _measure_table(trend)
    if full:
        yield Heading("By period")
        yield _full_table(trend)
    yield from _caveats(trend)


def page_blocks(trend: Trend) -> Iterator[Block]:
    yield from _answer(trend)
    yield from _caveats(trend)
    yield from (_chart(trend, series) for series in trend.rises)
    yield _period_table(trend, None)
    yield _measure_table(trend)
    yield Fold("Every rate, by period", [_full_table(trend)])
    for series in trend.series:
        if not series.rose and (series.measure == FAILED or any(rate.count for rate in series.rates)):
            yield _chart(trend, series)


def _answer(trend: Trend) -> Iterator[Note]:
    latest, rises = trend.latest, trend.rises
    earlier = trend.earlier[0].name if len(trend.earlier) == 1 else f"the {len(trend.earlier)} periods before"
    if not rises:
        yield Note(f"Nothing rose beyond noise in {latest.name}, against {earlier}.", "good")
    else:
        risen = listing([_name(series) for series in rises])
        yield Note(f"Beyond noise, {risen} rose in {latest.name}, against {earlier}.", "bad")
    # A stage that rose for a reason that is told would only say the same again.
    reasons = [series for series in rises if series.measure.kind not in ("turn", "stage")]
    for series in (reasons or rises)[:RISES_TOLD]:
        now, example = series.rates[-1], latest.examples[series.measure]
        yield Note(
            f"{_name(series)}: {now.count:,} of {count(now.turns, 'turn')} ({percent(now.rate)}), in "
            f"{count(now.conversations, 'conversation')}; before, {series.before.count:,} of "
            f"{series.before.turns:,} ({percent(series.before.rate)}), in {series.before.conversations:,}."
        )
        yield Note(f"For example {turn_name(example.turn)}: {clip(example.explanation, 200)}", indent=2)
    previous = trend.earlier[-1]
    rates = percent(latest.pass_rate), percent(previous.pass_rate)
    yield Note(f"The pass rate is {rates[0]}; in {previous.name} it was {rates[1]}.")


def _caveats(trend: Trend) -> Iterator[Note]:
    yield from (Note(note, "warn") for note in trend.notes)
    if "admission" in trend.never_judged:
        yield Note("Admission was never judged: it needs a --policy with a rule for a tool in use.", "warn")
    sizes = len(trend.latest.conversations), sum(len(period.conversations) for period in trend.earlier)
    if not trend.rises and min(sizes) < FEW_CONVERSATIONS:
        yield Note(f"With only {count(min(sizes), 'conversation')}, even a large rise can go unseen.", "warn")
    if any(series.measure.kind == "doubt" for series in trend.rises):
        yield Note("A doubt is a guess and fails no turn, so the pass rate does not show it.", "quiet")


def _name(series: Series) -> str:
    return {FAILED: "failed turns", ERRED: "errors"}.get(series.measure, str(series.measure))


def _period_table(trend: Trend, limit: int | None) -> Table:
    rows = [
        [period.name, f"{len(period.conversations):,}", f"{period.turns:,}", percent(period.pass_rate)]
        for period in trend.periods
    ]
    return Table(rows[-limit:] if limit else rows, ["period", "conversations", "turns", "passed"], "lrrr")


def _measure_table(trend: Trend) -> Table:
    rows = []
    for series in trend.series:
        name = _name(series)
        if series.measure.kind in ("reason", "doubt"):
            name = "· " + name.partition("/")[2]
        if name in trend.never_judged:
            rows.append([name, "", "-", "-", ""])
            continue
        rates = _with_interval(series.before), _with_interval(series.rates[-1])
        rows.append([name, _bars(series), *rates, "ROSE" if series.rose else ""])
    return Table(rows, ["share of turns", "chart", "before (95%)", "latest (95%)", ""], "llrr")


def _full_table(trend: Trend) -> Table:
    rows = []
    for series in trend.series:
        for period, rate in zip(trend.periods, series.rates, strict=True):
            name = _name(series) if period is trend.periods[0] else ""
            rows.append([name, period.name, f"{rate.count:,}/{rate.turns:,}", _with_interval(rate)])
    return Table(rows, ["measure", "period", "turns", "share (95%)"], "llrr")


def _with_interval(rate: Rate) -> str:
    return f"{percent(rate.rate)} ({rate.low * 100:.1f} to {rate.high * 100:.1f})"


def _bars(series: Series) -> str:
    """A character for each period, from nothing to the row's highest rate."""
    rates = [rate.rate for rate in series.rates[-PERIODS_SHOWN:]]
    top = max(rates) or 1
    return "".join(_BARS[ceil(rate / top * (len(_BARS) - 1))] for rate in rates)


def _chart(trend: Trend, series: Series) -> charts.Lines:
    top = ceil(max(rate.high for rate in series.rates) * 50) / 50
    places = [(position + 0.5) / len(trend.periods) for position in range(len(trend.periods))]
    points, whiskers = [], []
    for x, period, rate in zip(places, trend.periods, series.rates, strict=True):
        points.append((x, rate.rate / top, f"{period.name}: {_with_interval(rate)}"))
        whiskers.append((x, rate.low / top, rate.high / top))
    names = [(x, clip(period.name, 16)) for x, period in zip(places, trend.periods, strict=True)]
    verdict = ", which rose beyond noise" if series.rose else ""
    return charts.Lines(
        "trend",
        f"{_name(series)}{verdict}",
        [charts.Series("share of turns, with its 95% interval", points)],
        x_title="",
        x_ticks=names[:: -ceil(len(names) / MOST_TICKS)],
        y_ticks=[(share, percent(share * top)) for share in (0.0, 0.5, 1.0)],
        whiskers=whiskers,
    )
