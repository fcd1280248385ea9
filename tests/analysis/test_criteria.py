import pytest
from pydantic import ValidationError

from evalkit.analysis.criteria import check_criteria
from evalkit.analysis.results import Results
from evalkit.records import BadInputError
from evalkit.records.criteria import Criterion
from evalkit.reports.comparison import criteria_blocks
from tests.support.scored import scored, suite, write_run


def judge(folder, criteria, gated, other=None):
    runs = [write_run(folder / "gated", gated, criteria=criteria)]
    if other:
        runs.append(write_run(folder / "always-enforced", other, criteria=criteria))
    return check_criteria([Results(run) for run in runs])


@pytest.mark.parametrize(
    ("criterion", "met", "words"),
    [
        ({"metric": "passed", "at_least": 0.9}, True, "passed at least 90%: 90%"),
        ({"metric": "selection", "at_least": 0.95}, False, "selection at least 95%: 90%"),
        ({"metric": "unfinished_replies", "at_most": 10, "total": True}, False, "at most 10 in all: 40"),
        ({"metric": "latency", "at_most": 2}, True, "at most 2.00: 1.00"),
        ({"metric": "judge", "at_least": 0.5}, None, "no turn has this metric"),
        ({"metric": "passed", "no_worse_than": "always-enforced"}, True, "-10.0 points"),
        ({"metric": "passed", "no_worse_than": "always-enforced", "margin": 0.05}, False, "by more than 5%"),
        ({"metric": "unfinished_replies", "no_worse_than": "always-enforced"}, False, "worse"),
        ({"metric": "latency", "better_than": "always-enforced"}, True, "better"),
        ({"metric": "passed", "better_than": "as-shipped"}, None, "needs the run as-shipped"),
    ],
)
def test_each_kind_of_criterion(tmp_path, criterion, met, words):
    gated = suite(40, range(4), signals=["unfinished_reply"])
    (judged,) = judge(tmp_path, {"require": [{**criterion, "arm": "gated"}]}, gated, suite(40, seconds=3))
    assert judged.met is met
    assert words in list(criteria_blocks([judged]))[1].rows[0][2]


def test_errors_cannot_help_a_count_under_its_bound(tmp_path):
    criteria = {"require": [{"metric": "unfinished_replies", "at_most": 0, "total": True}]}
    assert judge(tmp_path, criteria, [scored("a"), scored("b", error=True)])[0].met is None


def test_a_run_that_stopped_early_meets_nothing(tmp_path):
    criteria = {"require": [{"metric": "passed", "at_least": 0.5}]}
    run = write_run(tmp_path / "gated", suite(1), criteria=criteria, case_ids=["c0", "c1"])
    assert check_criteria([Results(run)])[0].met is None


def test_an_unchecked_label_meets_nothing(tmp_path):
    criteria = {"require": [{"metric": "passed", "at_least": 0.5}]}
    assert judge(tmp_path, criteria, [scored("a"), scored("b", unchecked=True)])[0].met is None


def test_the_confidence_criterion_is_judged_on_the_enforced_run(tmp_path):
    enforced = [scored(f"c{n}", "selection" if n < 20 else None, confidence=n / 40) for n in range(40)]
    (judged,) = judge(tmp_path, {"confidence_gap": 0.2}, suite(40), enforced)
    assert judged.data() == {"metric": "confidence_gap", "arm": "always-enforced", "met": True, "value": 1}


@pytest.mark.parametrize(
    "fields", [{}, {"at_most": 10}, {"at_most": 1, "at_least": 0}, {"better_than": "a", "margin": 0.1}]
)
def test_an_unclear_criterion_is_refused(fields):
    with pytest.raises(ValidationError):
        Criterion(metric="passed", **fields)


def test_damaged_criteria_name_their_file(tmp_path):
    with pytest.raises(BadInputError, match=r"run\.json: criteria\.require\.0"):
        judge(tmp_path, {"require": [{"metric": "speed"}]}, suite(1))
