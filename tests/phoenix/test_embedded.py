import asyncio
import json
import subprocess
import sys

import psutil
import pytest

from evalkit.cli import main
from evalkit.phoenix import embedded, server
from evalkit.phoenix.publisher import Publisher
from evalkit.phoenix.server import connect
from evalkit.records import BadInputError
from tests.support.phoenix import Stored, get, make_run, rich_turn, use_home


@pytest.fixture
def own_home(monkeypatch, tmp_path):
    use_home(monkeypatch, tmp_path / "own")
    yield
    embedded.stop()


def test_it_is_reused_listens_on_loopback_alone_and_holds_no_provider_key(phoenix_home, monkeypatch):
    use_home(monkeypatch, phoenix_home[0])
    process = embedded.running()
    assert (connect().url, embedded.running()) == (phoenix_home[1], process)
    listening = [each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
    assert len(listening) == 2  # HTTP and gRPC
    assert set(listening) <= {"127.0.0.1", "::ffff:127.0.0.1"}
    assert "sk-for-the-provider-only" not in str(process.environ())


def test_two_commands_a_taken_port_and_a_restart_midway(phoenix, own_home, monkeypatch, tmp_path):
    taken = phoenix.url.rpartition(":")[2]  # by a Phoenix of another home
    monkeypatch.setenv("PHOENIX_PORT", taken)
    monkeypatch.setenv("PHOENIX_GRPC_PORT", taken)
    commands = [
        subprocess.Popen([sys.executable, "-m", "evalkit", "ui"], stdout=subprocess.PIPE) for _ in "12"
    ]
    (url,) = {command.communicate()[0].decode().strip() for command in commands}
    assert url == connect().url != phoenix.url
    run = make_run(tmp_path / "gated", [rich_turn("a"), rich_turn("b")], write=False, suite="own")

    async def work():
        before, after = Publisher(connect(), run), Publisher(connect(), run)
        run.append(rich_turn("a"))
        first = await before.finish()
        assert await asyncio.to_thread(main, ["ui", "--stop"]) == 0
        assert embedded.running() is None
        run.append(rich_turn("b"))
        after.add(rich_turn("b"))
        assert (await server.connecting()).url == url
        return first, await after.finish()

    first, result = asyncio.run(work())
    assert result.experiment["created_at"][:19] == first.experiment["created_at"][:19]  # its data was kept
    assert len(Stored(result).spans) == 20
    assert get(phoenix, "datasets", name=run.info.suite) == []


def test_a_stale_pid_kills_no_stranger(own_home, capsys):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        (embedded.folder() / "server.json").write_text(json.dumps({"pid": stranger.pid, "port": 1}))
        assert main(["ui", "--stop"]) == 0
        assert stranger.poll() is None
        stranger.communicate(b"\n")
    assert "not running" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PHOENIX_PORT", "http"),
        ("PHOENIX_PORT", "70000"),
        ("PHOENIX_COLLECTOR_ENDPOINT", "localhost:6006"),
        ("PHOENIX_COLLECTOR_ENDPOINT", "http://localhost:port"),
        ("PHOENIX_COLLECTOR_ENDPOINT", "http://me:secret@localhost:6006"),
    ],
)
def test_a_bad_setting_is_named(own_home, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(BadInputError, match=name) as caught:
        connect()
    assert "secret" not in str(caught.value)


def test_a_named_phoenix_starts_none(phoenix, monkeypatch, capsys):
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", f"{phoenix.url}/v1/traces/")
    assert main(["ui"]) == 0
    assert (capsys.readouterr().out.strip(), embedded.running()) == (phoenix.url, None)
