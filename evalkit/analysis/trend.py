"""Whether something goes wrong more often than before, in periods that share no case.

With no case to pair by, the unit is the conversation: its turns are alike, so they are never counted as
independent. docs/trend.md gives the method and what simulation says of it.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalkit.analysis.statistics import Floats, rate_interval
from evalkit.records import STAGES, BadInputError, Json, ScoredTurn, Stage, Turn
from evalkit.records.verdict import RUBRIC

if TYPE_CHECKING:
    import pandas as pd

WINDOW = 7
"""How many earlier periods the latest is tested against, by default."""
ALARM_LEVEL = 0.04
"""A little under the 5% of false alarms that is promised, since the p-values are themselves sampled."""
FIRST_DRAWS, DRAWS = 1000, 20_000
PLAINLY_NOISE = 0.15
"""When no p-value is below this after the first draws, more draws cannot change the answer."""
OUTLIERS = 3
"""This many conversations count for no more than the next, so that a stuck one cannot hide a rise."""
POLICY_WEIGHT = 3
"""A breach of policy is rare and grave, so each of its reasons gets this many shares of the false alarms."""
MOST_UNJUDGED = 0.1
Kind = Literal["turn", "stage", "reason", "doubt", "rubric"]


class Measure(NamedTuple):
    """Something that can go wrong in a turn."""

    kind: Kind
    name: str
    """`failed` or `erred`; a stage; `STAGE/REASON`; or `rubric:NAME`."""

    def __str__(self) -> str:
        return self.name + {"doubt": " (doubt)", "rubric": " (broken)"}.get(self.kind, "")


FAILED, ERRED = Measure("turn", "failed"), Measure("turn", "erred")
ALWAYS_SHOWN = (FAILED, *(Measure("stage", stage) for stage in STAGES))


class Example(NamedTuple):
    turn: tuple[str, int, int]
    explanation: str


@dataclass(slots=True)
class ConversationCounts:
    turns: int = 0
    faults: Counter[Measure] = field(default_factory=Counter)
    """The turns that have each."""


class Period:
    """The counts of one night, day or run. No turn is kept."""

    def __init__(self, name: str, turns: Iterable[ScoredTurn] = ()) -> None:
        self.name = name
        self.conversations: dict[object, ConversationCounts] = {}
        self.outcomes: Counter[str] = Counter()
        self.judged_stages: set[Stage] = set()
        self.examples: dict[Measure, Example] = {}
        self._rubric_outcomes: dict[str, Counter[str]] = {}
        self._rubric_sentences: dict[str, set[str]] = {}
        for scored in turns:
            self.add(scored)

    def add(self, scored: ScoredTurn) -> None:
        counts = self.conversations.setdefault(conversation_of(scored.turn), ConversationCounts())
        counts.turns += 1
        scores = scored.scores
        self.outcomes[scores.outcome] += 1
        self.judged_stages.update(
            stage for stage, it in scores.stages.items() if it.verdict in ("pass", "fail")
        )
        for measure, explanation in _faults(scored).items():
            counts.faults[measure] += 1
            self.examples.setdefault(measure, Example(scored.turn.key, explanation))
        for name, result in scored.rubrics.items():
            self._rubric_outcomes.setdefault(name, Counter())[result.outcome] += 1
            self._rubric_sentences.setdefault(name, set()).add(result.sentence)

    @property
    def turns(self) -> int:
        return sum(counts.turns for counts in self.conversations.values())

    @property
    def pass_rate(self) -> float | None:
        judged = self.outcomes["pass"] + self.outcomes["fail"]
        return self.outcomes["pass"] / judged if judged else None

    @property
    def rubrics(self) -> dict[str, set[str] | None]:
        """The wordings of each; None for one that was too often left unjudged to have a rate."""
        return {
            name: self._rubric_sentences[name] if seen["unjudged"] <= MOST_UNJUDGED * seen.total() else None
            for name, seen in self._rubric_outcomes.items()
        }


@dataclass(frozen=True)
class Rate:
    """The share of turns that have a fault, with its 95% interval."""

    rate: float
    low: float
    high: float
    count: int
    turns: int
    conversations: int
    """Those with at least one such turn."""


@dataclass(frozen=True)
class Series:
    measure: Measure
    rates: list[Rate]
    """One for each period."""
    before: Rate
    """Over the earlier periods that the latest is tested against."""
    p_value: float
    """For a rise in the latest period, corrected for testing every measure."""

    @property
    def rose(self) -> bool:
        return self.p_value <= ALARM_LEVEL


class Trend:
    """Each stage's and each reason's rate by period, and whether any rose in the latest.

    Attributes:
        periods: Oldest first.
        earlier: Those that the latest is tested against.
        series: The rates of the whole turn, each stage, and each reason, doubt and rubric that occurred.
        notes: What a reader must know before trusting the figures.
    """

    def __init__(self, periods: Sequence[Period], window: int = WINDOW, notes: Iterable[str] = ()) -> None:
        if window < 1:
            raise BadInputError(f"the window is at least 1 period, not {window}")
        if len(periods) < 2:
            found = f"only {periods[0].name}" if periods else "none"
            raise BadInputError(f"a trend needs two or more runs, logs or days, and there is {found}")
        self.periods = list(periods)
        self.latest = periods[-1]
        self.earlier = self.periods[-1 - window : -1]
        self.notes = list(notes)
        measures = self._measures()
        tables = [_table(period, measures) for period in periods]
        before = np.concatenate(tables[-1 - window : -1])
        weights = [POLICY_WEIGHT if it.name.startswith("admission/") else 1 for it in measures]
        p_values = rise_test(before, tables[-1], weights)
        self.series = [
            Series(measure, [_rate(table, column) for table in tables], _rate(before, column), float(p_value))
            for column, (measure, p_value) in enumerate(zip(measures, p_values, strict=True), 1)
        ]

    @property
    def rises(self) -> list[Series]:
        """Those beyond noise. Reasons come first, since they say most, and then the surest."""
        risen = [series for series in self.series if series.rose]
        return sorted(risen, key=lambda it: (it.measure.kind in ("turn", "stage"), it.p_value))

    @property
    def never_judged(self) -> list[Stage]:
        """The stages whose rate of 0 says nothing, such as admission with no policy."""
        return [stage for stage in STAGES if not any(stage in it.judged_stages for it in self.periods)]

    def to_frame(self) -> "pd.DataFrame":
        """A row for each measure and period. `rose` is true only in the latest period."""
        import pandas as pd

        rows = []
        for series in self.series:
            for period, rate in zip(self.periods, series.rates, strict=True):
                rose = series.rose and period is self.latest
                rows.append({"period": period.name, **series.measure._asdict(), **asdict(rate), "rose": rose})
        return pd.DataFrame(rows)

    def data(self) -> Json:
        """What `evalkit trend --json` prints."""
        return {
            "alarm": bool(self.rises),
            "rises": [str(series.measure) for series in self.rises],
            "periods": [
                {
                    "name": period.name,
                    "conversations": len(period.conversations),
                    "turns": period.turns,
                    "pass_rate": period.pass_rate,
                }
                for period in self.periods
            ],
            "measures": [
                {
                    **series.measure._asdict(),
                    "rates": [asdict(rate) for rate in series.rates],
                    "before": asdict(series.before),
                    "p_value": series.p_value,
                    "rose": series.rose,
                }
                for series in self.series
            ],
            "never_judged": self.never_judged,
            "notes": self.notes,
        }

    def __repr__(self) -> str:
        rises = ", ".join(str(series.measure) for series in self.rises) or "nothing"
        return f"<Trend of {len(self.periods)} periods: {rises} rose in {self.latest.name}>"

    def _measures(self) -> list[Measure]:
        seen = {measure for period in self.periods for measure in period.examples}
        wordings = [period.rubrics for period in (*self.earlier, self.latest)]
        for name in sorted({name for period in self.periods for name in period.rubrics}):
            latest = wordings[-1].get(name)
            if latest and all(each.get(name) == latest for each in wordings):
                seen.add(Measure("rubric", RUBRIC + name))
            else:
                seen.discard(Measure("rubric", RUBRIC + name))
                self.notes.append(f"The rubric {name} is left out: it was not judged alike in every period.")
        return sorted(seen.union(ALWAYS_SHOWN), key=_display_order)


def conversation_of(turn: Turn) -> object:
    """What the turns that are alike have in common. The repetitions of a case are alike too."""
    return turn.source.session or (turn.source.file, turn.case_id)


def rise_test(before: NDArray[np.int64], latest: NDArray[np.int64], weights: Sequence[float]) -> Floats:
    """For each measure, a one-sided p-value that is corrected for testing them all.

    A row is a conversation: its turns, then how many of them have each fault. If nothing changed, the latest
    conversations are a random draw from all the rows. Drawing whole rows keeps the turns of a conversation
    together, and the measures too. `weights` are the measures' shares of the false alarms that are allowed.
    """
    rows = np.concatenate([before, latest])
    if len(rows) > OUTLIERS:
        rows = np.minimum(rows, np.maximum(np.sort(rows, axis=0)[-1 - OUTLIERS], 1))
    rates = rows[:, 1:].sum(axis=0) / rows[:, 0].sum()
    # Most conversations have the same few rows, so a draw is only a count of each kind.
    kinds, kind_of, sizes = np.unique(rows, axis=0, return_inverse=True, return_counts=True)
    turns = kinds[:, :1]
    excess = kinds[:, 1:] - turns * rates
    all_squares = sizes @ excess**2

    def standardised(drawn: NDArray[np.int64]) -> Floats:
        """By each side's own spread, which differs when conversations have become longer."""
        taken = drawn.astype(float)
        share = taken @ turns / (sizes @ turns)
        squares = taken @ excess**2
        variance = (1 - share) ** 2 * squares + share**2 * (all_squares - squares)
        scores: Floats = taken @ excess / np.sqrt(np.maximum(variance, 1e-12))
        return scores.round(9)  # so that equal scores tie

    statistics = [standardised(np.bincount(kind_of.ravel()[len(before) :], minlength=len(kinds))[None])]
    faster: Literal["count", "marginals"] = "count" if len(latest) < 10 * len(kinds) else "marginals"
    random = np.random.default_rng(0)
    for draws in (FIRST_DRAWS, DRAWS - FIRST_DRAWS):
        for _ in range(draws // FIRST_DRAWS):
            drawn = random.multivariate_hypergeometric(sizes, len(latest), FIRST_DRAWS, faster)
            statistics.append(standardised(drawn))
        p_values = _corrected_p_values(np.concatenate(statistics), weights)
        if p_values.min() > PLAINLY_NOISE:
            break
    return p_values


def _corrected_p_values(statistics: Floats, weights: Sequence[float]) -> Floats:
    """The first row is what was observed, and the others are draws.

    Each measure is ranked among its own draws, and held to the best rank of any measure in a draw (Westfall
    and Young). That charges nothing for a measure that is too rare ever to stand out.
    """
    ranks = np.empty(statistics.shape)
    for column, values in enumerate(statistics.T):
        ranks[:, column] = (len(values) - np.searchsorted(np.sort(values), values)) / weights[column]
    best = np.sort(ranks.min(axis=1))
    p_values: Floats = np.searchsorted(best, ranks[0], side="right") / len(best)
    return p_values


def _rate(table: NDArray[np.int64], column: int) -> Rate:
    """Wilson's interval, over as many independent turns as these conversations are worth."""
    turns, counts = table[:, 0], table[:, column]
    total, count, conversations = int(turns.sum()), int(counts.sum()), len(table)
    rate = count / total
    # At worst a conversation's turns all go the same way. That is assumed until enough have been seen not to.
    worst = float((turns**2).sum()) / total
    affected = min(np.count_nonzero(counts), np.count_nonzero(turns - counts))
    seen = float(((counts - rate * turns) ** 2).sum()) / (total * rate * (1 - rate)) if affected else 0.0
    inflation = (affected * seen + 2 * worst) / (affected + 2)
    effective = total / max(inflation, 1) if conversations > 1 else 1
    return Rate(rate, *rate_interval(rate, effective), count, total, int(np.count_nonzero(counts)))


def _table(period: Period, measures: list[Measure]) -> NDArray[np.int64]:
    columns = {measure: column for column, measure in enumerate(measures, 1)}
    table = np.zeros((len(period.conversations), 1 + len(measures)), np.int64)
    for row, counts in enumerate(period.conversations.values()):
        table[row, 0] = counts.turns
        for measure, turns in counts.faults.items():
            if measure in columns:
                table[row, columns[measure]] = turns
    return table


def _faults(scored: ScoredTurn) -> dict[Measure, str]:
    """Each with its explanation. Every finding counts, so that a surer one at its stage cannot hide it."""
    scores = scored.scores
    faults: dict[Measure, str] = {}
    for stage, verdict in scores.stages.items():
        if verdict.verdict == "error":
            faults.setdefault(ERRED, verdict.explanation)
        elif verdict.verdict == "fail":
            faults.setdefault(FAILED, verdict.explanation)
            faults[Measure("stage", stage)] = verdict.explanation
            faults[Measure("reason", f"{stage}/{verdict.reason}")] = verdict.explanation
        for finding in verdict.findings:
            if finding.level != "cleared":
                kind: Kind = "doubt" if finding.level == "doubt" else "reason"
                faults.setdefault(Measure(kind, f"{stage}/{finding.reason}"), finding.explanation)
    for name, result in scored.rubrics.items():
        if result.outcome == "fail":
            faults[Measure("rubric", RUBRIC + name)] = result.explanation
    return faults


def _display_order(measure: Measure) -> tuple[int, bool, str, str]:
    """The whole turn, then each stage with its reasons and doubts, then the rubrics."""
    if measure.kind == "turn":
        return -1, measure == ERRED, "", ""
    if measure.kind == "rubric":
        return len(STAGES), False, measure.name, ""
    position = next(at for at, stage in enumerate(STAGES) if stage == measure.name.partition("/")[0])
    return position, measure.kind == "doubt", measure.name, measure.kind
