"""The environment variables that an agent's code sees."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

NOWHERE = "http://127.0.0.1:0/evalkit/v1"
"""The provider's address when there is none. Nothing can listen there, so only the bridge can answer."""
BRIDGE_HEADER = "x-evalkit-bridge"
"""Marks every response of the bridge."""
_PROVIDER_VARIABLES = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE")


def bridge_variables(base_url: str, key: str) -> dict[str, str]:
    """What points the usual SDKs of another process at the bridge."""
    return {"OPENAI_BASE_URL": base_url, "OPENAI_API_BASE": base_url, "OPENAI_API_KEY": key, **_always()}


def child_environment(given: Mapping[str, str], base_url: str, key: str) -> dict[str, str]:
    """A child's variables, pointed at the bridge, unless its parent has chosen another provider for it."""
    variables = bridge_variables(base_url, key)
    if any(given.get(name) != os.environ.get(name) for name in _PROVIDER_VARIABLES):
        return dict(given)
    return {**given, **variables}


def provider_key() -> str:
    """The provider's key; empty when it is too short to be a secret."""
    key = os.environ.get("OPENAI_API_KEY", "").strip()
    return key if len(key) > 8 else ""


@dataclass
class _Saved:
    lock: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0
    values: dict[str, str | None] = field(default_factory=dict)


_saved = _Saved()


@contextmanager
def stand_in_environment() -> Iterator[None]:
    """Lets a user's code make `OpenAI()` even when there is no provider, as with the local model.

    When the last of any overlapping blocks ends, the provider's variables are as they were, even if that code
    changed them.
    """
    with _saved.lock:
        if not _saved.users:
            stand_ins = _always()
            if not os.environ.get("OPENAI_API_KEY"):
                stand_ins["OPENAI_API_KEY"] = "evalkit"
                stand_ins["OPENAI_BASE_URL"] = os.environ.get("OPENAI_BASE_URL") or NOWHERE
            _saved.values = {name: os.environ.get(name) for name in (*stand_ins, *_PROVIDER_VARIABLES)}
            os.environ.update(stand_ins)
        _saved.users += 1
    try:
        yield
    finally:
        with _saved.lock:
            _saved.users -= 1
            if not _saved.users:
                _restore(_saved.values)


def _always() -> dict[str, str]:
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if direct != "*":
        direct = f"{direct},127.0.0.1".lstrip(",")  # a proxy cannot reach the bridge
    # The Agents SDK would upload each turn to OpenAI.
    return {"NO_PROXY": direct, "no_proxy": direct, "OPENAI_AGENTS_DISABLE_TRACING": "1"}


def _restore(values: dict[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
