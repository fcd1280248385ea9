"""The shipped studies are whole, and their verdicts are those of the present checks."""

from pathlib import Path

import pytest

from evalkit.runs.folder import find_runs
from evalkit.runs.study import read_study
from evalkit.suites import load_suite

STUDIES = Path(__file__).parents[2] / "experiments" / "studies"


@pytest.mark.parametrize("file", sorted(STUDIES.glob("*.yaml")), ids=lambda file: file.stem)
def test_a_recorded_study_is_whole_and_is_scored_as_it_would_be_today(file):
    arms, criteria = read_study(file, {})
    runs = find_runs([file.with_suffix("")])
    assert [run.info.name for run in runs] == [arm.label for arm in arms]
    for run, arm in zip(runs, arms, strict=True):
        assert run.info.recorded and run.info.criteria == criteria.data()
        assert run.info.provenance.cases_hash == load_suite(arm.suite).hashes["cases"]
        assert sorted(scored.turn.case_id for scored in run) == sorted(run.info.case_ids)
        scorer = load_suite(arm.suite).scorer
        for scored in run:
            assert scorer.score(scored.turn, scored.case).failed_stage == scored.scores.failed_stage
