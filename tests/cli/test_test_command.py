"""`evalkit test` from its flags to its exit status. The gate's own rules are in test_gate.py."""

import re
import shlex

import pytest


@pytest.fixture
def test(shop, stand_in):
    return lambda *flags: shop("test", "--suite", shop.suite, "--out", shop.out, *flags)


def test_named_cases_run_alone_and_in_the_suites_order(test, shop):
    assert test("--case", "cancel", "--case", "where") == 0
    assert re.findall("(?:PASS|FAIL) .*", shop.stdout) == ["PASS where", "PASS cancel"]
    assert "2 of its 3 cases" in shop.stderr and "sample" not in shop.stderr
    assert shop("test", "--resume", shop.out) == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--case", "cancl"], "did you mean 'cancel'?"),
        (["--case", "cancel", "--sample", "1"], "either --case or --sample"),
        (["--case", "cancel", "--resume", "elsewhere"], "a resumed run keeps its cases"),
    ],
)
def test_a_mistaken_case_flag_runs_nothing(test, shop, stand_in, flags, message):
    assert test(*flags) == 2
    assert message in shop.stderr
    assert stand_in.count == 0 and not (shop.out / "as-shipped").exists()


def test_a_failure_outranks_turns_that_did_not_run(test, shop):
    flags = "--case", "tricky", "--repetitions", 2, "--concurrency", 1, "--max-tokens", 1
    assert test(*flags) == 1
    assert "The test failed." in shop.stdout and "--resume" in shop.stderr


def test_the_advised_resume_is_the_same_test(test, shop, tmp_path):
    assert test("--concurrency", 1, "--max-tokens", 1, "--fail-under", "0.9", "--junit", "junit.xml") == 3
    [advice] = re.findall("`evalkit (.*--resume.*?)`", shop.stderr)
    assert shop(*shlex.split(advice), "--max-tokens", 100_000) == 1
    assert "FAIL passed at least 90%" in shop.stdout
    assert "did not run" not in (tmp_path / "junit.xml").read_text()


def test_junit_holds_every_run_of_a_resumed_folder(shop, stand_in, tmp_path):
    shop.experiment("--variant", "as-shipped", "--variant", "gated", "--no-judge")
    shop("test", "--resume", shop.out, "--junit", "junit.xml")
    assert (tmp_path / "junit.xml").read_text().count("<testsuite ") == 2
