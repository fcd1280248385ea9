import socket
import subprocess
import sys

import pytest

from evalkit.phoenix import client
from evalkit.runs.folder import find_runs
from tests.support.phoenix import Relay, Stored, get, published, use_home, wait_until
from tests.support.shop import cancelled, write_shop

COMMAND = [sys.executable, "-m", "evalkit.experiment"]


@pytest.fixture
def home(phoenix, phoenix_home, monkeypatch):
    """Commands find the session's Phoenix as their embedded one."""
    use_home(monkeypatch, phoenix_home[0])


def assert_every_turn_once(phoenix, out, turns):
    runs = find_runs([out])
    assert sum(len(list(run)) for run in runs) == turns
    for run in runs:
        with Relay(phoenix) as relay:
            stored = Stored(published(relay.phoenix, run))
            assert relay.writes == []  # so all that is read was there already
        traces = sorted(span["context"]["trace_id"] for span in stored.roots)
        assert sorted(row["trace_id"] for row in stored.runs) == traces and len(traces) == len(list(run))
        kinds = [span["span_kind"] for span in stored.spans]
        assert kinds.count("LLM") == sum(len(each.turn.steps) for each in run)
        assert kinds.count("TOOL") == sum(len(each.turn.calls) for each in run)
        assert all(
            {"passed", "judge"} <= {mark["name"] for mark in row["annotations"]} for row in stored.runs
        )


def test_three_variants_killed_once_phoenix_has_some_turns_are_resumed(phoenix, home, shop, stand_in):
    write_shop(shop.suite, name="killed")
    stand_in.latency = 0.1
    flags = f"--suite {shop.suite} --out {shop.out} --variant all --repetitions 4 --concurrency 1"
    process = subprocess.Popen([*COMMAND, *flags.split()], stderr=subprocess.DEVNULL)
    try:
        wait_until(
            lambda: (
                "killed" in [project["name"] for project in get(phoenix, "projects")]
                and get(phoenix, "projects/killed/spans", limit=1)
            ),
            seconds=300,
        )
    finally:
        process.kill()
    assert process.wait() == -9
    stand_in.latency = 0
    assert shop("experiment", "--resume", shop.out, "--concurrency", 8) == 0
    assert "turns to run" in shop.stderr
    assert_every_turn_once(phoenix, shop.out, 36)


def test_with_phoenix_absent_the_run_finishes_and_publish_completes_it(phoenix, shop, stand_in, monkeypatch):
    write_shop(shop.suite, name="absent")
    with socket.socket() as closed, monkeypatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        patch.setattr(client, "PATIENCE", 0.2)
        patch.setenv("PHOENIX_COLLECTOR_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        assert shop.experiment("--variant", "as-shipped", "--variant", "gated", "--phoenix", "--json") == 3
    assert len(shop.lines) == 6 and "error" not in {line["outcome"] for line in shop.lines}
    sent, advice = stand_in.count, shop.stderr.splitlines()[-1].split("`")[1].split()
    assert advice[:2] == ["evalkit", "publish"] and shop(*advice[1:]) == 0
    assert stand_in.count == sent and len(cancelled(shop.suite)) == 2
    assert_every_turn_once(phoenix, shop.out, 6)


def test_two_commands_at_once_on_one_home_share_a_new_dataset(phoenix, home, shop, stand_in, tmp_path):
    write_shop(shop.suite, name="shared")
    command = [*COMMAND, "--suite", shop.suite, "--variant", "gated", "--repetitions", "2"]
    both = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in "12"]
    assert [process.wait() for process in both] == [0, 0]
    [dataset] = get(phoenix, "datasets", name="shared")
    assert len(get(phoenix, f"datasets/{dataset['id']}/experiments")) == 2
    first, second = (tmp_path / "evalkit-runs").iterdir()
    assert_every_turn_once(phoenix, first, 6)
    assert_every_turn_once(phoenix, second, 6)
