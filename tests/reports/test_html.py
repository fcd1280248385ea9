"""The report in a real browser, with the network off."""

import json
import re

import pytest

from evalkit.cli import main
from evalkit.records import STAGES, Call, Exchange, Finding, History, Result, Step
from evalkit.records.verdict import Judgement, RubricJudgement, RubricVote, RubricVotes
from tests.support.scored import scored, suite, write_run

MARKUP = "</script><!--<img src=x onerror=\"document.title='ran'\"><a href='x'>'link</a> &#?\ud800"
LONG_NAME = "mcp__warehouse__inventory_reconciliation_lookup_by_location_and_stock_keeping_unit"
GO = """address => new Promise(done => {
    if (location.hash === address) return done();
    addEventListener("hashchange", () => done(), {once: true});
    location.hash = address;
})"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Two runs of 41 cases, twice each, with every kind of outcome."""
    folder = tmp_path_factory.mktemp("study")
    odd = {
        "labels": {"tags": [MARKUP]},
        "reply": MARKUP,
        "steps": [Step(calls=[Call(name=MARKUP + LONG_NAME)])],
    }
    shipped, enforced = [scored(MARKUP, **odd)], [scored(MARKUP, "grounding", **odd)]
    for n in range(40):
        for k in (1, 2):
            usual = {"repetition": k, "labels": {"tags": [f"tag{n % 3}"]}, "doubt": n % 8 == 0}
            shipped.append(scored(f"c{n}", "arguments" if n % 4 == 0 else None, **usual))
            fails = n < 15 or (n, k) == (17, 2)
            trouble = {"error": (n, k) == (38, 1), "unchecked": (n, k) == (39, 1)}
            enforced.append(
                scored(f"c{n}", "selection" if fails else None, confidence=n / 40, **usual, **trouble)
            )
    write_run(folder / "as-shipped", shipped)
    write_run(folder / "always-enforced", enforced)
    return folder


@pytest.fixture
def report(page):
    """Writes the report of some folders and opens it. The page may make no request and no error."""
    problems = []
    page.context.set_offline(True)
    page.on("request", lambda request: request.url.startswith("file:") or problems.append(request.url))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))

    def open_report(*folders, at=""):
        assert main(["report", *map(str, folders)]) == 0
        page.goto((folders[-1] / "report.html").as_uri() + at)

    yield open_report
    assert problems == []


def matches(page):
    return int(page.inner_text("#matches").split()[0].replace(",", ""))


def charts(page):
    return page.locator(".chart").evaluate_all("charts => charts.map(chart => chart.dataset.name)")


def test_it_opens_with_the_answer_and_draws_its_charts(page, report, study):
    report(study)
    assert page.locator("#overview > p").first.inner_text().startswith("No winner")
    assert charts(page) == ["outcomes", "differences", "confusion", "confusion", "bands", "threshold"]
    report(study / "always-enforced")
    assert charts(page) == ["outcomes", "bands", "confusion"]


def test_every_count_leads_to_as_many_turns(page, report, study):
    report(study)
    links = page.locator("#overview a[href^='#turns']").evaluate_all(
        "all => all.map(a => [a.hash, a.textContent])"
    )
    counts = {address: int(found[1]) for address, text in links if (found := re.match(r"(\d+)( |/|$)", text))}
    assert len(counts) > 40
    for address, expected in counts.items():
        page.evaluate(GO, address)
        assert matches(page) == expected, address


def test_every_failure_that_is_counted_can_be_opened_at_its_own_address(page, report, study):
    report(study, at="#turns?outcome=fail")
    addresses = page.locator("#rows a").evaluate_all("all => all.map(a => a.hash)")
    assert len(set(addresses)) == 20 + 32
    for address in addresses:
        page.evaluate(GO, address)
        assert page.locator("#detail .finding.fail").count() == 1
    page.reload()
    assert page.locator("#detail .finding.fail").is_visible()


def test_the_filters_and_the_search_combine_and_back_returns_to_them(page, report, study):
    report(study)
    page.click("text=All turns")
    for label, value, left in (
        ("Run", "always-enforced", 81),
        ("Failed stage", "selection", 31),
        ("Reason", "selection/wrong_tool", 31),
        ("Tool", "search", 31),
        ("Tag", "tag0", 10),
        ("Doubt", "grounding/unsupported_value", 2),
    ):
        page.get_by_label(label, exact=True).select_option(value)
        assert matches(page) == left
    page.locator("#rows a").first.click()
    page.click("text=Next")
    page.wait_for_selector("h2:has-text('repetition 2')")
    page.go_back()
    page.go_back()
    page.click("text=Clear")
    page.wait_for_selector("text=162 of 162 turns")
    page.get_by_label("Search").fill("C17 went WRONG")
    assert matches(page) == 1


def test_a_changed_case_shows_the_repetition_that_changed_side_by_side(page, report, study):
    report(study)
    page.click("summary:has-text('more changed')")
    page.locator("a[href^='#change']:text-is('c17')").click()
    page.wait_for_selector(".sides")
    before, after = page.locator(".sides .turn").all()
    assert "repetition 2" in after.locator("h2").inner_text()
    assert (before.locator(".finding").count(), after.locator(".finding.fail").count()) == (0, 1)
    assert before.bounding_box()["y"] == after.bounding_box()["y"]


def test_a_changed_conversation_shows_the_same_turn_of_both_runs(page, report, tmp_path):
    for study, failing in (("old", [0]), ("new", [0, 3])):
        turns = [
            scored("chat", "grounding" if n in failing else None, index=n, user=f"Question {n}")
            for n in range(5)
        ]
        write_run(tmp_path / study / "log", turns)
    report(tmp_path / "old/log", tmp_path / "new/log")
    page.click("a[href^='#change']")
    page.wait_for_selector(".sides")
    assert page.locator(".user .text").all_inner_texts() == ["Question 3"] * 2
    assert page.locator(".turn h2").all_inner_texts() == [
        "A: chat old/log, turn 3",
        "B: chat new/log, turn 3",
    ]


def test_a_turn_reads_as_a_conversation_with_its_quotations_highlighted(page, report, tmp_path):
    result = json.dumps({"id": 12345678901234567890, "rows": ["x" * 60] * 99, "note": "مستودع\nBristol"})
    reply = "First line.\nSecond line. " + "Filler. " * 500 + "It is at the  Leeds depot. " + "More. " * 200
    steps = [Step(calls=[Call(name="find", result=Result(text=result))])]
    earlier = History([Exchange(user="Hello there", reply="Hi")])
    turn = scored("c", user="أين طلبي A-1؟", steps=steps, reply=reply, history=earlier)
    finding = Finding(reason="contradicted", by="judge", quote="at the Leeds depot", against="Bristol")
    turn.checked.stages["grounding"] = turn.checked.stages["grounding"].with_findings([finding])
    report(write_run(tmp_path / "run", [turn]).path, at="#turn?case=c")

    assert "by the judge" in page.inner_text(".finding")
    assert page.inner_text(".reply mark.quote") == "at the  Leeds depot"
    assert page.inner_text(".call mark.against") == "Bristol"
    assert all(text in page.inner_text(".result") for text in ("12345678901234567890", "مستودع\nBristol"))
    assert page.inner_text(".reply .text").startswith("First line.\nSecond line.")
    assert len(page.inner_text(".reply .text")) < 1500
    page.click(".reply button")
    assert page.text_content(".reply .text") == reply
    first_letter, last_letter = page.locator(".user .text").evaluate(
        """text => [0, text.textContent.length - 1].map(at => {
            const range = new Range();
            range.setStart(text.firstChild, at);
            range.setEnd(text.firstChild, at + 1);
            return range.getBoundingClientRect().x;
        })"""
    )
    assert first_letter > last_letter
    page.click("summary:has-text('1 earlier')")
    page.wait_for_selector("text=Hello there")
    page.evaluate(GO, "#turns?q=مستودع")
    assert matches(page) == 1


def test_users_text_stays_text_and_long_names_fit_a_phone(page, report, study):
    page.set_viewport_size({"width": 360, "height": 700})
    report(study)
    change = page.locator("a[href^='#change']", has_text="onerror").evaluate("link => link.hash")
    for address in ("#overview", "#turns", change):
        page.evaluate(GO, address)
        page.locator("details").evaluate_all("all => all.forEach(fold => fold.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.locator("img, a[href='x']").count() == 0
    assert [text[:-1] for text in page.locator(".reply .text").all_text_contents()] == [MARKUP[:-1]] * 2


def test_no_success_is_drawn_that_did_not_happen(page, report, tmp_path):
    planned = {"case_ids": [f"c{n}" for n in range(10)]}
    write_run(tmp_path / "whole", suite(10, range(4), skip=["admission"]), **planned)
    write_run(tmp_path / "cut", suite(2), **planned)
    write_run(tmp_path / "erred", suite(10, error=True), **planned)
    report(tmp_path)
    green = page.locator(".bar").evaluate_all(
        "bars => bars.map(bar => (bar.querySelector('.swatch-pass')?.offsetWidth ?? 0) / bar.offsetWidth)"
    )
    assert green == pytest.approx([0.6, 0.2, 0], abs=0.01)
    assert "never judged: admission" in page.inner_text("[data-run=whole]")
    assert "8 did not run" in page.inner_text("[data-run=cut]")


def test_a_pressure_study_is_answered_and_plotted(page, report, tmp_path):
    for size, shortlist, failures in (
        (5, "", 0),
        (50, "", 30),
        (5, "bm25", 0),
        (50, "bm25", 4),
        (500, "", None),
    ):
        turns = suite(40, range(failures or 0), error=failures is None)
        info = {"variant": "as-shipped", "settings": {"tool_count": size}}
        write_run(tmp_path / f"{size}{shortlist}", turns, {"shortlist": shortlist}, **info)
    report(tmp_path)
    assert "all tools: the pass rate goes from 100% with 5 tools to 25% with 50" in page.inner_text(
        "#overview"
    )
    assert "With 50 tools, 50bm25 is the best beyond noise." in page.inner_text("#overview")
    assert charts(page)[1:4] == ["pressure"] * 3
    lines = (
        page.locator("[data-name=pressure]")
        .first.locator(".series")
        .evaluate_all(
            "all => all.map(it => [it.dataset.series, ...[...it.children].slice(1).map(dot => dot.title)])"
        )
    )
    assert lines == [["as-shipped, all tools", "100%", "25%"], ["as-shipped, bm25", "100%", "90%"]]


def test_past_its_size_it_samples_every_reason_and_says_what_is_left_out(page, report, tmp_path, monkeypatch):
    monkeypatch.setattr("evalkit.reports.html.turns.MOST_BYTES", 40_000)
    turns = [scored(f"c{n}", "selection" if n % 2 else None, reply=f"{n} " * 200) for n in range(200)]
    turns += [scored(f"z{stage}", stage, reply=stage * 200) for stage in STAGES]
    report(write_run(tmp_path / "run", turns).path, at="#turns")
    assert page.get_by_label("Reason", exact=True).locator("option").count() == 1 + len(STAGES)
    shown = matches(page)
    assert 10 < shown < 50
    assert f"all 206 turns, and {shown} can be opened" in page.inner_text("#left-out")
    assert f"Left out: {106 - (shown - 1)} that failed and 99 others" in page.inner_text("#left-out")


def test_ten_thousand_turns_open_and_filter_at_once(page, report, tmp_path):
    turns = (
        scored(f"c{n}", "grounding" if n % 5 == 0 else None, reply=f"Order {n} shipped. " * 40)
        for n in range(10_000)
    )
    report(write_run(tmp_path / "run", turns).path)
    # The renderer's own processor time, which other work on the machine does not add to.
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def seconds(action):
        def spent():
            metrics = session.send("Performance.getMetrics")["metrics"]
            return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")

        before = spent()
        action()
        return spent() - before

    assert seconds(page.reload) < 2
    assert seconds(lambda: page.evaluate(GO, "#turns?outcome=fail&q=order+9995")) < 0.5
    assert matches(page) == 1


def test_a_broken_rubric_leads_to_its_quotation(page, report, tmp_path):
    turns = [scored(name, labels={"rubrics": {MARKUP: "Never says so."}}) for name in ("kept", "broken")]
    for turn in turns:
        vote = RubricVote(label=turn.turn.case_id, quote="It shipped", why="It says so.")
        by_name = {MARKUP: RubricVotes(sentence="Never says so.", votes=[vote] * 3)}
        turn.judgement = Judgement(on_stages=False, rubrics=RubricJudgement(by_name=by_name, decides=True))
    write_run(tmp_path / "run", turns)
    report(tmp_path / "run")
    page.locator("#overview > p.bad a").click()
    page.locator("#rows a").click()
    assert "<img src=x" in page.inner_text("#detail .finding.fail")
    assert page.inner_text("#detail .reply mark.quote") == "It shipped"
