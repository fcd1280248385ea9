import json
import time
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

import evalkit
from evalkit.analysis.trend import ALARM_LEVEL, Period, Trend, rise_test
from evalkit.cli import main
from evalkit.records import Source
from tests.support.logs import TOOLS, calls, lookup, lookup_trace, result, says, user, write_log
from tests.support.scored import scored

UNCONFIRMED = "admission/denied_but_executed (doubt)"
CANCELS = [user("Cancel A-1002"), calls(("c1", "cancel_order")), result('{"ok": true}'), says("Cancelled.")]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("policy.yaml").write_text("cancel_order: {confirm: true}")


def night(name, size, unconfirmed, failed):
    conversations = (
        [CANCELS] * unconfirmed + [lookup("")] * failed + [lookup()] * (size - unconfirmed - failed)
    )
    return write_log(Path(f"{name}.jsonl"), *({"messages": each, "tools": TOOLS} for each in conversations))


def three_nights(size, unconfirmed=(1, 2, 10)):
    failed = size // 4, size // 5, size // 10
    return [night(f"night-{9 + n}", size, unconfirmed[n], failed[n]) for n in range(3)]


def trend(capsys, *words):
    status = main(["trend", *words])
    return status, *capsys.readouterr()


@pytest.mark.parametrize("size", [40, 300])
def test_unconfirmed_writes_raise_the_alarm_while_the_pass_rate_rises(capsys, size):
    status, out, _ = trend(capsys, *three_nights(size), "--policy", "policy.yaml")
    assert status == 1
    assert out.strip().splitlines()[1].startswith(f"Beyond noise, {UNCONFIRMED} rose in night-11")
    assert "The pass rate is 90%; in night-10 it was 80%." in out and "ROSE" in out


def test_a_small_rise_and_a_fall_raise_none(capsys):
    status, out, _ = trend(capsys, *three_nights(40, (1, 2, 4)), "--policy", "policy.yaml", "--json")
    data = json.loads(out)
    assert (status, data["alarm"]) == (0, False)
    [doubts] = [measure for measure in data["measures"] if measure["kind"] == "doubt"]
    assert [rate["count"] for rate in doubts["rates"]] == [1, 2, 4]
    assert all(rate["low"] < rate["rate"] < rate["high"] for rate in doubts["rates"])


def test_a_folder_of_logs_is_read_in_natural_order_from_python():
    three_nights(40)
    found = evalkit.trend(".", policy="policy.yaml")
    assert [period.name for period in found.periods] == ["night-9", "night-10", "night-11"]
    assert [str(series.measure) for series in found.rises] == [UNCONFIRMED]
    assert found.to_frame().query("rose")[["period", "count"]].values.tolist() == [["night-11", 10]]


def test_a_change_of_scoring_is_no_rise():
    logs = three_nights(40, (10, 10, 10))
    runs = [evalkit.score(log, policy="policy.yaml", strict=log == logs[-1], out=log[:-6]) for log in logs]
    found = evalkit.trend(*runs)
    assert not found.rises and "scored" in found.notes[0]


def test_runs_under_different_policies_are_refused():
    first, second, _ = three_nights(40)
    runs = evalkit.score(first, out="a"), evalkit.score(second, policy="policy.yaml", out="b")
    with pytest.raises(evalkit.BadInputError, match="different policies"):
        evalkit.trend(*runs)


def test_the_page_has_a_chart_with_intervals_and_keeps_names_as_text(capsys):
    logs = [night("<b>one", 40, 1, 0), night("two", 40, 15, 0)]
    assert trend(capsys, *logs, "--policy", "policy.yaml", "--out", "trend.html")[0] == 1
    page = Path("trend.html").read_text()
    assert page.count('class="whisker"') == 4 and "which rose beyond noise" in page
    assert "<b>one" not in page and "<script" not in page


def test_an_unreadable_record_is_status_2_unless_something_rose(capsys):
    logs = three_nights(40)
    with Path(logs[-1]).open("a") as log:
        log.write("{broken\n")
    status, out, _ = trend(capsys, *logs)
    assert status == 2 and "Admission was never judged" in out
    assert trend(capsys, *logs, "--policy", "policy.yaml")[0] == 1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["night-9.jsonl"], "two or more"),
        (["night-9.jsonl", "night-10.jsonl", "--by-day"], "no turn records its time"),
        (["night-9.jsonl", "night-10.jsonl", "--window", "0"], "--window 0"),
        (["night-9.jsonl", "nowhere.jsonl"], "nowhere.jsonl"),
        ([], "either runs or logs"),
    ],
)
def test_bad_input_gets_one_message(capsys, words, message):
    three_nights(12)
    status, _, err = trend(capsys, *words)
    assert status == 2 and message in err


def test_the_first_hours_of_today_do_not_stand_in_for_yesterday():
    rows = []
    for days_ago, replies in [(2, ["Shipped."] * 20), (1, [""] * 20), (0, ["Shipped."] * 2)]:
        day = date.today() - timedelta(days=days_ago)
        start = time.mktime(datetime(day.year, day.month, day.day, 0, 30).timetuple())
        for reply in replies:
            spans = lookup_trace(reply, trace=f"{len(rows) + 1:032x}")
            for span in spans:
                span["start_time"] += start - 1.8e9
                span["end_time"] += start - 1.8e9
            rows.append({"spans": spans})
    found = evalkit.trend(write_log(Path("spans.jsonl"), *rows), by_day=True)
    assert found.latest.name == str(date.today() - timedelta(days=1))
    assert found.rises and "Today is left out" in found.notes[0]


def period(failures_by_conversation, quiet=60):
    turns = [scored(f"quiet{n}", source=Source(file="log")) for n in range(quiet)]
    for number, failures in enumerate(failures_by_conversation):
        turns += [
            scored(f"c{number}", "execution", index=n, source=Source(file="log")) for n in range(failures)
        ]
    return Period("night", turns)


def test_one_stuck_conversation_is_no_rise_and_hides_none():
    stuck, spread = Trend([period([1]), period([15])]), Trend([period([40]), period([1] * 15)])
    assert not stuck.rises and spread.rises
    one, many = stuck.series[0].rates[-1], spread.series[0].rates[-1]
    assert one.rate == many.rate and one.high - one.low > 1.5 * (many.high - many.low)


def test_the_traces_of_a_session_are_one_conversation():
    turns = [scored(f"t{n}", source=Source(trace_id=f"t{n}", session=f"s{n % 2}")) for n in range(6)]
    assert len(Period("day", turns).conversations) == 2


def test_false_alarms_are_rare_with_all_reasons_taken_together():
    random = np.random.default_rng(0)
    alarms = 0
    for _ in range(60):
        turns = random.integers(1, 4, (45, 1))
        rows = np.hstack([turns, turns * (random.random((45, 6)) < 0.25)])
        alarms += rise_test(rows[:30], rows[30:], [1] * 6).min() <= ALARM_LEVEL
    assert alarms <= 5
