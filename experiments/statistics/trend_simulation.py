"""How often `evalkit trend` raises its alarm, on simulated nights. `Trend` itself decides each one.

A turn has a fault when the sum of three normal terms passes that fault's limit: the conversation's difficulty
(shared by all faults), its proneness to this fault (shared by its turns) and the turn's own luck.
"""

import argparse
import json
from collections import Counter
from dataclasses import asdict, dataclass
from statistics import NormalDist

import numpy as np

from evalkit.analysis.trend import FAILED, ConversationCounts, Example, Measure, Period, Trend
from evalkit.records import STAGES

UNCONFIRMED = Measure("doubt", "admission/denied_but_executed")


@dataclass(frozen=True)
class Scenario:
    name: str
    conversations: tuple[int, ...] = (100,) * 8
    """In each night."""
    turns: tuple[float, float] = (3, 3)
    """The mean length of a conversation, in the earlier nights and in the latest."""
    reasons: int = 20
    """Of which every third is a doubt. The first is in 8% of turns, the second in 4%, the third in 2.7%..."""
    shared: float = 0.5
    """The share of the variance that the turns of a conversation have in common."""
    night_effect: float = 0
    """The standard deviation of a term that all of a night's conversations share."""
    unconfirmed: tuple[int, ...] = ()
    """Conversations with an unconfirmed write, in each night. The other faults then fall by a third."""
    second_reason_times: float = 1


UNCHANGED = [
    Scenario("2 nights of 40", (40, 40)),
    Scenario("3 nights of 100, single turns", (100,) * 3, (1, 1)),
    Scenario("8 nights of 100"),
    Scenario("8 nights of 100, 40 reasons", reasons=40),
    Scenario("3 nights of 60, 10 turns that are almost identical", (60,) * 3, (10, 10), shared=0.95),
    Scenario("3 nights of 1,000", (1000,) * 3),
    Scenario("300, 300 and then 20", (300, 300, 20)),
    Scenario("20, 20 and then 300", (20, 20, 300)),
]
OUTSIDE_THE_ASSUMPTION = [
    Scenario("conversations a third longer in the latest night", turns=(3, 4)),
    Scenario("conversations twice as long in the latest night", turns=(3, 6)),
    Scenario("every night's rates differ by about 10%", night_effect=0.04),
]
RISING = [
    *(
        Scenario(
            f"unconfirmed 1, 2, 10 in {size}, {turns} turns",
            (size,) * 3,
            (turns, turns),
            unconfirmed=(1, 2, 10),
        )
        for size in (40, 100, 300)
        for turns in (1, 3)
    ),
    Scenario("a reason goes from 4% to 8%, 8 nights of 100", second_reason_times=2),
    Scenario("a reason goes from 4% to 12%, 8 nights of 100", second_reason_times=3),
    Scenario("a reason goes from 4% to 8%, 8 nights of 300", (300,) * 8, second_reason_times=2),
]


def night(scenario: Scenario, number: int, random: np.random.Generator) -> Period:
    size, is_latest = scenario.conversations[number], number == len(scenario.conversations) - 1
    rates = 0.08 / np.arange(1, scenario.reasons + 1)
    if is_latest:
        rates[1] *= scenario.second_reason_times
        if scenario.unconfirmed:
            rates *= 2 / 3
    lengths = random.geometric(1 / scenario.turns[is_latest], size)
    by_conversation = 0.5 * random.normal(size=(size, 1)) + 0.75**0.5 * random.normal(size=(size, len(rates)))
    terms = scenario.shared**0.5 * np.repeat(by_conversation, lengths, axis=0)
    terms += (1 - scenario.shared) ** 0.5 * random.normal(size=terms.shape)
    terms += scenario.night_effect * random.normal()
    faults = terms < [NormalDist().inv_cdf(rate) for rate in rates]

    columns: dict[Measure, np.ndarray] = {}
    for position, turns in enumerate(faults.T):
        stage = STAGES[position % 5 + 1]
        measures = [Measure("reason", f"{stage}/{position}"), Measure("stage", stage), FAILED]
        if position % 3 == 2:
            measures = [Measure("doubt", f"{stage}/{position}")]
        for measure in measures:
            columns[measure] = columns.get(measure, False) | turns
    starts = np.cumsum(lengths) - lengths
    if scenario.unconfirmed:
        columns[UNCONFIRMED] = np.isin(np.arange(len(faults)), starts[: scenario.unconfirmed[number]])

    period = Period(str(number))
    period.conversations = {row: ConversationCounts(int(length)) for row, length in enumerate(lengths)}
    for measure, turns in columns.items():
        counts = np.add.reduceat(turns.astype(int), starts)
        for row in np.flatnonzero(counts):
            period.conversations[row].faults[measure] = int(counts[row])
            period.examples.setdefault(measure, Example(("", 1, 0), ""))
    return period


def simulate(scenario: Scenario, trials: int) -> dict[str, object]:
    """The share of alarms, and of the first night's intervals for two reasons that hold the true rate."""
    random = np.random.default_rng(1)
    true_rates = {"selection/0": 0.08, "grounding/9": 0.008}
    seen: Counter[str] = Counter()
    for _ in range(trials):
        trend = Trend([night(scenario, number, random) for number in range(len(scenario.conversations))])
        risen = [series.measure for series in trend.rises]
        seen["alarms"] += UNCONFIRMED in risen if scenario.unconfirmed else bool(risen)
        first = {series.measure.name: series.rates[0] for series in trend.series}
        for name, rate in true_rates.items():
            seen["covered"] += name not in first or first[name].low <= rate <= first[name].high
    shares = {"alarms": seen["alarms"] / trials, "coverage": seen["covered"] / trials / len(true_rates)}
    return {**asdict(scenario), "trials": trials, **shares}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    result = {
        "unchanged": [simulate(scenario, trials) for scenario in UNCHANGED],
        "outside_the_assumption": [simulate(scenario, trials // 2) for scenario in OUTSIDE_THE_ASSUMPTION],
        "rising": [simulate(scenario, trials // 5) for scenario in RISING],
    }
    print(json.dumps(result, indent=1))
