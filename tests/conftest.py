"""Tests mirror the package; shared fixtures live here."""

import shutil
import signal

import pytest

from evalkit._util.files import home
from evalkit.models.choice import PROVIDER_VARIABLES
from tests.support.provider import StandIn
from tests.support.shop import Commands

pytest_plugins = ["tests.support.phoenix"]


@pytest.fixture(autouse=True)
def no_real_services(monkeypatch):
    """A developer's own key, Phoenix or terminal is never used by a test."""
    for name in (*PROVIDER_VARIABLES, "PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    # A test worker inherits COLUMNS, at which the output would wrap.
    monkeypatch.delenv("COLUMNS", raising=False)


@pytest.fixture(autouse=True, scope="session")
def session_home(tmp_path_factory):
    """The tests' own EVALKIT_HOME. It shares only the downloaded models with the developer's."""
    folder = tmp_path_factory.mktemp("home")
    for downloads in ("models", "vectors"):
        (folder / downloads).symlink_to(home(downloads), target_is_directory=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EVALKIT_HOME", str(folder))
        yield folder


@pytest.fixture
def stand_in(monkeypatch, session_home):
    """A stand-in provider that the environment points at."""
    # The judge's exam is remembered by URL, and an earlier stand-in may have had the same port.
    shutil.rmtree(session_home / "exams", ignore_errors=True)
    with StandIn() as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        yield server


@pytest.fixture
def shop(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Commands(tmp_path, capsys)


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("evalkit.models.retries._backoff", lambda state: 0)


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
