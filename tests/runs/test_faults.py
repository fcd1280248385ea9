import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from evalkit.analysis.summary import Summary
from evalkit.judge import Judge
from evalkit.records import BadInputError, Judgement, RunInfo
from evalkit.runs.folder import Run, find_runs
from evalkit.runs.journal import Journal
from tests.support.shop import CASES, cancelled, write_shop


def verdicts(out):
    return {
        (run.info.name, each.turn.key): (each.scores, each.judgement.label)
        for run in find_runs([out])
        for each in run
    }


def test_one_request_in_five_failing_changes_no_score(shop, stand_in, no_backoff):
    flags = "--variant", "all", "--repetitions", 4, "--request-timeout", 1, "--trust-judge"
    assert shop.experiment(*flags) == 0
    calm = stand_in.count
    stand_in.faults = (429, 500, 503, "cut", "hang")
    assert shop.experiment(*flags, out=shop.out.with_name("rough")) == 0
    assert stand_in.count > 2.1 * calm and verdicts(shop.out.with_name("rough")) == verdicts(shop.out)
    assert len(cancelled(shop.suite)) == 24  # a retry never repeats a tool call


def test_what_still_fails_is_an_error_that_a_resume_runs_again(shop, stand_in, no_backoff):
    stand_in.faults, stand_in.fault_rate = (500,), 1
    assert shop.experiment("--variant", "as-shipped", "--json", "--trust-judge") == 3
    assert {line["outcome"] for line in shop.lines} == {"error"} and "--resume" in shop.stderr
    stand_in.faults = ()
    assert shop("experiment", "--resume", shop.out, "--json") == 0
    assert sorted(line["outcome"] for line in shop.lines) == ["fail", "pass", "pass"]


def test_a_request_that_the_provider_refuses_for_good_gets_no_advice_to_resume(shop, stand_in):
    stand_in.rejects = {"tools"}
    assert shop.experiment("--variant", "as-shipped", "--no-judge") == 3
    assert "400" in shop.stderr.splitlines()[-1] and "--resume" not in shop.stdout + shop.stderr


def test_a_failed_judge_is_asked_again_without_running_the_turn_again(shop, stand_in, monkeypatch):
    async def outage(*_, stages):
        return Judgement(note="the provider is down", error=True)

    with monkeypatch.context() as patch:
        patch.setattr(Judge, "judge", outage)
        assert shop.experiment("--variant", "as-shipped") == 3
    assert "the provider is down" in shop.stderr and "--resume" in shop.stderr
    assert shop("experiment", "--resume", shop.out) == 0
    assert {label for _, label in verdicts(shop.out).values()} == {"correct"}
    assert len(cancelled(shop.suite)) == 1


@pytest.mark.parametrize(("how", "status"), [(signal.SIGINT, 3), (signal.SIGKILL, -9)])
def test_after_an_interruption_a_resume_leaves_every_turn_once(shop, stand_in, how, status):
    stand_in.latency = 0.02
    flags = (
        f"--suite {shop.suite} --out {shop.out} --variant all --no-phoenix --repetitions 8 --concurrency 2"
    )
    process = subprocess.Popen(
        [sys.executable, "-m", "evalkit.experiment", *flags.split()], stderr=subprocess.PIPE, text=True
    )
    journal = shop.out / "gated" / "turns.jsonl"
    while process.poll() is None and not (journal.exists() and journal.read_text().count("\n") >= 3):
        time.sleep(0.01)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1] and process.returncode == status
    finished = [line for line in journal.read_text().splitlines(keepends=True) if line.endswith("\n")]
    with journal.open("a") as file:
        file.write('{"key":["torn')
    stand_in.latency = 0
    assert shop("experiment", "--resume", shop.out, "--json") == 0
    lines = journal.read_text().splitlines(keepends=True)
    assert len(finished) < len(lines) == 24 and lines[: len(finished)] == finished
    assert len(shop.lines) == len(verdicts(shop.out)) == 72


@pytest.mark.parametrize("budget", [("--max-tokens", 300), ("--max-cost", 0.0001)])
def test_a_budget_stops_the_run_cleanly(shop, stand_in, budget):
    assert shop.experiment("--variant", "as-shipped", "--concurrency", 1, "--trust-judge", *budget) == 3
    assert "budget" in shop.stderr and len(verdicts(shop.out)) == 1
    assert shop("experiment", "--resume", shop.out, budget[0], 100_000) == 0
    assert len(verdicts(shop.out)) == 3


def test_tokens_that_a_provider_does_not_report_are_unknown_and_a_budget_still_holds(shop, stand_in):
    stand_in.counts_tokens = False
    assert (
        shop.experiment("--variant", "as-shipped", "--concurrency", 1, "--max-tokens", 100, "--trust-judge")
        == 3
    )
    assert len(verdicts(shop.out)) == 1
    assert shop("experiment", "--variant", "gated", "--no-phoenix", "--out", "routed") == 0
    assert not Summary(Run(Path("routed/gated"))).tokens


def test_a_resume_refuses_what_would_change_the_results(shop, stand_in, monkeypatch):
    assert shop.experiment("--variant", "gated", "--concurrency", 1, "--max-tokens", 1) == 3
    assert shop("experiment", "--resume", shop.out, "--threshold", 0.2) == 2
    assert "keeps its threshold" in shop.stderr
    with Run(shop.out / "gated").locked():
        assert shop("experiment", "--resume", shop.out) == 2
        assert "another command" in shop.stderr
    write_shop(shop.suite, CASES[:2])
    assert shop("experiment", "--resume", shop.out) == 2
    assert "suite shop has changed since this run began (cases)" in shop.stderr
    write_shop(shop.suite)
    for name in stand_in.env:
        monkeypatch.delenv(name)
    assert shop("experiment", "--resume", shop.out) == 2
    assert "now names local" in shop.stderr


def test_a_second_command_does_not_replace_a_run_that_awaits_its_first_turn(shop, stand_in):
    info = RunInfo(suite="shop", variant="gated", name="gated")
    first = Run.create(shop.out / "gated", info)
    with first.locked():
        assert shop.experiment("--variant", "gated") == 2
    assert "another command" in shop.stderr and Run(first.path).info.id == info.id
    Run.create(first.path, info.but(id="second"))
    with pytest.raises(BadInputError, match="another command"), first.locked():
        pass


@pytest.mark.skipif(sys.platform != "linux", reason="a full disk is played by Linux's /dev/full")
def test_a_full_disk_stops_the_run_and_loses_no_finished_turn(shop, stand_in, monkeypatch):
    append = Journal.append

    def until_full(journal, row):
        if journal.path.name == "turns.jsonl" and journal.path.exists():
            with open("/dev/full", "w") as full:  # noqa: PTH123
                full.write("x")
        append(journal, row)

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", until_full)
        assert shop.experiment("--variant", "as-shipped", "--concurrency", 1) == 3
    assert "No space left on device" in shop.stderr and len(verdicts(shop.out)) == 1
    assert shop("experiment", "--resume", shop.out) == 0
    assert len(verdicts(shop.out)) == 3
