import pytest

from evalkit.analysis.calibration import calibrate
from evalkit.records import BadInputError, Decision, Step
from tests.support.scored import scored, suite, write_run


def routed(cases, passes, *, repetitions=1, confidence=None, **options):
    """Case n has confidence n / cases, and passes when `passes(n)`."""
    return [
        scored(
            f"c{n}",
            None if passes(n) else "selection",
            repetition=repetition,
            confidence=n / cases if confidence is None else confidence,
            **options,
        )
        for n in range(cases)
        for repetition in range(1, repetitions + 1)
    ]


@pytest.fixture
def calibrated(tmp_path):
    def build(shipped, enforced, *gated, **info):
        runs = (
            write_run(tmp_path / "as-shipped", shipped),
            write_run(tmp_path / "always-enforced", enforced, **info),
        )
        return calibrate(*runs, *gated)

    return build


def test_the_threshold_is_where_the_router_starts_to_beat_the_model(calibrated):
    found = calibrated(suite(100, range(0, 100, 3)), routed(100, lambda n: n >= 60))
    assert found.predictive
    assert 0.58 <= found.threshold <= 0.6
    assert found.curve[0.6] == pytest.approx(
        {"passed": 0.8, "unfinished_replies": 0, "fallback_share": 0.6, "latency": 1 + 0.6 * 0.25}
    )
    assert [band.failure_rate for band in found.prediction.bands] == [1, 1, 1, 0, 0]


def test_the_fallback_counts_so_a_model_that_is_always_right_gets_every_doubtful_turn(calibrated):
    found = calibrated(suite(100), routed(100, lambda n: n >= 40 and n != 90))
    assert found.threshold > 0.9


def test_the_expected_result_is_not_from_the_cases_it_was_chosen_on(calibrated):
    found = calibrated(suite(100, range(50, 100)), routed(100, lambda n: n >= 50))
    assert found.curve[found.threshold]["passed"] == 1
    assert found.recommendation.expected["passed"] < 1


@pytest.mark.parametrize(
    "enforced",
    [
        routed(90, lambda n: n % 2),
        routed(90, lambda n: n < 45),
        routed(90, lambda n: n >= 45, confidence=0.8),
    ],
    ids=["unrelated", "backwards", "one confidence, failures first"],
)
def test_no_threshold_when_confidence_does_not_predict_failure(calibrated, enforced):
    found = calibrated(suite(90), enforced).data()
    assert (found["predictive"], found["threshold"], found["cases_needed"]) == (False, None, None)


def test_repetitions_do_not_make_up_for_too_few_cases(calibrated):
    found = calibrated(suite(9, repetitions=20), routed(9, lambda n: n > 4, repetitions=20))
    assert (found.threshold, found.prediction.cases_needed) == (None, 30)


def test_a_gap_within_noise_asks_for_more_cases(calibrated):
    found = calibrated(suite(30), routed(30, lambda n: n % 2 or n in (20, 22)))
    assert found.prediction.gap == 0.2
    assert found.threshold is None
    assert found.prediction.cases_needed > 100


def test_the_criterion_stored_with_the_run_is_the_one_used(calibrated):
    enforced = routed(90, lambda n: n >= 30 or n % 2)
    assert not calibrated(suite(90), enforced, criteria={"confidence_gap": 0.6}).predictive


def test_a_turn_is_one_point_at_its_lowest_confidence(calibrated):
    enforced = routed(60, lambda n: n >= 30)
    for item in enforced:
        item.turn.steps.append(
            Step(decision=Decision(router="r", choice="x", confidence=1, pin="tool_choice"))
        )
    found = calibrated(suite(60, range(0, 60, 2)), enforced)
    assert (found.prediction.turns, found.prediction.gap) == (60, 1)
    assert found.recommendation.mixed_share == pytest.approx(0.5, abs=0.02)


def test_the_estimate_is_checked_against_a_gated_run(calibrated, tmp_path):
    gated = write_run(tmp_path / "gated", routed(100, lambda n: n >= 30, threshold=0.5), {"threshold": 0.5})
    (check,) = calibrated(suite(100), routed(100, lambda n: n >= 50), gated).checks
    assert (check.estimated["passed"], check.actual["passed"], check.actual["fallback_share"]) == (
        1,
        0.7,
        0.5,
    )
    assert check.passed.excludes_zero


def test_missing_runs_and_confidences_are_named(calibrated, tmp_path):
    with pytest.raises(BadInputError, match="one as-shipped and one always-enforced"):
        calibrate(write_run(tmp_path / "gated", suite(2)))
    with pytest.raises(BadInputError, match="no turn has both a router's confidence"):
        calibrated(suite(2), suite(2))
