"""The links that the real command prints, opened in Chromium."""

import re
import subprocess
import sys

import pytest

from evalkit.phoenix.links import turn_link
from evalkit.runs.folder import Run
from tests.support.phoenix import make_run, use_home
from tests.support.provider import StandIn
from tests.support.scored import scored


def links_of(*words):
    """By label. Of several runs' filters, the last run's."""
    output = subprocess.check_output([sys.executable, "-m", *words], text=True)
    return dict(re.findall(r"^(.+?)(?: \(\d+\))?: (http\S+)$", output, re.MULTILINE))


def turns_shown(page, url):
    page.goto(url)
    names = page.locator("tbody tr a", has_text=" · ")
    names.first.wait_for()
    return sorted(names.all_inner_texts())


@pytest.fixture(scope="module")
def study(browser, phoenix_home, tmp_path_factory):
    """Two commands: two variants, then the third."""
    out = tmp_path_factory.mktemp("study")
    with StandIn() as provider, pytest.MonkeyPatch.context() as patch:
        use_home(patch, phoenix_home[0])
        for name, value in provider.env.items():
            patch.setenv(name, value)
        command = ["evalkit.experiment", "--sample", "8", "--repetitions", "1"]
        links_of(*command, "--variant", "always-enforced", "--variant", "as-shipped", "--out", out / "first")
        links = links_of(*command, "--variant", "gated", "--out", out / "second")
        run = Run(out / "second" / "gated")
        return run, links | {"Turn": turn_link(run, next(iter(run)).turn)}


def test_three_variants_stand_side_by_side(page, study):
    page.goto(study[1]["Compare as-shipped, always-enforced, gated"])
    page.locator("tbody tr", has_text="6_grounding").first.wait_for()
    headers = [text.split()[0] for text in page.locator("thead th").all_inner_texts() if text.strip()]
    assert headers[-3:] == ["as-shipped", "always-enforced", "gated"]
    row = page.locator("tbody tr").first.inner_text()
    assert [row.count(name) for name in ("1_discovery", "6_grounding", "judge", "passed")] == [3] * 4


def test_the_filter_shows_exactly_the_failed_turns_of_its_run(page, study):
    run, links = study
    failed = sorted(f"{item.turn.case_id} · gated" for item in run if item.scores.outcome == "fail")
    assert 0 < len(failed) < 8
    assert turns_shown(page, links["Failed"]) == failed


def test_a_turns_link_opens_its_trace(page, study):
    run, links = study
    page.goto(links["Turn"])
    page.get_by_text("route: decisions").first.wait_for()
    assert page.get_by_text(f"{next(iter(run)).turn.case_id} · gated").count()


def test_a_recorded_run_of_long_ago_still_shows(page, phoenix_home, monkeypatch, tmp_path):
    use_home(monkeypatch, phoenix_home[0])
    turns = [scored("unsure", confidence=0.2, started=1.6e9), scored("sure", confidence=0.9, started=1.6e9)]
    run = make_run(tmp_path / "gated", turns, suite="old", recorded=True, started=1.6e9, id='it\'s "odd"')
    links = links_of("evalkit", "publish", run.path)
    assert "Compare gated (recorded)" in links
    assert turns_shown(page, links["Low confidence"]) == ["unsure · gated"]
