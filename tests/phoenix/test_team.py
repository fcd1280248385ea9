"""The team set-up of docs/phoenix.md: Phoenix as it ships, on PostgreSQL, with authentication on."""

import contextlib
import importlib.util
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import httpx
import pytest

from evalkit.cli import main
from evalkit.phoenix import project
from evalkit.phoenix.server import LOCKED_DOWN, Phoenix
from tests.support.phoenix import HTTP, Stored, make_run, published, rich_turn, wait_until
from tests.support.scored import scored

pytestmark = pytest.mark.team
SERVE = """
from evalkit.phoenix.launcher import confine_grpc
from phoenix.server.main import main
confine_grpc()
main()
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def database():
    initdb = max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=shutil.which("initdb"))
    if not initdb or not importlib.util.find_spec("asyncpg"):
        pytest.skip("needs PostgreSQL's server programs (Debian: postgresql) and the asyncpg package")
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    port, password = free_port(), secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "password").write_text(password)
        if user:
            shutil.chown(folder, user)

        def run(program, *words):
            command = [Path(initdb).with_name(program), "-D", "data", *words]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "phoenix", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start")
        yield f"postgresql://phoenix:{password}@127.0.0.1:{port}/postgres"
        run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="module")
def team(database, tmp_path_factory):
    folder, port, admin = tmp_path_factory.mktemp("team"), free_port(), secrets.token_hex() + "a1"
    settings = {
        "PHOENIX_SQL_DATABASE_URL": database,
        "PHOENIX_ENABLE_AUTH": "true",
        "PHOENIX_SECRET": secrets.token_hex() + "a1",
        "PHOENIX_ADMIN_SECRET": admin,
        "PHOENIX_PORT": str(port),
        "PHOENIX_GRPC_PORT": "0",
        "PHOENIX_WORKING_DIR": str(folder),
    }
    url = f"http://127.0.0.1:{port}"

    def ready():
        assert server.poll() is None, (folder / "log").read_text()
        with contextlib.suppress(httpx.TransportError):
            return HTTP.get(f"{url}/readyz").is_success

    with (folder / "log").open("w") as log:
        command = [sys.executable, "-c", SERVE, "serve"]
        server = subprocess.Popen(command, env=LOCKED_DOWN | settings, cwd=folder, stdout=log, stderr=log)
    try:
        wait_until(ready, 240)
        body, headers = {"data": {"name": "evalkit"}}, {"authorization": f"Bearer {admin}"}
        answer = HTTP.post(f"{url}/v1/system/api_keys", json=body, headers=headers).raise_for_status()
        yield Phoenix(url, {"authorization": f"Bearer {answer.json()['data']['key']}"})
    finally:
        server.kill()
        server.wait()


def test_runs_are_published_completed_and_read_with_a_key(team, tmp_path, monkeypatch, capsys):
    turns = [rich_turn("a", "selection", votes="cii", user="nul \0 here"), scored("b", error=True)]
    runs = [make_run(tmp_path / "runs" / name, turns) for name in ("gated", "as-shipped")]
    monkeypatch.setenv("EVALKIT_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PHOENIX_COLLECTOR_ENDPOINT", team.url)
    assert main(["publish", str(tmp_path / "runs")]) == 3
    assert "PHOENIX_API_KEY" in capsys.readouterr().err

    key = team.headers["authorization"].removeprefix("Bearer ")
    monkeypatch.setenv("PHOENIX_API_KEY", key)
    assert main(["publish", str(tmp_path / "runs")]) == 0
    output = capsys.readouterr().out
    assert f"Compare gated (1 of 2 erred), as-shipped (1 of 2 erred): {team.url}/" in output
    files = [path.read_text() for path in tmp_path.rglob("*") if path.is_file()]
    assert key not in "".join([output, *files])

    runs[0].append(rich_turn("b"))
    stored = Stored(published(team, runs[0]))
    assert len(stored.spans) == 21
    assert [stored.evaluations(case)["passed"] for case in "ab"] == [("selection", 0), ("pass", 1)]
    assert stored.labels(stored.root("a"))["judge"] == ("incorrect", 0)
    assert len(list(project.read_traces(team, "shop"))) == 4

    runs[0].append(rich_turn("a"))
    stored = Stored(published(team, runs[0]))
    assert stored.verdict_spans() == []
    assert "judge" not in stored.labels(stored.root("a"))
