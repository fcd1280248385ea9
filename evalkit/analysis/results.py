"""A run reduced to numbers, grouped by case. No conversation is kept, so a large run fits in memory."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from math import comb
from statistics import fmean

from evalkit.analysis.differences import case_means
from evalkit.analysis.metrics import METRICS
from evalkit.analysis.summary import missing_turns
from evalkit.records import NO_TOOL, Case, Json, Outcome, ScoredTurn
from evalkit.runs.folder import Run

DELEGATE = "delegate"
UNDER_TEST = {"id", "description", "tags", "tools", "needs"}
"""Parts of a case that may differ between runs: they change neither the request nor the right answer."""


@dataclass(frozen=True, slots=True)
class Row:
    """One turn."""

    repetition: int
    outcome: Outcome
    place: str
    values: dict[str, float]
    """By metric; empty when the turn erred."""
    confidence: float | None
    confidences: list[float]
    """The router's at each step; -1 for a refusal, which falls back at any threshold."""
    steps: int
    fallbacks: int
    router_seconds: float
    tools: tuple[str, str] | None
    """The tool expected first, and the tool chosen first."""


@dataclass
class CaseResults:
    case: Case | None
    rows: list[Row] = field(default_factory=list)

    def values(self, metric: str) -> list[float]:
        """A value for each repetition that was judged; for a logged conversation, the mean of its turns."""
        turns: dict[int, list[float]] = {}
        for row in self.rows:
            if metric in row.values:
                turns.setdefault(row.repetition, []).append(row.values[metric])
        return [sum(values) / len(values) for _, values in sorted(turns.items())]

    @property
    def places(self) -> Counter[str]:
        return Counter(row.place for row in self.rows if row.outcome in ("pass", "fail"))

    @property
    def attempts(self) -> list[bool]:
        """Whether each repetition passed. A logged conversation passes when none of its turns fails."""
        outcomes: dict[int, set[Outcome]] = {}
        for row in self.rows:
            outcomes.setdefault(row.repetition, set()).add(row.outcome)
        return ["fail" not in seen for seen in outcomes.values() if "error" not in seen and seen != {"skip"}]

    @property
    def labels(self) -> Json | None:
        """The request and what is expected of it."""
        return self.case.model_dump(exclude=UNDER_TEST) if self.case else None


class Results:
    def __init__(self, run: Run, metrics: Collection[str] = METRICS) -> None:
        self.run = run
        self.name = run.info.name
        self.cases: dict[str, CaseResults] = {}
        for scored in run:
            case = self.cases.setdefault(scored.turn.case_id, CaseResults(scored.case))
            case.rows.append(row_of(scored, metrics))

    @property
    def rows(self) -> list[Row]:
        return [row for case in self.cases.values() for row in case.rows]

    @property
    def missing(self) -> int:
        return missing_turns(self.run.info, len(self.rows))

    @property
    def errors(self) -> int:
        return sum(row.outcome == "error" for row in self.rows)

    def values(self, metric: str, cases: Iterable[str]) -> dict[str, list[float]]:
        """For those of the cases where the metric was judged."""
        return {name: values for name in cases if (values := self.cases[name].values(metric))}

    def means(self, metric: str) -> dict[str, float]:
        return case_means(self.values(metric, self.cases))

    def flaky(self, cases: Iterable[str]) -> list[str]:
        return [name for name in cases if len(set(self.cases[name].attempts)) > 1]


def row_of(scored: ScoredTurn, metrics: Collection[str] = METRICS) -> Row:
    turn, outcome = scored.turn, scored.scores.outcome
    measured = ((name, METRICS[name].measure(scored)) for name in metrics if outcome != "error")
    decisions = turn.decisions
    return Row(
        repetition=turn.repetition,
        outcome=outcome,
        place=place_of(scored),
        values={name: float(value) for name, value in measured if value is not None},
        confidence=turn.confidence,
        confidences=[-1 if made.choice is None else made.confidence or 0 for made in decisions],
        steps=len(turn.steps),
        fallbacks=sum(made.pin is None for made in decisions),
        router_seconds=sum(made.usage.seconds for made in decisions),
        tools=None if outcome == "error" else _first_tools(scored),
    )


def place_of(scored: ScoredTurn) -> str:
    """The stage that failed first, or `pass`, `skip` or `error`."""
    return (scored.scores.outcome == "fail" and scored.scores.failed_stage) or scored.scores.outcome


def _first_tools(scored: ScoredTurn) -> tuple[str, str] | None:
    """Calls that the case excuses are passed over, and so is the order where the case leaves it free."""
    case = scored.case
    if case is None or case.expected_calls is None:
        return None
    expected = [call.name for call in case.expected_calls] or [NO_TOOL]
    handing_over = {DELEGATE} - scored.turn.setup.tools_by_name.keys()
    called = (call.name for call in scored.turn.calls if call.name not in handing_over)
    chosen = next((name for name in called if name in expected or name not in case.may_call), NO_TOOL)
    return chosen if case.order == "any" and chosen in expected else expected[0], chosen


def pass_hat_k(attempts: Iterable[list[bool]], most: int = 8) -> list[float]:
    """pass^k for k = 1, 2 ...: the chance that k tries of a case all pass (Yao et al., tau-bench, 2024).

    A case that lost a repetition to an error stays out of the k that it cannot reach.
    """
    tallies = [(sum(tries), len(tries)) for tries in attempts]
    return [
        fmean(comb(passes, k) / comb(tries, k) for passes, tries in tallies if tries >= k)
        for k in range(1, min(most, max((tries for _, tries in tallies), default=0)) + 1)
    ]
