"""The environment variables that an agent's code sees."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from evalkit.models.choice import NO_KEY, NOWHERE, VENDORS

BRIDGE_HEADER = "x-evalkit-bridge"
"""Marks every response of the bridge."""
VIA = "via"
"""In a bridge URL, this is followed by the variable whose real address the URL stands for."""
_OPENAI_VARIABLES = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE")
_SHARED_KEY = "GOOGLE_API_KEY"
"""A command gets this one as it is, since tools use it for Google's other services."""
OTHER_VENDORS = [vendor for name, vendor in VENDORS.items() if name != "openai"]
"""Another process gets a bridge address and a stand-in key for each, which the bridge swaps back."""


def command_environment(base_url: str, key: str) -> dict[str, str]:
    """A command's variables: ours, pointed at the bridge, and without any that holds a provider's key."""
    real = provider_keys()
    inherited = {name: value for name, value in os.environ.items() if not any(it in value for it in real)}
    return inherited | _pointing(os.environ, base_url, key)


def child_environment(given: Mapping[str, str], base_url: str, key: str) -> dict[str, str]:
    """The variables of a process that a function starts, pointed at the bridge."""
    return {**given, **_pointing(given, base_url, key)}


def _pointing(given: Mapping[str, str], base_url: str, key: str) -> dict[str, str]:
    """A provider whose variables differ from ours was chosen by the child's parent, and is left alone."""

    def unchanged(names: tuple[str, ...]) -> bool:
        return all(given.get(name) == os.environ.get(name) for name in names)

    variables = _always()
    for vendor in OTHER_VENDORS:
        if unchanged((*vendor.addresses, *vendor.key_variables)):
            pointed = [name for name, usual in vendor.addresses.items() if usual or given.get(name)]
            variables |= {name: f"{base_url}/{VIA}/{name}" for name in pointed}
            held = [name for name in vendor.key_variables if name != _SHARED_KEY and given.get(name)]
            variables |= {name: f"{key}-{name}" for name in held}
    if unchanged(_OPENAI_VARIABLES):
        variables |= {"OPENAI_BASE_URL": base_url, "OPENAI_API_KEY": key}
        # LangChain's Azure client refuses to have this beside its endpoint.
        if given.get("OPENAI_API_BASE") or not given.get("AZURE_OPENAI_ENDPOINT"):
            variables["OPENAI_API_BASE"] = base_url
    return variables


def provider_keys() -> list[str]:
    """The providers' keys that the bridge holds for a command, but for those too short to be a secret."""
    names = [name for vendor in VENDORS.values() for name in vendor.key_variables]
    shared = os.environ.get(_SHARED_KEY, "").strip()
    keys = (os.environ.get(name, "").strip() for name in names)
    return [key for key in keys if len(key) > 8 and key != shared]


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
                stand_ins["OPENAI_API_KEY"] = NO_KEY
                stand_ins["OPENAI_BASE_URL"] = os.environ.get("OPENAI_BASE_URL") or NOWHERE
            _saved.values = {name: os.environ.get(name) for name in (*stand_ins, *_OPENAI_VARIABLES)}
            os.environ.update(stand_ins)
        _saved.users += 1
    try:
        yield
    finally:
        with _saved.lock:
            _saved.users -= 1
            if not _saved.users:
                set_variables(_saved.values)


def _always() -> dict[str, str]:
    direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if direct != "*":
        direct = f"{direct},127.0.0.1".lstrip(",")  # a proxy cannot reach the bridge
    # The Agents SDK would upload each turn to OpenAI.
    return {"NO_PROXY": direct, "no_proxy": direct, "OPENAI_AGENTS_DISABLE_TRACING": "1"}


def set_variables(values: Mapping[str, str | None]) -> None:
    """Set each environment variable, or remove it where the value is None."""
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
