"""The report in a real browser, with the network off."""

import pytest

from evalkit.cli import main
from evalkit.records import Call, Step
from tests.support.scored import scored, write_run

MARKUP = "</script><img src=x onerror=\"document.title='ran'\"><a href='x'>'link</a>"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    odd = {"labels": {"tags": [MARKUP]}, "reply": MARKUP, "steps": [Step(calls=[Call(name=MARKUP)])]}
    shipped = [scored(f"c{n}", "arguments" if n % 4 == 0 else None) for n in range(40)]
    enforced = [scored(f"c{n}", "selection" if n < 15 else None, confidence=n / 40) for n in range(40)]
    write_run(folder / "as-shipped", [*shipped, scored(MARKUP, **odd)], name=MARKUP)
    write_run(folder / "always-enforced", [*enforced, scored(MARKUP, "grounding", **odd)])
    return folder


def open_report(page, folder):
    assert main(["report", str(folder)]) == 0
    problems = []
    page.context.set_offline(True)
    page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
    page.on("pageerror", problems.append)
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.goto((folder / "report.html").as_uri())
    page.wait_for_function("() => [...document.querySelectorAll('.chart')].every(chart => chart._fullLayout)")
    assert problems == []
    return page.locator(".chart:has(.main-svg)").evaluate_all(
        "charts => charts.map(chart => chart.dataset.name)"
    )


def test_a_comparison_draws_its_charts_and_opens_a_changed_case(page, study):
    assert open_report(page, study) == [
        "dropout",
        "differences",
        "bands",
        "threshold",
        "confusion",
        "confusion",
    ]
    drawn = page.locator("[data-name=dropout]").evaluate("chart => chart.data[1].y")
    assert drawn == pytest.approx([1, *[26 / 41] * 4, 25 / 41])
    assert "15" in page.locator("[data-name=confusion]").last.locator(".heatmap-label").all_text_contents()

    case = page.locator("details", has_text="c1: pass -> selection")
    failed_link = case.locator("tr.failed").first
    assert not failed_link.is_visible()
    case.locator("summary").click()
    assert failed_link.is_visible()
    assert "search" in failed_link.inner_text()

    assert page.locator("img, a[href='x'], svg a").count() == 0
    assert MARKUP in page.title()
    assert MARKUP in page.locator("[data-name=dropout] .legendtext").all_text_contents()


def test_one_run_has_its_own_report(page, study):
    assert open_report(page, study / "always-enforced") == ["dropout", "bands", "confusion"]
    assert page.locator("details").count() == 16


def test_runs_of_several_sizes_are_plotted_with_and_without_the_shortlist(page, tmp_path):
    for size, shortlist, failures in ((5, "", 0), (50, "", 3), (5, "bm25", 0), (50, "bm25", 1)):
        turns = [scored(f"c{n}", "selection" if n < failures else None) for n in range(4)]
        run = write_run(
            tmp_path / f"{size}{shortlist}", turns, variant="as-shipped", settings={"tool_count": size}
        )
        run.info.provenance.shortlist = shortlist
        run.save_info()
    assert open_report(page, tmp_path)[:3] == ["pressure"] * 3
    lines = page.locator("[data-name=pressure]").first.evaluate(
        "chart => chart.data.map(d => [d.name, d.x, d.y])"
    )
    assert lines == [["as-shipped, all tools", [5, 50], [1, 0.25]], ["as-shipped, bm25", [5, 50], [1, 0.75]]]
