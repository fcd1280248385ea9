"""Standard output of real processes: what users' code prints, and a reader that leaves early."""

import json
import os
import subprocess
import sys

import pytest
import yaml

from evalkit.runs.folder import Run
from tests.support.logs import lookup, write_log
from tests.support.shop import TOOLS

NOISE = 'import os\nprint("from Python")\nos.system("echo from a child")\n'


def evalkit(*words, stdout=subprocess.PIPE, stderr=subprocess.PIPE):
    command = [sys.executable, "-m", "evalkit", *map(str, words)]
    return subprocess.run(command, stdout=stdout, stderr=stderr, text=True)


@pytest.fixture
def no_reader():
    """A pipe as `head` leaves it."""
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.fixture
def log(shop, tmp_path):
    rows = ({"id": f"c{n}", "messages": lookup("Order B-7777 has shipped.")} for n in range(100))
    write_log(tmp_path / "log.jsonl", *rows)
    return tmp_path / "log.jsonl"


def test_what_tools_print_stays_out_of_the_json(shop, stand_in):
    (shop.suite / "tools.py").write_text(NOISE + TOOLS)
    done = evalkit("test", "--suite", shop.suite, "--json")
    assert len([json.loads(line) for line in done.stdout.splitlines()]) == 3
    assert "from a child" in done.stderr and "FAIL tricky" in done.stderr


def test_what_checks_print_stays_out_of_json_and_drafts(log, tmp_path):
    (tmp_path / "checks.py").write_text(NOISE)
    scored = evalkit("score", log, "--checks", "checks.py", "--json")
    assert len([json.loads(line) for line in scored.stdout.splitlines()]) == 100
    assert len(yaml.safe_load(evalkit("draft", log, "c1", "--checks", "checks.py").stdout)) == 1


def test_a_reader_that_leaves_does_not_turn_a_failure_into_a_pass(shop, stand_in, no_reader, tmp_path):
    flags = "--suite", shop.suite, "--repetitions", 10, "--json", "--junit", "junit.xml"
    assert evalkit("test", *flags, stdout=no_reader).returncode == 1
    assert "<failure" in (tmp_path / "junit.xml").read_text()


def test_a_reader_that_leaves_costs_no_kept_turn(log, no_reader):
    assert evalkit("score", log, "--json", "--out", "run", stdout=no_reader, stderr=no_reader).returncode == 0
    assert len(list(Run("run"))) == 100


def test_scoring_for_a_reader_alone_stops_quietly_when_it_leaves(log, no_reader):
    done = evalkit("score", log, "--json", stdout=no_reader)
    assert (done.returncode, done.stderr) == (0, "")
