"""Each metric in its own unit."""

from evalkit.analysis.differences import Difference
from evalkit.analysis.metrics import METRICS
from evalkit.reports.words import percent

LABELS = {"latency": "latency, s", "cost": "$ per 1,000 turns"}
SCALES = {"rate": (100, ".1f"), "seconds": (1, ".2f"), "tokens": (1, ",.0f"), "dollars": (1000, ".2f")}


def label(metric: str) -> str:
    return LABELS.get(metric, metric.replace("_", " "))


def amount(metric: str, value: float) -> str:
    unit = METRICS[metric].unit
    return percent(value) if unit == "rate" else format(value * SCALES[unit][0], SCALES[unit][1])


def change(metric: str, value: float) -> str:
    """With its sign; a rate's change is in points."""
    scale, style = SCALES[METRICS[metric].unit]
    return format(value * scale, "+z" + style)


def interval(metric: str, found: Difference) -> str:
    if found.low is None or found.high is None:
        return "-"
    return f"{change(metric, found.low)}..{change(metric, found.high)}"


def change_with_interval(metric: str, found: Difference) -> str:
    unit = " points" if METRICS[metric].unit == "rate" else ""
    return f"{change(metric, found.delta)}{unit} (95% interval {interval(metric, found)})"
