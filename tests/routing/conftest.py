import pytest


@pytest.fixture(autouse=True)
def _shared_vectors(tmp_path_factory, monkeypatch):
    """One vector cache for these tests, and never the user's."""
    monkeypatch.setenv("EVALKIT_HOME", str(tmp_path_factory.getbasetemp() / "routing-home"))
