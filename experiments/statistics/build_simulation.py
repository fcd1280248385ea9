"""How often `evalkit test --baseline` catches one broken case, and how often it fails an unchanged agent.

Each trial draws a new baseline and a new run, and then the replays that evalkit asks for. The verdict is the
exit status from the code that the command runs, so all of its rules count. Plays are independent.
"""

import argparse
import json
import random
from dataclasses import asdict, dataclass, field
from functools import cache
from statistics import fmean

from evalkit.analysis.baseline import BaselineCheck
from evalkit.analysis.ci import CiDecision
from evalkit.analysis.metrics import RATES
from evalkit.analysis.results import CaseResults, Results, row_of
from evalkit.analysis.summary import Summary
from evalkit.records import STAGES, Case, RunInfo, ScoredTurn, Scores, Turn, Verdict
from evalkit.runs.baselines import REPETITIONS

WATCHED = "0"
"""The case that a scenario may break."""


@dataclass(frozen=True)
class Scenario:
    name: str
    flaky_rates: tuple[float, float] = (0.05, 0.95)
    """Each flaky case's pass rate is drawn evenly from this range."""
    flaky: int = 20
    cases: int = 100
    steady_rate: float = 1.0
    broken_rate: float | None = None
    """What one steady case's pass rate falls to."""
    baseline_repetitions: int = REPETITIONS
    repetitions: int = 1


SCENARIOS = [
    Scenario("unchanged"),
    *(Scenario(f"unchanged, flaky cases pass {p:.0%}", (p, p)) for p in (0.1, 0.3, 0.5, 0.7, 0.9)),
    Scenario("unchanged, steady cases pass 98%", steady_rate=0.98),
    Scenario("unchanged, 25 cases", cases=25),
    Scenario("unchanged, all 100 cases flaky", flaky=100),
    Scenario("unchanged, 3 repetitions in the build", repetitions=3),
    Scenario("unchanged, baseline of 3 repetitions", baseline_repetitions=3),
    Scenario("unchanged, baseline of 1 repetition", baseline_repetitions=1),
    Scenario("one case from 100% to 0%", broken_rate=0),
    Scenario("one case from 98% to 2%", steady_rate=0.98, broken_rate=0.02),
    Scenario("one case from 95% to 5%", steady_rate=0.95, broken_rate=0.05),
    Scenario("one case from 100% to 20%", broken_rate=0.2),
    Scenario("one case from 100% to 50%", broken_rate=0.5),
    Scenario("one case from 100% to 0%, baseline of 1 repetition", broken_rate=0, baseline_repetitions=1),
]


@cache
def play(case_id, repetition, passed):
    """A turn and its row. Each case fails at a stage of its own."""
    stages = dict.fromkeys(STAGES, Verdict(verdict="pass"))
    if not passed:
        stages[STAGES[int(case_id) % len(STAGES)]] = Verdict(verdict="fail", reason="simulated")
    turn = Turn(case_id=case_id, repetition=repetition, reply="Done.")
    scored = ScoredTurn(turn=turn, case=Case(id=case_id), checked=Scores(stages=stages))
    return scored, row_of(scored, RATES)


@dataclass
class MemoryRun:
    info: RunInfo
    plays: list = field(default_factory=list)


class MemoryResults(Results):
    """Made from rows that are worked out once, since reading turns would take most of the time."""

    def _read(self):
        self.cases = {}
        self.summary = Summary()
        for scored, row in self.run.plays:
            self.cases.setdefault(scored.turn.case_id, CaseResults(scored.case)).rows.append(row)
            self.summary.outcomes[row.outcome] += 1


def draw(rates, attempts, rng):
    return [play(case_id, repetition, rng.random() < rates[case_id]) for case_id, repetition in attempts]


def whole_run(rates, repetitions, rng):
    info = RunInfo(suite="s", variant="v", name="v", case_ids=list(rates), repetitions=repetitions)
    attempts = [(case_id, n + 1) for case_id in rates for n in range(repetitions)]
    return MemoryResults(MemoryRun(info, draw(rates, attempts, rng)))


def trial(scenario, rng):
    rates = {str(number): scenario.steady_rate for number in range(scenario.cases)}
    for number in range(scenario.cases - scenario.flaky, scenario.cases):
        rates[str(number)] = rng.uniform(*scenario.flaky_rates)
    baseline = whole_run(rates, scenario.baseline_repetitions, rng)
    if scenario.broken_rate is not None:
        rates[WATCHED] = scenario.broken_rate
    run = whole_run(rates, scenario.repetitions, rng)
    check = BaselineCheck(baseline, run)
    replays = MemoryRun(run.run.info)
    while wanted := check.next_replays():
        replays.plays += draw(rates, wanted, rng)
        check.replays = MemoryResults(replays)
    broken = {retest.case_id for retest in check.retests if retest.verdict == "broken"}
    return {
        "failed": CiDecision(run, [], check).status != 0,
        "failed_by_a_rate": bool(check.worse_rates),
        "named_the_broken_case": scenario.broken_rate is not None and WATCHED in broken,
        "replays": len(replays.plays),
    }


def simulate(scenario, trials, seed=0):
    rng = random.Random(seed)
    results = [trial(scenario, rng) for _ in range(trials)]
    return {key: round(fmean(result[key] for result in results), 4) for key in results[0]}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    trials = parser.parse_args().trials
    scenarios = [{**asdict(scenario), **simulate(scenario, trials)} for scenario in SCENARIOS]
    print(json.dumps({"trials": trials, "scenarios": scenarios}, indent=1))
