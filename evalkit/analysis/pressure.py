"""The same cases under catalogues of growing size."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from evalkit.analysis.summary import Summary
from evalkit.runs.folder import Run


class Point(NamedTuple):
    tools: int
    passed: int
    judged: int
    errors: int
    prompt_tokens: float
    seconds: float


def pressure(runs: Sequence[Run]) -> dict[str, list[Point]]:
    """By variant and shortlist, a point for each size. Empty unless the runs were padded to several sizes."""
    padded = [(size, run) for run in runs if (size := run.info.settings.get("tool_count"))]
    if len({size for size, _ in padded}) < 2:
        return {}
    lines = defaultdict(list)
    for size, run in sorted(padded, key=lambda pair: pair[0]):
        totals, provenance = Summary(run), run.info.provenance
        outcomes = totals.outcomes
        name = filter(None, (run.info.variant, provenance.profile, provenance.shortlist or "all tools"))
        lines[", ".join(name)].append(
            Point(
                tools=size,
                passed=outcomes["pass"],
                judged=outcomes["pass"] + outcomes["fail"],
                errors=outcomes["error"],
                prompt_tokens=totals.tokens["prompt"] / max(totals.tokens["turns"], 1),
                seconds=fmean(totals.seconds or [0]),
            )
        )
    return dict(lines)
