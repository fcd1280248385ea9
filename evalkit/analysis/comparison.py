"""Whether run B differs from run A, and in which cases."""

from collections import Counter
from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from evalkit.analysis.differences import Difference, case_means, tested_differences
from evalkit.analysis.metrics import METRICS
from evalkit.analysis.pairing import pair
from evalkit.analysis.results import Results, pass_hat_k
from evalkit.analysis.statistics import detectable_difference
from evalkit.records import Json
from evalkit.runs.folder import Run

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Change:
    """A case whose pass rate, or whose usual failed stage, is not the same in B."""

    case_id: str
    delta: float
    a: dict[str, int]
    b: dict[str, int]
    """Its turns, by the stage that failed first or `pass`."""


@dataclass(frozen=True)
class TagChange:
    tag: str
    cases: int
    a: float
    b: float
    gained: float
    """The net number of cases gained."""


class Comparison:
    def __init__(self, a: Results, b: Results, metrics: Collection[str] = METRICS) -> None:
        self.a, self.b = a, b
        self.pairing = pair(a, b)
        shared = self.pairing.shared
        self.values = {name: (a.values(name, shared), b.values(name, shared)) for name in metrics}
        found = tested_differences(self.values)
        self.first_tool = found.pop("first_tool", None)
        """Kept apart: it favours agents that act without looking, so it never decides."""
        self.metrics: dict[str, Difference] = found
        before, after = self._pass_rates = [case_means(side) for side in self.values["passed"]]
        self._gains = {case: after[case] - before[case] for case in before if case in after}

    @cached_property
    def changes(self) -> list[Change]:
        """The losses first."""
        changes = []
        for case, gain in self._gains.items():
            before, after = self.a.cases[case].places, self.b.cases[case].places
            if gain or _usual(before) != _usual(after):
                changes.append(Change(case, gain, dict(before.most_common()), dict(after.most_common())))
        return sorted(changes, key=lambda change: (change.delta >= 0, -abs(change.delta)))

    @cached_property
    def tags(self) -> list[TagChange]:
        """The pass rate by tag, the largest movement first."""
        tagged: dict[str, list[str]] = {}
        for name in self._gains:
            case = self.b.cases[name].case
            for tag in dict.fromkeys(case.tags if case else ()):
                tagged.setdefault(tag, []).append(name)
        changes = []
        for tag, cases in tagged.items():
            a, b = (fmean(means[case] for case in cases) for means in self._pass_rates)
            changes.append(TagChange(tag, len(cases), a, b, round((b - a) * len(cases), 9)))
        return sorted(changes, key=lambda change: (-abs(change.gained), change.cases, change.tag))

    @property
    def net_gain(self) -> float:
        return round(sum(self._gains.values()), 9)

    @property
    def carrying_tag(self) -> TagChange | None:
        """The smallest tag with at most half the cases and nine tenths of a net change of 3 or more."""
        net = self.net_gain
        minor = (tag for tag in self.tags if abs(net) >= 3 and tag.cases <= len(self._gains) / 2)
        return min((tag for tag in minor if tag.gained / net >= 0.9), key=lambda tag: tag.cases, default=None)

    @property
    def flaky(self) -> tuple[list[str], list[str]]:
        return self.a.flaky(self.pairing.shared), self.b.flaky(self.pairing.shared)

    @property
    def pass_hat_k(self) -> tuple[list[float], list[float]]:
        a, b = (pass_hat_k(run.cases[case].attempts for case in self._gains) for run in (self.a, self.b))
        return a, b

    @property
    def detectable(self) -> float | None:
        """The smallest change in the pass rate that these cases would show four times in five."""
        return detectable_difference(np.array(list(self._gains.values()))) if self._gains else None

    def to_frame(self) -> "pd.DataFrame":
        """A row for each metric."""
        import pandas as pd

        rows = {name: asdict(found) for name, found in self.metrics.items()}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("metric")

    def data(self) -> Json:
        """What `evalkit compare --json` prints."""
        sides = zip("ab", (self.a, self.b), self.flaky, self.pass_hat_k, strict=True)
        first_tool = self.first_tool and {**asdict(self.first_tool), "verdict": None}
        return {
            **{
                side: {
                    "name": run.name,
                    "path": str(run.run.path),
                    "turns": len(run.rows),
                    "errors": run.errors,
                    "flaky": flaky,
                    "pass_hat_k": reliability,
                }
                for side, run, flaky, reliability in sides
            },
            "metrics": {name: asdict(found) for name, found in self.metrics.items()},
            "first_tool": first_tool,
            "detectable": self.detectable,
            "changed": [asdict(change) for change in self.changes],
            "tags": [asdict(tag) for tag in self.tags],
            "carrying_tag": self.carrying_tag and self.carrying_tag.tag,
            **asdict(self.pairing),
            "shared": len(self.pairing.shared),
        }

    def __repr__(self) -> str:
        verdicts = ", ".join(
            f"{name} {found.delta:+.3g} {found.verdict}" for name, found in self.metrics.items()
        )
        return f"<Comparison of {self.b.name} with {self.a.name}: {verdicts}>"


def _usual(places: Counter[str]) -> str:
    """The commonest. Ties go by name, so that the order in which turns finished cannot matter."""
    return max(sorted(places), key=places.__getitem__)


def compare(a: Run, b: Run) -> Comparison:
    """B against A, paired by case."""
    return Comparison(Results(a), Results(b))
