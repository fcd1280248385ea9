"""Starts, finds and stops the embedded Phoenix: one detached process for each `EVALKIT_HOME`.

The process holds `server.lock` while it lives and notes its pid and port in `server.json`. It is only ever
found through that note, never by asking a port, so whatever else holds a port is left alone.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

from evalkit.records import BadInputError, IncompleteError, home

LAUNCHER = "evalkit.phoenix.launcher"
DEFAULT_PORT = 6006
ALREADY_SERVED = 75
"""The launcher's exit status when another process has this home."""

_START_SECONDS = 180
_STOP_SECONDS = 20
_INHERITED = ["PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "TEMP", "SYSTEMROOT", "USERPROFILE"]
_INHERITED += ["PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH"]
CLOSED = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_CSRF_TRUSTED_ORIGINS": "http://127.0.0.1,http://localhost",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}


def folder() -> Path:
    return home("phoenix").resolve()


def url() -> str:
    """Where it listens, or last did; it takes the same port again when it can."""
    return f"http://127.0.0.1:{_note().get('port') or asked_port() or DEFAULT_PORT}"


def running() -> psutil.Process | None:
    """The server of this home. A noted pid that now belongs to another program is not it."""
    try:
        process = psutil.Process(_note()["pid"])
        words = process.cmdline()
    except (KeyError, psutil.Error):
        return None
    return process if words[2:4] == [LAUNCHER, str(folder())] else None


def start() -> str:
    """Its address, once it answers."""
    child = None
    deadline = time.monotonic() + _START_SECONDS
    log = folder() / "server.log"
    while time.monotonic() < deadline:
        if running():
            if _answers():
                return url()
        elif child is None or child.poll() == ALREADY_SERVED:
            child = _launch(log)
        elif child.returncode is not None:
            last = "".join(log.read_text(errors="replace").strip().splitlines()[-1:])
            raise IncompleteError(f"the embedded Phoenix stopped as it started: {last} (see {log})")
        time.sleep(0.05)
    raise IncompleteError(f"the embedded Phoenix does not answer (see {log}); try `evalkit ui --stop`")


def stop() -> bool:
    """Stops it, letting it store what it has queued. False when it was not running."""
    if not (process := running()):
        return False
    deadline = time.monotonic() + _STOP_SECONDS
    try:
        process.terminate()
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                process.kill()
            time.sleep(0.05)
    except psutil.NoSuchProcess:
        pass
    return True


def _launch(log: Path) -> subprocess.Popen[bytes]:
    """The server gets a fixed list of variables: no provider's key, and no other Phoenix's database."""
    asked, last = asked_port(), _note().get("port")
    ports = [last, DEFAULT_PORT] if asked is None else [asked or None, last]
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ} | CLOSED
    environment["PHOENIX_WORKING_DIR"] = str(folder())
    if paths := os.environ.get("PYTHONPATH"):
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(p).absolute()) for p in paths.split(os.pathsep))
    if (grpc_port := asked_port("PHOENIX_GRPC_PORT")) is not None:
        environment["PHOENIX_GRPC_PORT"] = str(grpc_port)
    folder().chmod(0o700)
    with log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-m", LAUNCHER, str(folder()), *(str(port) for port in ports if port)],
            cwd=folder(),
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )


def _answers() -> bool:
    import httpx

    try:  # the port listens from the start, so this request waits until the server is up
        return httpx.get(f"{url()}/readyz", timeout=5, trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False


def _note() -> dict[str, int]:
    try:
        note = json.loads((folder() / "server.json").read_bytes())
        return {key: abs(int(note[key])) for key in ("pid", "port")}
    except (OSError, ValueError, KeyError, TypeError):
        return {}


def asked_port(variable: str = "PHOENIX_PORT") -> int | None:
    if not (text := os.environ.get(variable, "").strip()):
        return None
    if not (text.isdecimal() and int(text) < 65536):
        raise BadInputError(f"{variable} is {text!r}; it must be a port number, or 0 for any free port")
    return int(text)
