import itertools
from math import comb

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalkit.analysis import statistics
from evalkit.analysis.baseline import failures_needed
from evalkit.analysis.results import pass_hat_k
from experiments.statistics import build_simulation, calibration_simulation, compare_simulation
from experiments.statistics import pass_hat_k as tau_bench

changes = st.lists(st.sampled_from([-1, -2 / 3, -1 / 3, 0, 1 / 3, 2 / 3, 1]), min_size=1, max_size=10)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(changes)
def test_the_p_value_is_the_one_found_by_trying_every_sign(values):
    sums = np.array(list(itertools.product([-1, 1], repeat=len(values)))) @ values
    exact = np.mean(np.abs(sums) >= abs(sum(values)) - 1e-9)
    assert statistics.sign_flip_test(np.array(values, float)[:, None])[0] == pytest.approx(exact, abs=0.015)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(changes)
def test_an_interval_holds_its_estimate_and_mirrors_when_the_runs_swap(values):
    low, high = statistics.rate_difference_interval(np.array(values))
    assert -1 <= low <= np.mean(values) <= high <= 1
    assert low < high
    assert statistics.rate_difference_interval(-np.array(values)) == pytest.approx((-high, -low))


def test_only_metrics_that_could_have_moved_are_charged_for():
    six = np.zeros((100, 1))
    six[:6] = 1
    noise = np.random.default_rng(0).normal(size=(100, 10))
    assert statistics.sign_flip_test(np.hstack([six, six, np.zeros((100, 10))]))[0] < 0.05
    assert statistics.sign_flip_test(np.hstack([six, noise]))[0] > 0.05


@pytest.mark.parametrize(("size", "t"), [(2, 12.706), (5, 2.776), (11, 2.228), (101, 1.984)])
def test_the_mean_interval_is_students(size, t):
    values = np.arange(size, dtype=float)
    _, high = statistics.mean_interval(values)
    assert (high - values.mean()) / (values.std(ddof=1) / size**0.5) == pytest.approx(t, rel=0.004)


def test_wilsons_interval():
    assert statistics.rate_interval(0.5, 100) == pytest.approx((0.4038, 0.5962), abs=1e-4)


def test_more_cases_and_less_noise_detect_less():
    noisy = np.tile([1.0, -1, 0, 0], 25)
    sizes = [statistics.detectable_difference(values) for values in (noisy, np.zeros(100), np.zeros(1000))]
    assert sizes == sorted(sizes, reverse=True)
    assert statistics.detectable_difference(np.zeros(4)) is None


def test_pass_hat_k_leaves_out_a_case_that_has_too_few_tries():
    assert pass_hat_k([[True, True, False], [True, True]]) == pytest.approx([5 / 6, 2 / 3, 0])


@pytest.mark.skipif(not tau_bench.DATA.exists(), reason="tau-bench's runs are not in ../shared/data")
def test_pass_hat_k_is_tau_benchs():
    assert tau_bench.reproduce(tau_bench.DATA) == tau_bench.PUBLISHED


def test_simulated_alike_runs_are_rarely_called_different():
    scenario = compare_simulation.Scenario("repeated", 40, (5, 5), case_luck=0.45)
    found = compare_simulation.simulate(scenario, 120)
    assert found["false_verdict"] < 0.1 < 0.2 < found["called_by_a_test_on_turns"]
    assert found["pass_rate_covered"] > 0.9


def test_a_simulated_useless_confidence_is_rarely_trusted():
    found = calibration_simulation.simulate(30, slope=0, trials=25)
    assert found["called_predictive"] < 0.1
    assert found["bias_held_out"] < found["bias_where_chosen"]


def test_the_test_of_one_case_is_fishers_on_the_lady_tasting_tea():
    assert [statistics.fisher_test(4 - n, 4, n, 4) * 70 for n in (4, 3, 0)] == pytest.approx([1, 17, 70])


@pytest.mark.parametrize(("baseline", "tests"), [(10, 1), (10, 100), (5, 25), (30, 2000)])
def test_no_failure_rate_makes_unchanged_cases_break_too_often(baseline, tests):
    def chance(failures, plays, rate):
        return comb(plays, failures) * rate**failures * (1 - rate) ** (plays - failures)

    for rate in np.linspace(0.01, 0.99, 50):
        broken = sum(
            chance(before, baseline, rate) * chance(now, 21, rate)
            for before in range(baseline + 1)
            for now in range(failures_needed(before, baseline, 21, tests) or 22, 22)
        )
        assert broken * tests <= 0.025


def test_a_simulated_build_catches_one_broken_case_and_seldom_fails_otherwise():
    broken = build_simulation.simulate(build_simulation.Scenario("", cases=30, broken_rate=0), 5)
    assert broken["named_the_broken_case"] == broken["failed"] == 1
    assert build_simulation.simulate(build_simulation.Scenario("", cases=30), 20)["failed"] <= 0.1
