"""How often `evalkit compare` is wrong, on simulated runs whose repetitions are correlated.

A turn fails when the sum of three normal terms passes a limit: the case's difficulty (shared by both runs),
the case's luck in this run (shared by its repetitions) and the turn's own luck.
"""

import argparse
import json
from dataclasses import asdict, dataclass
from math import isnan
from statistics import NormalDist

import numpy as np

from evalkit.analysis.comparison import tested_differences
from evalkit.analysis.statistics import detectable_difference
from evalkit.records import STAGES

STAGE_SHARES = [0.05, 0.4, 0.25, 0.05, 0.05, 0.2]


@dataclass(frozen=True)
class Scenario:
    name: str
    cases: int = 100
    repetitions: tuple[int, int] = (3, 3)
    pass_rates: tuple[float, float] = (0.7, 0.7)
    difficulty: float = 0.5
    case_luck: float = 0.3
    """Shares of the variance; the rest is the turn's own."""
    extra_tokens: float = 0
    """A real difference in tokens and cost, which must not make other metrics look real."""


SCENARIOS = [
    Scenario("100 cases x 3"),
    Scenario("20 cases x 1", 20, (1, 1)),
    Scenario("300 cases x 3", 300),
    Scenario("100 cases x 10, repetitions almost identical", repetitions=(10, 10), case_luck=0.49),
    Scenario("100 cases x 3, 95% pass", pass_rates=(0.95, 0.95)),
    Scenario("100 cases, 3 against 1 repetition", repetitions=(3, 1), case_luck=0),
    Scenario("100 cases, 10 against 1, 95% pass", repetitions=(10, 1), pass_rates=(0.95, 0.95), case_luck=0),
    Scenario("100 cases x 3, tokens really differ", extra_tokens=200),
    Scenario("100 cases x 3, real gain of 15 points", pass_rates=(0.7, 0.85)),
    Scenario(
        "100 cases x 3, real gain of 3 points", pass_rates=(0.94, 0.97), difficulty=0.98, case_luck=0.01
    ),
]


def turns(scenario, side, shared, random):
    """Each metric for one run, by case and repetition; NaN where it is not judged."""
    difficulty, stage, length = shared
    shape = scenario.cases, scenario.repetitions[side]

    def noise(case_share, turn_share):
        return (
            random.normal(size=(shape[0], 1)) * case_share**0.5 + random.normal(size=shape) * turn_share**0.5
        )

    own = 1 - scenario.difficulty - scenario.case_luck
    strain = difficulty * scenario.difficulty**0.5 + noise(scenario.case_luck, own)
    failed = strain > NormalDist().inv_cdf(scenario.pass_rates[side])
    at = {name: failed & (stage == number) for number, name in enumerate(STAGES)}
    odd = np.arange(shape[0])[:, None] % 2 == 1
    tokens = 800 * np.exp(length + noise(0.02, 0.02)) + side * scenario.extra_tokens
    return {
        "passed": ~failed,
        **{name: ~at[name] for name in STAGES},
        "arguments": np.where(at["selection"], np.nan, ~at["arguments"]),
        "judge": ~failed ^ (noise(0.5, 0.5) > 1),
        "unnecessary_calls": at["selection"] & odd,
        "invalid_arguments": at["arguments"] & odd,
        "abstention": np.where(np.arange(shape[0])[:, None] % 5 == 0, ~failed, np.nan),
        "unfinished_replies": at["grounding"] & odd,
        "latency": 2 * np.exp(length + noise(0.05, 0.2)),
        "tokens": tokens,
        "cost": tokens * 1e-6,
    }


def by_case(values):
    rows = ([value for value in row if not isnan(value)] for row in np.asarray(values, float).tolist())
    return {str(case): row for case, row in enumerate(rows) if row}


def trial(scenario, random):
    size = scenario.cases, 1
    shared = random.normal(size=size), random.choice(6, size, p=STAGE_SHARES), random.normal(0, 0.4, size)
    a, b = (turns(scenario, side, shared, random) for side in (0, 1))
    found = tested_differences({name: (by_case(a[name]), by_case(b[name])) for name in a})
    gain = scenario.pass_rates[1] - scenario.pass_rates[0]
    unchanged = (
        {"latency"} if gain else found.keys() - ({"tokens", "cost"} if scenario.extra_tokens else set())
    )
    per_turn = (b["passed"].astype(float) - a["passed"]).ravel()
    return {
        "false_verdict": any(found[name].verdict != "within_noise" for name in unchanged),
        "pass_rate_covered": found["passed"].low <= gain <= found["passed"].high,
        "latency_covered": found["latency"].low <= 0 <= found["latency"].high,
        "pass_rate_called": found["passed"].verdict != "within_noise",
        "called_by_a_test_on_turns": abs(per_turn.sum()) > 1.96 * np.abs(per_turn).sum() ** 0.5,
    }


def simulate(scenario, trials, seed=0):
    random = np.random.default_rng(seed)
    results = [trial(scenario, random) for _ in range(trials)]
    return {key: round(float(np.mean([result[key] for result in results])), 4) for key in results[0]}


def power_at_detectable(scenario, trials):
    """How often a real gain is found when it is the size that two alike runs called detectable."""
    random, size = np.random.default_rng(1), (scenario.cases, 1)
    stated = []
    for _ in range(50):
        shared = random.normal(size=size), np.zeros(size), np.zeros(size)
        a, b = (turns(scenario, side, shared, random)["passed"].mean(axis=1) for side in (0, 1))
        stated.append(detectable_difference(b - a))
    gain, base = float(np.mean(stated)), scenario.pass_rates[0]
    gained = Scenario(**{**asdict(scenario), "pass_rates": (base, base + gain)})
    return {
        "name": scenario.name,
        "stated": round(gain, 3),
        "found": simulate(gained, trials)["pass_rate_called"],
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    steady = Scenario("100 cases x 1, deterministic", repetitions=(1, 1), difficulty=1, case_luck=0)
    result = {
        "trials": trials,
        "scenarios": [{**asdict(scenario), **simulate(scenario, trials)} for scenario in SCENARIOS],
        "detectable": [power_at_detectable(scenario, trials) for scenario in (SCENARIOS[0], steady)],
    }
    print(json.dumps(result, indent=1))
