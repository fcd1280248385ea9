"""Plotly figures, as the JSON that plotly.js reads."""

import html
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate

from evalkit.analysis.calibration import Calibration
from evalkit.analysis.comparison import Comparison
from evalkit.analysis.confidence import Prediction
from evalkit.analysis.metrics import METRICS
from evalkit.analysis.pressure import Point
from evalkit.analysis.results import Results
from evalkit.records import NO_TOOL, STAGES, Json
from evalkit.reports.amounts import label
from evalkit.reports.blocks import Chart, printable

BLUE, GREEN, RED, GREY = "#2563eb", "#15803d", "#c62828", "#6b7280"
COLOURS = {"better": GREEN, "worse": RED, "within_noise": GREY}
SERIES = [BLUE, "#d97706", "#0d9488", "#9333ea", "#db2777", GREY]
MOST_TOOLS = 25
SHARE_AXIS = {"tickformat": ".0%", "range": [0, 1.08]}


def dropout(runs: Sequence[Results]) -> Chart:
    traces = []
    for run in runs:
        places = Counter(row.place for row in run.rows if row.outcome in ("pass", "fail"))
        lost = [places[stage] for stage in STAGES]
        traces.append(
            {
                "type": "bar",
                "name": _text(run.name),
                "x": STAGES,
                "y": [1 - gone / max(places.total(), 1) for gone in accumulate(lost)],
                "text": [f"-{number:,}" if number else "" for number in lost],
                "textposition": "outside",
                "hovertemplate": "%{y:.1%} still passing after %{x}",
            }
        )
    axis = {**SHARE_AXIS, "title": {"text": "turns still passing"}}
    return _chart(
        "dropout",
        "Where turns drop out (the labels count the turns lost)",
        traces,
        yaxis=axis,
        showlegend=True,
    )


def differences(comparison: Comparison) -> Chart:
    rates = {name: found for name, found in comparison.metrics.items() if METRICS[name].unit == "rate"}
    traces = [
        {
            "y": [label(name)],
            "x": [found.delta * 100],
            "name": found.verdict.replace("_", " "),
            "mode": "markers",
            "marker": {"color": COLOURS[found.verdict], "size": 9},
            "error_x": _bars(
                [(found.delta * 100, (found.low or 0) * 100, (found.high or 0) * 100)], COLOURS[found.verdict]
            ),
            "hovertemplate": "%{x:+.1f} points",
        }
        for name, found in rates.items()
    ]
    return _chart(
        "differences",
        "B minus A with 95% intervals (green better, red worse, grey within noise)",
        traces,
        height=130 + 26 * len(traces),
        showlegend=False,
        xaxis={"title": {"text": "points"}, "zerolinecolor": "#111827"},
        yaxis={"autorange": "reversed"},
    )


def confusion(run: Results) -> list[Chart]:
    """With many tools, those most often confused."""
    pairs = Counter(row.tools for row in run.rows if row.tools)
    if not pairs:
        return []
    mistakes: Counter[str] = Counter()
    for (expected, chosen), times in pairs.items():
        mistakes.update(dict.fromkeys((expected, chosen), times * (expected != chosen)))
    tools = sorted(
        (name for name, _ in mistakes.most_common(MOST_TOOLS)), key=lambda name: (name == NO_TOOL, name)
    )
    counts = [[pairs[expected, chosen] for chosen in tools] for expected in tools]
    largest, names = max(pairs.values()), [_text(name) for name in tools]
    trace = {
        "type": "heatmap",
        "x": names,
        "y": names,
        "z": [
            [(1 if row == column else -1) * (times / largest) ** 0.5 for column, times in enumerate(line)]
            for row, line in enumerate(counts)
        ],
        "text": [[str(times or "") for times in line] for line in counts],
        "texttemplate": "%{text}",
        "textfont": {"color": "#111827"},
        "hovertemplate": "expected %{y}, chose %{x}: %{text}<extra></extra>",
        "colorscale": [[0, "#ef6a6a"], [0.5, "#f9fafb"], [1, "#7fb0f5"]],
        **{"zmin": -1, "zmax": 1, "showscale": False, "xgap": 2, "ygap": 2},
    }
    part = f" (the {MOST_TOOLS} most confused of {len(mistakes)})" * (len(mistakes) > MOST_TOOLS)
    axis = {"type": "category", "showgrid": False}
    xaxis, yaxis = (
        {**axis, "title": {"text": title, "standoff": 20}} for title in ("chosen first", "expected")
    )
    title, height = f"Expected against chosen tools{part}", 200 + 28 * len(tools)
    return [
        _chart(
            "confusion", title, [trace], height=height, xaxis=xaxis, yaxis={**yaxis, "autorange": "reversed"}
        )
    ]


def bands(prediction: Prediction) -> Chart:
    trace = {
        "type": "bar",
        "x": [f"{band.lowest:.3f} to {band.highest:.3f}" for band in prediction.bands],
        "y": [band.failure_rate for band in prediction.bands],
        "error_y": _bars([(band.failure_rate, band.low, band.high) for band in prediction.bands], "#111827"),
        "marker": {"color": "#7fb0f5"},
        "hovertemplate": "%{y:.1%} failed<extra></extra>",
    }
    xaxis = {"type": "category", "title": {"text": "the turn's lowest confidence"}}
    return _chart(
        "bands", "Failures by confidence, with 95% intervals", [trace], xaxis=xaxis, yaxis=SHARE_AXIS
    )


def threshold_curve(calibration: Calibration) -> Chart:
    names = {"passed": "passed", "fallback_share": "fell back", "unfinished_replies": "unfinished replies"}
    curve, at = calibration.curve, calibration.threshold
    traces = [
        {"name": name, "mode": "lines", "x": list(curve), "y": [point[key] for point in curve.values()]}
        for key, name in names.items()
    ]
    line = {"type": "line", "x0": at, "x1": at, "yref": "paper", "y0": 0, "y1": 1, "line": {"dash": "dot"}}
    return _chart(
        "threshold",
        "Estimated result by threshold" + (" (none is recommended)" if at is None else f" (dotted: {at:g})"),
        traces,
        shapes=[] if at is None else [line],
        hovermode="x unified",
        xaxis={"title": {"text": "threshold"}},
        yaxis={**SHARE_AXIS, "hoverformat": ".1%"},
    )


def pressure(lines: dict[str, list[Point]]) -> list[Chart]:
    """A size at which every turn erred, such as one that overflows the context, is left out."""
    measures: list[tuple[str, Callable[[Point], float], Json]] = [
        ("Turns passed", lambda at: at.passed / at.judged, SHARE_AXIS),
        ("Prompt tokens a turn", lambda at: at.prompt_tokens, {"rangemode": "tozero"}),
        ("Seconds a turn", lambda at: at.seconds, {"rangemode": "tozero"}),
    ]
    judged = {_text(name): [at for at in points if at.judged] for name, points in lines.items()}
    sizes = sorted({at.tools for points in lines.values() for at in points})
    xaxis = {"type": "log", "tickvals": sizes, "title": {"text": "tools registered"}}
    return [
        _chart(
            "pressure",
            title,
            [
                {"name": name, "x": [at.tools for at in points], "y": list(map(value, points))}
                for name, points in judged.items()
            ],
            xaxis=xaxis,
            yaxis=yaxis,
            showlegend=True,
        )
        for title, value, yaxis in measures
    ]


def _chart(name: str, title: str, traces: list[Json], height: int = 340, **layout: object) -> Chart:
    settings: Json = {
        "height": height,
        "colorway": SERIES,
        "margin": {"t": 50, "r": 10, "b": 40, "l": 50},
        **layout,
    }
    for axis in ("xaxis", "yaxis"):
        settings[axis] = {**settings.get(axis, {}), "automargin": True, "fixedrange": True}
    settings["title"] = {"text": title, "x": 0, "font": {"size": 14}}
    settings["font"] = {"family": "system-ui, sans-serif"}
    return Chart(name, {"data": traces, "layout": settings})


def _bars(intervals: list[tuple[float, float, float]], colour: str) -> Json:
    above = [high - value for value, _, high in intervals]
    return {"array": above, "arrayminus": [value - low for value, low, _ in intervals], "color": colour}


def _text(text: str) -> str:
    """Plotly reads tags and links in labels."""
    return html.escape(printable(text), quote=False)
