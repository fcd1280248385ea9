"""The links that the real command prints, opened in Chromium on a screen of 1280 by 800."""

import re
import subprocess
import sys

import pytest

from evalkit.phoenix.links import turn_link
from evalkit.runs.folder import Run
from tests.support.phoenix import Stored, make_run, published, use_home, wait_until
from tests.support.provider import StandIn
from tests.support.scored import scored


def links_of(*words):
    """By label, without its count."""
    output = subprocess.check_output([sys.executable, "-m", *words], text=True)
    return dict(re.findall(r"^(.+?)(?: \(\d+\))?: (http\S+)$", output, re.MULTILINE))


def spans_shown(page, url):
    page.goto(url)
    names = page.locator("tbody tr a", has_text=" · ")
    names.first.wait_for()
    return sorted(names.all_inner_texts())


def on_screen(element):
    element.wait_for()
    box = element.bounding_box()
    return box["x"] + box["width"] <= 1280 and box["y"] + box["height"] <= 800


@pytest.fixture(scope="module")
def study(browser, phoenix_home, tmp_path_factory):
    """Two commands on a sample of the cases: two variants, then the third."""
    out = tmp_path_factory.mktemp("study")
    with StandIn() as provider, pytest.MonkeyPatch.context() as patch:
        use_home(patch, phoenix_home[0])
        for name, value in provider.env.items():
            patch.setenv(name, value)
        command = ["evalkit.experiment", "--sample", "8", "--repetitions", "1"]
        links_of(*command, "--variant", "always-enforced", "--variant", "as-shipped", "--out", out / "first")
        links = links_of(*command, "--variant", "gated", "--out", out / "second")
        runs = [Run(out / "first" / "as-shipped"), Run(out / "first" / "always-enforced")]
        runs.append(Run(out / "second" / "gated"))
        links["Turn"] = turn_link(runs[-1], next(iter(runs[-1])).turn)
        # Other tests may have published runs of these names, which gives these a number.
        return runs, {re.sub(r" \(\d+\)", "", label): url for label, url in links.items()}


def test_the_compare_link_opens_on_every_pass_rate_and_its_grid_has_the_sample_alone(page, study):
    runs, links = study
    page.goto(links["Compare as-shipped, always-enforced, gated"])
    assert on_screen(page.get_by_text("0_passed")) and on_screen(page.get_by_text("1_discovery"))
    card = page.locator("main").last.inner_text().partition("0_passed")[2].partition("1_discovery")[0]
    rates = [sum(item.scores.outcome == "pass" for item in run) / 8 for run in runs]
    shown = [float(number) for number in re.findall(r"^\d\.\d+$|^[01]$", card, re.MULTILINE)]
    assert shown == pytest.approx(rates, abs=0.011)

    page.get_by_text("Grid", exact=True).click()
    page.locator("tbody tr", has_text="6_grounding").first.wait_for()
    assert page.get_by_text("No Run").count() == 0


def test_each_row_of_the_failed_link_shows_that_it_failed_where_and_why(page, study):
    (*_, run), links = study
    failed = []
    for item in run:
        if stage := item.scores.failed_stage:
            failed.append([f"{stage}: {item.scores.stages[stage].reason}", item.turn.case_id])
    assert 0 < len(failed) < 8
    assert [name.split(" · ")[:2] for name in spans_shown(page, links["gated, Failed"])] == sorted(failed)
    assert page.locator("tbody tr [aria-label='ERROR']").count() == len(failed)
    assert on_screen(page.locator("tbody tr a", has_text=" · ").last)
    assert page.locator("thead th", has_text="output").bounding_box()["x"] < 1080
    assert not page.get_by_text("Total Traces").is_visible()  # the panel that would cover the explanation


def test_a_turns_link_opens_its_trace(page, study):
    (*_, run), links = study
    page.goto(links["Turn"])
    page.get_by_text("route: decisions").first.wait_for()
    assert page.get_by_text(f"{next(iter(run)).turn.case_id} · gated").count()


def test_a_recorded_run_of_long_ago_still_shows(page, phoenix_home, monkeypatch, tmp_path):
    use_home(monkeypatch, phoenix_home[0])
    turns = [scored("unsure", confidence=0.2, started=1.6e9), scored("sure", confidence=0.9, started=1.6e9)]
    run = make_run(tmp_path / "gated", turns, suite="old", recorded=True, started=1.6e9, id='it\'s "odd"')
    links = links_of("evalkit", "publish", run.path)
    assert "Compare gated (recorded)" in links
    assert spans_shown(page, links["gated (recorded), Low confidence"]) == ["unsure · gated"]


def test_review_heads_the_form_and_edits_made_there_survive_publishing(
    page, phoenix, embedded_phoenix, tmp_path
):
    failing = scored("a", "selection")
    run = make_run(tmp_path / "gated", [failing], suite="edited")
    result = published(phoenix, run)

    def edited():
        rows = [row for row in Stored(result).annotations if row["annotator_kind"] == "HUMAN"]
        return {
            row["name"]: (row["identifier"], row["result"]["label"], row["result"]["explanation"])
            for row in rows
        }

    page.goto(turn_link(run, failing.turn))
    page.get_by_role("button", name="Annotate this span").first.click()
    review, discovery = (
        page.get_by_role("button", name=re.compile(f" {name}$")) for name in ("review", "1_discovery")
    )
    assert on_screen(review) and review.bounding_box()["y"] < discovery.bounding_box()["y"]
    discovery.click()
    page.get_by_role("option", name="fail").click()
    wait_until(edited)
    page.get_by_role("button", name="explain").nth(2).click()
    page.get_by_role("textbox", name="Explanation").fill("Searching was fine here.")
    page.get_by_role("button", name="Save").click()
    wait_until(lambda: len(edited()) == 2)
    theirs = {
        "1_discovery": ("evalkit", "fail", None),
        "2_selection": ("evalkit", "fail", "Searching was fine here."),
    }
    assert edited() == theirs

    for server, item in ((embedded_phoenix, scored("a")), (phoenix, scored("a", "arguments"))):
        run.append(item)
        stored = Stored(published(server, run))
        assert stored.labels(stored.root("a"))["failed_stage"][0] == (item.scores.failed_stage or "none")
        assert edited() == theirs
