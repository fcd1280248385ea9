"""Tests mirror the package; shared fixtures live here."""

import signal

import pytest

from tests.support.provider import StandIn
from tests.support.shop import Commands

pytest_plugins = ["tests.support.phoenix"]


@pytest.fixture(autouse=True)
def no_real_services(monkeypatch):
    """A developer's own key or Phoenix is never used by a test."""
    for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "PHOENIX_COLLECTOR_ENDPOINT", "PHOENIX_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def stand_in(monkeypatch):
    """A stand-in provider that the environment points at."""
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
    monkeypatch.setattr("evalkit.models.provider._backoff", lambda state: 0)


@pytest.fixture(autouse=True, scope="session")
def interruptible():
    """A shell starts background jobs with Ctrl-C ignored, and the commands under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
