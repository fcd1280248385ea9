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
VIA = "via"
"""In a bridge URL, this is followed by the variable whose real address the URL stands for."""
_NO_KEY = "evalkit"
_OPENAI_VARIABLES = ("OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_API_BASE")


@dataclass(frozen=True)
class Vendor:
    """The variables that the SDKs and frameworks of a provider other than OpenAI read."""

    addresses: dict[str, str]
    """With the address that each stands for when unset. One with none is pointed only when it is set."""
    keys: tuple[str, ...]
    """Another process gets a stand-in for each, which the bridge swaps back."""
    shared_keys: tuple[str, ...] = ()
    """These are left as they are, since tools use them for the vendor's other services."""

    @property
    def variables(self) -> tuple[str, ...]:
        return (*self.addresses, *self.keys, *self.shared_keys)


_GEMINI_URL = "https://generativelanguage.googleapis.com"
VENDORS = {
    "anthropic": Vendor(
        {
            "ANTHROPIC_BASE_URL": "https://api.anthropic.com",
            "ANTHROPIC_API_URL": "",
            "ANTHROPIC_API_BASE": "",
        },
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    "gemini": Vendor(
        {
            "GOOGLE_GEMINI_BASE_URL": _GEMINI_URL,
            "GEMINI_API_BASE": f"{_GEMINI_URL}/v1beta",
            "GOOGLE_VERTEX_BASE_URL": "",
        },
        ("GEMINI_API_KEY",),
        ("GOOGLE_API_KEY",),
    ),
    "azure": Vendor(
        {"AZURE_OPENAI_ENDPOINT": "", "AZURE_API_BASE": ""},
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AZURE_API_KEY"),
    ),
}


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
    for vendor in VENDORS.values():
        if unchanged(vendor.variables):
            pointed = [name for name, usual in vendor.addresses.items() if usual or given.get(name)]
            variables |= {name: f"{base_url}/{VIA}/{name}" for name in pointed}
            variables |= {name: f"{key}-{name}" for name in vendor.keys if given.get(name)}
    if unchanged(_OPENAI_VARIABLES):
        variables |= {"OPENAI_BASE_URL": base_url, "OPENAI_API_KEY": key}
        # LangChain's Azure client refuses to have this beside its endpoint.
        if given.get("OPENAI_API_BASE") or not given.get("AZURE_OPENAI_ENDPOINT"):
            variables["OPENAI_API_BASE"] = base_url
    return variables


def provider_keys() -> list[str]:
    """The providers' keys that the bridge holds for a command, but for those too short to be a secret."""
    names = ["OPENAI_API_KEY", *(name for vendor in VENDORS.values() for name in vendor.keys)]
    shared = {os.environ.get(name) for vendor in VENDORS.values() for name in vendor.shared_keys}
    keys = (os.environ.get(name, "").strip() for name in names)
    return [key for key in keys if len(key) > 8 and key not in shared]


def has_openai_provider() -> bool:
    """Whether `OpenAI()` would reach a provider without evalkit."""
    has_key = os.environ.get("OPENAI_API_KEY", "") not in ("", _NO_KEY)
    return has_key or os.environ.get("OPENAI_BASE_URL", "") not in ("", NOWHERE)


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
                stand_ins["OPENAI_API_KEY"] = _NO_KEY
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
