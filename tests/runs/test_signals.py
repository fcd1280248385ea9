"""Ctrl-C, SIGTERM and SIGHUP, sent to real processes."""

import signal
import subprocess
import sys
import time

import psutil
import pytest

from evalkit.runs.folder import Run
from tests.support.phoenix import wait_until
from tests.support.shop import CASES, TOOLS, cancelled, write_shop

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")

COMMAND = "from evalkit.cli import main; raise SystemExit(main())"
BRIEF_GRACE = "import evalkit.api.interrupts as it; it.GRACE_SECONDS = 0.2; "
WAIT_FOR_GO = 'open("started", "w").close()\n    while not os.path.exists("go"): time.sleep(0.02)'
HANG_WITH_A_CHILD = """import concurrent.futures, subprocess
    child = subprocess.Popen(["sleep", "60"], start_new_session=True)
    with open("started", "w") as file: file.write(str(child.pid))
    concurrent.futures.ThreadPoolExecutor().submit(time.sleep, 60).result()"""
HANGING_CHECK = f"""
import os, time
from evalkit.stages import check

@check("grounding")
def slow(context):
    {WAIT_FOR_GO}
"""


@pytest.fixture
def start(shop, stand_in, tmp_path, request):
    """Starts a run whose first case cancels an order, and returns once the file `started` exists."""

    def started(in_tool="pass", program=COMMAND, **keys):
        write_shop(shop.suite, [CASES[1], CASES[0]], **keys)
        (shop.suite / "tools.py").write_text(TOOLS.replace('print("cancelling")', in_tool))
        flags = "test", "--suite", "shop", "--out", "out", "--concurrency", "1", "--junit", "junit.xml"
        process = subprocess.Popen([sys.executable, "-c", program, *flags], stderr=subprocess.PIPE, text=True)
        request.addfinalizer(process.kill)
        wait_until(lambda: process.poll() is not None or (tmp_path / "started").exists(), 60)
        return process

    return started


def stored(shop):
    return {scored.turn.case_id: scored.scores.outcome for scored in Run(shop.out / "as-shipped")}


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_the_turn_in_flight_ends_and_no_other_starts(shop, start, tmp_path, name):
    process = start(WAIT_FOR_GO)
    process.send_signal(getattr(signal, name))
    time.sleep(0.5)
    (tmp_path / "go").touch()
    said = process.communicate(timeout=30)[1]
    assert process.returncode == 3 and "Traceback" not in said
    assert "--resume out/as-shipped`" in said.splitlines()[-1]
    assert stored(shop) == {"cancel": "pass"}
    assert shop("test", "--resume", "out") == 0 and cancelled(shop.suite) == ["A-1002"]


def test_a_turn_that_hangs_is_given_up_and_its_children_end(shop, start, tmp_path):
    (tmp_path / "junit.xml").write_text("<testsuites>an earlier pass</testsuites>")
    process = start(HANG_WITH_A_CHILD, BRIEF_GRACE + COMMAND)
    process.terminate()
    assert "--resume" in process.communicate(timeout=30)[1] and process.returncode == 3
    assert has_ended(int((tmp_path / "started").read_text()))

    assert "<error" in (tmp_path / "junit.xml").read_text()


def test_a_second_ctrl_c_does_not_wait(start):
    process = start(WAIT_FOR_GO, BRIEF_GRACE.replace("0.2", "600") + COMMAND)
    process.send_signal(signal.SIGINT)
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert "--resume" in process.communicate(timeout=15)[1] and process.returncode == 3


@pytest.mark.parametrize("name", ["SIGINT", "SIGKILL"])
def test_a_turn_whose_check_was_running_is_not_played_again(shop, start, tmp_path, name):
    (shop.suite / "checks.py").write_text(HANGING_CHECK)
    process = start(program=BRIEF_GRACE + COMMAND, checks="checks.py")
    process.send_signal(getattr(signal, name))
    process.communicate(timeout=30)
    assert stored(shop)["cancel"] == "error"
    (tmp_path / "go").touch()
    assert shop("test", "--resume", "out") == 0
    assert stored(shop) == {"cancel": "pass", "where": "pass"} and cancelled(shop.suite) == ["A-1002"]


def test_the_python_api_winds_down_and_then_passes_the_signal_on(shop, start, tmp_path):
    program = "import evalkit; evalkit.run('shop', out='out', concurrency=1); print('went on')"
    process = start(WAIT_FOR_GO, program)
    process.terminate()
    time.sleep(0.5)
    (tmp_path / "go").touch()
    assert "evalkit.resume('out/as-shipped')" in process.communicate(timeout=30)[1]
    assert process.returncode == -signal.SIGTERM and stored(shop) == {"cancel": "pass"}
