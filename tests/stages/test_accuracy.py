"""A floor under the no-judge figures, on the model-labelled turns in experiments/accuracy/written."""

import pytest

from experiments.accuracy.benchmark import written

FLOORS = {  # good turns doubted at most, by kind of agent; faults flagged at least, of all
    "tuning": ({"customer_service": 18, "long_run": 14}, 44),
    "held-out": ({"customer_service": 9, "long_run": 9}, 35),
}


@pytest.mark.parametrize("part", FLOORS)
def test_the_checks_are_no_less_accurate_than_the_manual_says(part):
    most_doubted, fewest_flagged = FLOORS[part]
    figures = written(part)
    for kind, good in figures["good_turns"].items():
        assert good["failed_by_a_heuristic"] == 0
        assert good["failed"]["count"] <= 2  # turns whose last call did return an error
        assert good["doubted"]["count"] <= most_doubted[kind], good["doubts"]
    assert sum(fault["count"] for fault in figures["faults"].values()) >= fewest_flagged
