import json
import os
import subprocess
import sys

import psutil
import pytest

from evalkit.cli import main
from evalkit.phoenix import server
from evalkit.phoenix.server import connect
from evalkit.records import IncompleteError
from tests.support.phoenix import HTTP, Stored, get, make_run, published, rich_turn, use_home


@pytest.fixture
def own_home(monkeypatch, tmp_path):
    use_home(monkeypatch, tmp_path / "own")
    yield
    server.stop_embedded()


def test_it_is_reused_listens_on_loopback_alone_and_holds_no_provider_key(phoenix_home, monkeypatch):
    use_home(monkeypatch, phoenix_home[0])
    process = server.embedded_process()
    assert (connect().url, server.embedded_process()) == (phoenix_home[1], process)
    listening = [each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN]
    assert len(listening) == 2  # HTTP and gRPC
    assert set(listening) <= {"127.0.0.1", "::ffff:127.0.0.1"}
    assert "sk-for-the-provider-only" not in str(process.environ())


def test_two_commands_a_taken_port_and_an_upgrade(phoenix, own_home, monkeypatch, tmp_path):
    taken = phoenix.url.rpartition(":")[2]  # by a Phoenix of another home
    monkeypatch.setenv("PHOENIX_PORT", taken)
    monkeypatch.setenv("PHOENIX_GRPC_PORT", taken)
    commands = [
        subprocess.Popen([sys.executable, "-m", "evalkit", "ui"], stdout=subprocess.PIPE) for _ in "12"
    ]
    (url,) = {command.communicate()[0].decode().strip() for command in commands}
    assert url == connect().url != phoenix.url
    run = make_run(tmp_path / "gated", [rich_turn("a"), rich_turn("b")], write=False, suite="own")

    run.append(rich_turn("a"))
    first = published(connect(), run)

    # A server that an earlier evalkit left running lacks today's safeguards, so it is started anew.
    before = server.embedded_process()
    note = {"pid": before.pid, "port": int(url.rpartition(":")[2])}
    (server.embedded_folder() / "server.json").write_text(json.dumps(note))
    run.append(rich_turn("b"))
    result = published(None, run)
    assert (result.phoenix.url, server.embedded_process() != before) == (url, True)
    assert result.experiment["created_at"][:19] == first.experiment["created_at"][:19]  # its data was kept
    assert len(Stored(result).spans) == 20
    assert get(phoenix, "datasets", name=run.info.suite) == []
    assert main(["ui", "--stop"]) == 0
    assert server.embedded_process() is None


@pytest.mark.parametrize("path", ["/", "/v1/projects", "/graphql", "/evalkit/span_annotations"])
def test_a_foreign_host_header_is_refused(phoenix, path):
    port = phoenix.url.rpartition(":")[2]
    for host in ("site.example", f"site.example:{port}", f"localhost.site.example:{port}"):
        for method in ("GET", "POST"):
            answer = HTTP.request(method, phoenix.url + path, headers={"host": host})
            assert (answer.status_code, answer.text) == (400, "Invalid host header")
    assert HTTP.get(f"{phoenix.url}/v1/projects", headers={"host": f"localhost:{port}"}).is_success


def test_it_refuses_to_start_when_its_grpc_port_is_not_on_loopback(own_home, monkeypatch, tmp_path):
    """As with a release of Phoenix that opens the port in some way that the launcher does not confine."""
    unconfined = "import sys, pathlib, evalkit.phoenix.launcher as launcher\n"
    unconfined += "launcher.confine_grpc = lambda: None\nlauncher.main(pathlib.Path(sys.argv[1]), [])"
    (tmp_path / "unconfined.py").write_text(unconfined)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), *filter(None, sys.path)]))
    monkeypatch.setattr(server, "LAUNCHER", "unconfined")
    with pytest.raises(IncompleteError, match="not on loopback"):
        connect()
    assert server.embedded_process() is None


def test_a_stale_pid_kills_no_stranger(own_home, capsys):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as stranger:
        (server.embedded_folder() / "server.json").write_text(json.dumps({"pid": stranger.pid, "port": 1}))
        assert main(["ui", "--stop"]) == 0
        assert stranger.poll() is None
        stranger.communicate(b"\n")
    assert "not running" in capsys.readouterr().out
