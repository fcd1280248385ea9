"""Which Phoenix to use: the one that the environment names, else the embedded one.

The embedded one is a detached process for each `EVALKIT_HOME`. It holds `server.lock` while it lives and
notes its pid and port in `server.json`. It is only ever found through that note, never by asking a port,
so whatever else holds a port is left alone.
"""

import asyncio
import json
import logging
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

import psutil

from evalkit._util import secrets
from evalkit._util.files import home
from evalkit._util.threads import in_thread
from evalkit.records import BadInputError, IncompleteError

logger = logging.getLogger(__name__)

ADDRESS_VARIABLES = ("PHOENIX_ENDPOINT", "PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_BASE_URL")
"""In the order in which Phoenix's own client reads them."""
DEFAULT_PORT = 6006
GRPC_PORT = 4317
GRPC_ADVICE = "evalkit needs Phoenix's web address: set PHOENIX_ENDPOINT to it, such as http://localhost:6006"

LAUNCHER = "evalkit.phoenix.launcher"
REVISION = 2
"""Of the launcher and its routes. A server that an earlier revision left running is started anew."""
ALREADY_SERVED = 75
"""The launcher's exit status when another process has this home."""
LOCKED_DOWN = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_CSRF_TRUSTED_ORIGINS": "http://127.0.0.1,http://localhost",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
}
"""By default Phoenix listens on every interface and calls out."""

_INHERITED = (
    *("PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR", "TEMP", "SYSTEMROOT", "USERPROFILE"),
    *("PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH"),
)
_START_SECONDS = 180
_STOP_SECONDS = 20


@dataclass(frozen=True)
class Phoenix:
    """A server. Its `url` holds no credentials, so it may be printed."""

    url: str
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    embedded: bool = False


def connect() -> Phoenix:
    """The Phoenix to use. This blocks while the embedded one starts."""
    try:
        return named() or Phoenix(start_embedded(), embedded=True)
    except OSError as error:
        raise IncompleteError(f"the embedded Phoenix cannot start: {error}") from None


def connect_in_background() -> asyncio.Future[Phoenix]:
    """Connect while the event loop goes on. A malformed setting is raised at once, before any work."""
    if not named():
        _asked_port("PHOENIX_PORT")
        _asked_port("PHOENIX_GRPC_PORT")
    return asyncio.wrap_future(in_thread(connect))


def named() -> Phoenix | None:
    """The Phoenix that the environment names, if it names one."""
    grpc_variable = None
    for variable in ADDRESS_VARIABLES:
        address = os.environ.get(variable, "").strip()
        if not address:
            continue
        if not _is_grpc(address):
            return Phoenix(_web_address(variable, address), _headers())
        grpc_variable = grpc_variable or variable
    if grpc_variable:
        raise BadInputError(f"{grpc_variable} is a gRPC address, which takes spans alone. {GRPC_ADVICE}")
    return None


def _is_grpc(address: str) -> bool:
    return bool(re.match(rf"grpcs?://|(\w+://)?[^/]*:{GRPC_PORT}(/|$)", address))


def _web_address(variable: str, address: str) -> str:
    """The server's root, also of an address that is written as an exporter's `/v1/traces`."""
    try:
        parts = urlsplit(address)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    # A password with a slash in it ends the host early, so the whole address is searched for user-info.
    if not usable or "@" in address:
        raise BadInputError(
            f"{variable} must be an address such as http://localhost:6006, "
            "with no password in it (a key goes in PHOENIX_API_KEY)"
        )
    path = parts.path.rstrip("/").removesuffix("/v1/traces").rstrip("/")
    return f"{parts.scheme}://{parts.netloc}{path}"


def _headers() -> dict[str, str]:
    """The key, and `PHOENIX_CLIENT_HEADERS`, whose own `authorization` wins, as in Phoenix's client."""
    headers = {}
    if key := os.environ.get("PHOENIX_API_KEY", "").strip():
        if not (key.isascii() and key.isprintable()):
            raise BadInputError("PHOENIX_API_KEY holds a character that no key has; copy it again")
        headers["authorization"] = f"Bearer {key}"
    for pair in os.environ.get("PHOENIX_CLIENT_HEADERS", "").split(","):
        if not pair.strip():
            continue
        name, _, value = (unquote(part).strip() for part in pair.partition("="))
        if not (re.fullmatch(r"[A-Za-z0-9_.-]+", name) and re.fullmatch(r"[ -~]+", value)):
            raise BadInputError("PHOENIX_CLIENT_HEADERS must be NAME=VALUE pairs, with commas between them")
        headers[name.lower()] = value
    secrets.register(*headers.values())
    return headers


def embedded_folder() -> Path:
    return home("phoenix").resolve()


def embedded_url() -> str:
    """Where the embedded server listens, or last did. It takes the same port again when it can."""
    port = _note().get("port") or _asked_port("PHOENIX_PORT") or DEFAULT_PORT
    return f"http://127.0.0.1:{port}"


def embedded_process() -> psutil.Process | None:
    """The server of this home. A noted pid that now belongs to another program is not it."""
    try:
        process = psutil.Process(_note()["pid"])
        words = process.cmdline()
    except (KeyError, psutil.Error):
        return None
    return process if words[2:4] == [LAUNCHER, str(embedded_folder())] else None


def start_embedded() -> str:
    """Start the embedded server unless it runs already. Returns its address, once it answers."""
    if _note().get("revision", 1) < REVISION and stop_embedded():
        logger.debug("stopped the embedded Phoenix of an earlier evalkit")
    child = None
    deadline = time.monotonic() + _START_SECONDS
    log = embedded_folder() / "server.log"
    while time.monotonic() < deadline:
        if embedded_process():
            if _answers():
                return embedded_url()
        elif child is None or child.poll() == ALREADY_SERVED:
            child = _launch(log)
        elif child.returncode is not None:
            last_line = log.read_text("utf-8", errors="replace").strip().rpartition("\n")[2]
            raise IncompleteError(f"the embedded Phoenix stopped as it started: {last_line} (see {log})")
        time.sleep(0.05)
    raise IncompleteError(f"the embedded Phoenix does not answer (see {log}); try `evalkit ui --stop`")


def stop_embedded() -> bool:
    """Stop the embedded server, letting it store what it has queued. False when it was not running."""
    process = embedded_process()
    if not process:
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
    folder = embedded_folder()
    asked, last = _asked_port("PHOENIX_PORT"), _note().get("port")
    ports = [last, DEFAULT_PORT] if asked is None else [asked, last]
    environment = _environment()
    folder.chmod(0o700)
    logger.debug("starting the embedded Phoenix; its log is %s", log)
    with log.open("ab") as output:
        return subprocess.Popen(
            [sys.executable, "-m", LAUNCHER, str(folder), *(str(port) for port in ports if port)],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            # Each system ignores the other's way to put the server out of the reach of Ctrl-C.
            start_new_session=True,
            creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
        )


def _environment() -> dict[str, str]:
    """A fixed list of variables: no provider's key, and no other Phoenix's database."""
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    environment |= LOCKED_DOWN
    environment["PHOENIX_WORKING_DIR"] = str(embedded_folder())
    if paths := os.environ.get("PYTHONPATH"):
        absolute = [str(Path(path).absolute()) for path in paths.split(os.pathsep)]
        environment["PYTHONPATH"] = os.pathsep.join(absolute)
    grpc_port = _asked_port("PHOENIX_GRPC_PORT")
    if grpc_port is not None:
        environment["PHOENIX_GRPC_PORT"] = str(grpc_port)
    return environment


def _answers() -> bool:
    import httpx

    try:
        # The port listens from the start, so this request waits until the server is up.
        return httpx.get(f"{embedded_url()}/readyz", timeout=5, trust_env=False, verify=False).is_success
    except httpx.TransportError:
        return False


def _note() -> dict[str, int]:
    try:
        note = json.loads((embedded_folder() / "server.json").read_bytes())
        return {key: abs(int(value)) for key, value in dict(note).items()}
    except (OSError, ValueError, TypeError):
        return {}


def _asked_port(variable: str) -> int | None:
    text = os.environ.get(variable, "").strip()
    if not text:
        return None
    if not (text.isdecimal() and int(text) < 65536):
        raise BadInputError(f"{variable} is {text!r}; it must be a port number, or 0 for any free port")
    return int(text)
