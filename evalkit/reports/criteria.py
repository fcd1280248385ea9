"""A study's criteria, each met or not."""

from collections.abc import Iterator

from evalkit.analysis.confidence import Prediction
from evalkit.analysis.criteria import Judged
from evalkit.analysis.differences import Difference
from evalkit.records.criteria import Criterion
from evalkit.reports.amounts import amount, change_with_interval, label
from evalkit.reports.blocks import Block, Heading, Table

RESULTS = {True: "met", False: "NOT MET", None: "unknown"}


def criteria_blocks(judged: list[Judged]) -> Iterator[Block]:
    if judged:
        met = sum(item.met is True for item in judged)
        yield Heading(f"Criteria fixed before the run: {met} of {len(judged)} met", 1)
        yield Table([[RESULTS[item.met], item.arm, _statement(item)] for item in judged])


def _statement(item: Judged) -> str:
    found, criterion = item.evidence, item.criterion
    if isinstance(found, Prediction):
        needed = f"; about {found.cases_needed:,} cases are needed" if found.cases_needed else ""
        stated = f"confidence predicts failure by {found.required_gap * 100:g} points or more"
        return f"{stated}: {found.gap * 100:z.1f} points{needed}"
    if criterion is None:
        return f"confidence predicts failure: {found}"
    if isinstance(found, Difference):
        found = f"{change_with_interval(criterion.metric, found)}, {found.verdict.replace('_', ' ')}"
    return f"{label(criterion.metric)} {_condition(criterion)}: {_value(criterion, found)}"


def _condition(criterion: Criterion) -> str:
    if criterion.at_most is not None:
        return f"at most {_value(criterion, criterion.at_most)}"
    if criterion.at_least is not None:
        return f"at least {_value(criterion, criterion.at_least)}"
    if criterion.better_than:
        return f"better than {criterion.better_than}"
    margin = "" if criterion.margin is None else f" by more than {_value(criterion, criterion.margin)}"
    return f"no worse than {criterion.no_worse_than}{margin}"


def _value(criterion: Criterion, value: float | str) -> str:
    if isinstance(value, str):
        return value
    return f"{value:,.10g} in all" if criterion.total else amount(criterion.metric, value)
