"""A comparison of two runs, in words and tables."""

from collections.abc import Iterator, Sequence

from evalkit.analysis.comparison import Change, Comparison
from evalkit.analysis.differences import Difference
from evalkit.analysis.metrics import METRICS
from evalkit.analysis.pairing import Pairing
from evalkit.analysis.results import Results
from evalkit.records import STAGES
from evalkit.reports.amounts import amount, change, change_with_interval, interval, label
from evalkit.reports.blocks import Block, Heading, Note, Table, Tone
from evalkit.reports.summary import told_the_goal
from evalkit.reports.words import count, percent, some

ROWS_SHOWN = 15


def comparisons(runs: Sequence[Results]) -> list[Comparison]:
    """Each run against the first."""
    return [Comparison(runs[0], run) for run in runs[1:]]


def comparison_blocks(comparison: Comparison, limit: int | None = ROWS_SHOWN) -> list[Block]:
    return [
        *verdict_blocks(comparison),
        *change_blocks(comparison, limit),
        *breakdown_blocks(comparison, limit),
    ]


def verdict_blocks(comparison: Comparison) -> Iterator[Block]:
    a, b, pairing = comparison.a, comparison.b, comparison.pairing
    names = (a.name, b.name) if a.name != b.name else (str(a.run.path), str(b.run.path))
    yield Heading(f"{names[1]} (B) against {names[0]} (A): {count(len(pairing.shared), 'case')}", 1)
    yield _headline(comparison)
    rows = [
        _metric_row(name, found, found.verdict.replace("_", " "))
        for name, found in comparison.metrics.items()
    ]
    if comparison.first_tool:
        rows.append(_metric_row("first_tool", comparison.first_tool, "not tested"))
    if rows:
        yield Table(rows, ["metric", "A", "B", "B - A", "95% interval", "cases", "verdict"], "lrrrrr")
    yield from _reading_notes(comparison)
    yield from pairing_notes(pairing, "A", "B")
    if a.errors or b.errors:
        yield Note(
            f"Errors, left out of every rate: {count(a.errors, 'turn')} in A, {b.errors:,} in B.", "warn"
        )
    for side, run in (("A", a), ("B", b)):
        if run.missing:
            yield Note(f"{side} is incomplete: {count(run.missing, 'turn')} did not run.", "warn")
        if run.run.info.provenance.router == "evidence":
            yield told_the_goal(f"{side}'s")
    yield from _denominators(comparison)
    if pairing.provenance:
        yield Heading("What differs between the runs")
        settings = [
            [key, *(_setting(value) for value in values)] for key, values in pairing.provenance.items()
        ]
        yield Table(settings, ["setting", "A", "B"])


def change_blocks(comparison: Comparison, limit: int | None) -> Iterator[Block]:
    if changes := comparison.changes:
        yield changes_heading(changes)
        lost, others = ([item for item in changes if (item.delta < 0) == side] for side in (True, False))
        shown = changes if limit is None else [*lost[: max(limit // 2, limit - len(others))], *others][:limit]
        yield Table([[direction(item), item.case_id, movement(item)] for item in shown])
        if len(shown) < len(changes):
            yield Note(f"{len(changes) - len(shown):,} more: add --all, or see `evalkit report`.", "quiet")


def changes_heading(changes: list[Change]) -> Heading:
    gained, lost = sum(item.delta > 0 for item in changes), sum(item.delta < 0 for item in changes)
    moved = len(changes) - gained - lost
    return Heading(f"Changed cases: {gained:,} up, {lost:,} down, {moved:,} failing at another stage")


def direction(item: Change) -> str:
    return "up" if item.delta > 0 else "down" if item.delta < 0 else "moved"


def movement(item: Change) -> str:
    def places(turns: dict[str, int]) -> str:
        total = sum(turns.values())
        return ", ".join(
            name if times == total else f"{name} {times}/{total}" for name, times in turns.items()
        )

    return f"{places(item.a)} -> {places(item.b)}"


def breakdown_blocks(comparison: Comparison, limit: int | None) -> Iterator[Block]:
    if any(tag.gained for tag in comparison.tags):
        yield Heading("Pass rate by tag")
        tags = [tag for tag in comparison.tags if tag.gained or limit is None][:limit]
        rows = [
            [tag.tag, f"{tag.cases:,}", percent(tag.a), percent(tag.b), _cases(tag.gained)] for tag in tags
        ]
        yield Table(rows, ["tag", "cases", "A", "B", "net cases"], "lrrrr")
        if tag := comparison.carrying_tag:
            net = comparison.net_gain
            yield Note(
                f"The tag {tag.tag} carries the {'gain' if net > 0 else 'loss'}: net {_cases(tag.gained)} of "
                f"its {tag.cases:,} cases, and {_cases(net - tag.gained)} in all the others.",
                "warn",
            )
    reliability = comparison.pass_hat_k
    if (most := max(map(len, reliability))) > 1:
        yield Heading("Reliability (pass^k: the chance that k tries of a case all pass)")
        rows = [
            [side, *map(percent, rates), *"-" * (most - len(rates))]
            for side, rates in zip("AB", reliability, strict=True)
        ]
        yield Table(rows, ["", *(f"pass^{k + 1}" for k in range(most))], "l" + "r" * most)
        for side, flaky in zip("AB", comparison.flaky, strict=True):
            if flaky:
                yield Note(
                    f"Flaky in {side}, {count(len(flaky), 'case')}: {some(flaky, 4 if limit else len(flaky))}"
                )


def pairing_notes(pairing: Pairing, a: str, b: str) -> Iterator[Note]:
    left_out = {f"only in {a}": pairing.only_a, f"only in {b}": pairing.only_b}
    left_out["with different labels or requests"] = pairing.relabelled
    if parts := [f"{len(cases):,} {why} ({some(cases, 3)})" for why, cases in left_out.items() if cases]:
        shared = count(len(pairing.shared), "case")
        yield Note(f"Compared on the {shared} that the runs share. Left out: {'; '.join(parts)}.", "warn")


def _headline(comparison: Comparison) -> Note:
    passed = comparison.metrics.get("passed")
    if passed is None:
        return Note("No case passed or failed in both runs, so there is no pass rate to compare.", "warn")
    tones: dict[str, Tone] = {"better": "good", "worse": "bad"}
    words = f"Pass rate {passed.verdict.replace('_', ' ')}: {change_with_interval('passed', passed)}."
    if passed.verdict == "within_noise" and passed.excludes_zero:
        words += " That is close, but not enough when this many metrics are tested."
    return Note(words, tones.get(passed.verdict, "plain"))


def _metric_row(name: str, found: Difference, verdict: str) -> list[str]:
    values = amount(name, found.a), amount(name, found.b), change(name, found.delta)
    return [label(name), *values, interval(name, found), f"{found.cases:,}", verdict]


def _reading_notes(comparison: Comparison) -> Iterator[Note]:
    found = comparison.metrics
    if close := [
        label(name) for name, item in found.items() if item.verdict == "within_noise" and item.excludes_zero
    ]:
        causes = "testing many metrics" + (" and for drift in latency" if label("latency") in close else "")
        names = ", ".join(name.split(",")[0] for name in close)
        yield Note(f"The interval leaves out 0, but not by enough to allow for {causes}: {names}.", "quiet")
    if "passed" in found:
        smallest = comparison.detectable
        yield Note(
            f"Smallest change in pass rate that this suite could detect: about {smallest * 100:.2g} points."
            if smallest and smallest < 0.995
            else "These are too few cases to detect any change in pass rate reliably.",
            "quiet",
        )
    if "tokens" in found and "cost" not in found:
        yield Note("Cost is unknown: a model has no listed price.", "quiet")


def _denominators(comparison: Comparison) -> Iterator[Block]:
    rows = [
        [label(name), f"{len(a):,}", f"{len(b):,}", f"{len(a.keys() & b.keys()):,}"]
        for name, (a, b) in comparison.values.items()
        if a.keys() != b.keys() and METRICS[name].direction and (name in STAGES or (a and b))
    ]
    if rows:
        yield Heading("Each metric is compared on the cases judged in both runs")
        yield Table(rows, ["metric", "judged in A", "judged in B", "in both"], "lrrr")


def _setting(value: object) -> str:
    return "-" if value in (None, "") else str(value)


def _cases(net: float) -> str:
    return f"{net:+z,.1f}".removesuffix(".0")
