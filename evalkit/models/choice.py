"""Where a model runs, and which one runs when none is named.

A model is written `NAME`, `PROVIDER:NAME` or `NAME@URL`. That text is stored with a run, so it never holds a
key: keys come from the environment.
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from evalkit.records import BadInputError

OPENAI_URL = "https://api.openai.com/v1"
HOSTED_MODEL = "gpt-5.4-mini"
LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LOCAL_JUDGE = "HuggingFaceTB/SmolLM3-3B"
"""The judge of `score --judge` when there is no key. The name `local` stands for it."""
NO_KEY = "evalkit"
NOWHERE = "http://127.0.0.1:0/evalkit/v1"
"""The bridge sets these two, so that an agent can make its client with no provider. Port 0 is never open."""


@dataclass(frozen=True)
class Vendor:
    """A provider with an OpenAI-compatible endpoint, and the variables that its own SDK reads."""

    key_variables: tuple[str, ...]
    url_variables: tuple[str, ...]
    url: str
    """Its address when no variable gives one. Empty when each account has its own."""
    path: str
    """Where the OpenAI-compatible API lies under that address."""
    default_model: str
    families: tuple[str, ...] = ()
    """How the names of its own models start."""
    other_urls: dict[str, str] = field(default_factory=dict)
    """Address variables that only an agent's libraries read, each with its default if it has one."""

    @property
    def addresses(self) -> dict[str, str]:
        """Every address variable, with what it stands for when it is unset."""
        return dict.fromkeys(self.url_variables, self.url) | self.other_urls


_GEMINI_URL = "https://generativelanguage.googleapis.com"
VENDORS = {
    "openai": Vendor(("OPENAI_API_KEY",), ("OPENAI_BASE_URL",), OPENAI_URL, "", HOSTED_MODEL),
    "azure": Vendor(
        ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN", "AZURE_API_KEY"),
        ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
        url="",
        path="/openai/v1",
        default_model=HOSTED_MODEL,  # a deployment is usually named after its model
    ),
    "anthropic": Vendor(
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        ("ANTHROPIC_BASE_URL",),
        url="https://api.anthropic.com",
        path="/v1",
        default_model="claude-sonnet-5-5",
        families=("claude-",),
        other_urls={"ANTHROPIC_API_URL": "", "ANTHROPIC_API_BASE": ""},
    ),
    "gemini": Vendor(
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        ("GOOGLE_GEMINI_BASE_URL",),
        url=_GEMINI_URL,
        path="/v1beta/openai",
        default_model="gemini-3.8-flash",
        families=("gemini-",),
        other_urls={"GEMINI_API_BASE": f"{_GEMINI_URL}/v1beta", "GOOGLE_VERTEX_BASE_URL": ""},
    ),
}
"""The first that the environment sets up is the default."""
_AZURE_DEPLOYMENT = (
    "AZURE_OPENAI_DEPLOYMENT",
    "AZURE_OPENAI_DEPLOYMENT_NAME",
    "AZURE_OPENAI_CHAT_DEPLOYMENT_NAME",
)
_AZURE_VERSION = ("OPENAI_API_VERSION", "AZURE_OPENAI_API_VERSION", "AZURE_API_VERSION")
PROVIDER_VARIABLES = (
    *(name for vendor in VENDORS.values() for name in (*vendor.key_variables, *vendor.url_variables)),
    *_AZURE_DEPLOYMENT,
    *_AZURE_VERSION,
)
_AT_A_URL = re.compile(r"(?P<name>.*?)@(?P<url>\w+://[^#]*)(?:#(?P<key_variable>.*))?", re.DOTALL)


@dataclass(frozen=True)
class Address:
    """Where a hosted model is asked, and with which key."""

    vendor: str
    """A name in `VENDORS`; empty for a URL in the model's name."""
    url: str = field(repr=False)
    """The base URL. Its user-info and query may hold secrets."""
    url_source: str
    """What a message tells the user to check, such as `OPENAI_BASE_URL`."""
    key: str = field(repr=False)
    key_source: str
    api_version: str = ""
    """The date of one of Azure's APIs that take the deployment in the path."""


def model_name(model: str) -> str:
    """The name that the provider knows the model by."""
    if at_a_url := _AT_A_URL.fullmatch(model):
        return at_a_url["name"]
    vendor, colon, name = model.partition(":")
    return name if colon and vendor in VENDORS else model


def names_provider(model: str | None) -> bool:
    """Whether the model is written `PROVIDER:NAME` or `NAME@URL`."""
    return model is not None and model_name(model) != model


def is_local(model: str | None) -> bool:
    """Whether evalkit serves the model itself. With no provider in the environment, it serves every model."""
    if names_provider(model) or "://" in (model or ""):
        return False
    name = model or ""
    is_gguf = name.lower().endswith(".gguf")
    if name == "local" or (is_gguf and Path(name).expanduser().is_file()):
        return True
    if has_own_server():
        return False
    # No vendor has such models, and a turn that was meant to stay here must not be sent there to find out.
    if is_gguf or name in (LOCAL_MODEL, LOCAL_JUDGE):
        return True
    return not _vendors_set_up()


def has_own_server() -> bool:
    """Whether `OPENAI_BASE_URL` names a server, which may have any model."""
    return bool(_first_set(VENDORS["openai"].url_variables)[1])


def has_openai_provider() -> bool:
    """Whether `OpenAI()` would reach a provider without evalkit."""
    return "openai" in _vendors_set_up()


def default_model() -> str:
    """The hosted model to use when none is named."""
    vendor = _vendor_of("")
    deployment = _first_set(_AZURE_DEPLOYMENT)[1] if vendor == "azure" else ""
    return deployment or VENDORS[vendor].default_model


def address_of(model: str | None) -> Address:
    """Where a hosted model is asked. Raises BadInputError when its name or a variable is wrong."""
    model = model or ""
    if "://" in model_name(model) or (names_provider(model) and not model_name(model)):
        raise BadInputError("write a model as NAME, PROVIDER:NAME or NAME@URL")
    if at_a_url := _AT_A_URL.fullmatch(model):
        return _address_at(at_a_url["url"], at_a_url["key_variable"])
    return _address_of_vendor(_vendor_of(model))


def provider_name(model: str | None) -> str:
    """`local`, or the provider's host. Neither a port, which may change, nor a password is part of it."""
    if is_local(model):
        return "local"
    return urlsplit(address_of(model).url).hostname or ""


def endpoint(model: str | None) -> str:
    """What `Provider.endpoint` is for this model, with no provider opened."""
    return "local" if is_local(model) else public_url(address_of(model).url)


def public_url(url: str) -> str:
    """The URL without its user-info and query, either of which may hold a secret."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


def _vendor_of(model: str) -> str:
    if names_provider(model):
        return model.partition(":")[0]
    vendors = _vendors_set_up()
    if not has_own_server():
        for vendor in vendors:
            if model.startswith(VENDORS[vendor].families):
                return vendor
    return vendors[0] if vendors else "openai"


def _vendors_set_up() -> list[str]:
    names = []
    for name, vendor in VENDORS.items():
        has_key = _first_set(vendor.key_variables)[1]
        has_url = vendor.url or _first_set(vendor.url_variables)[1]
        if (has_key and has_url) or (name == "openai" and has_own_server()):
            names.append(name)
    if not names and _first_set(VENDORS["azure"].url_variables)[1]:
        return ["azure"]  # a missing key is a mistake to report, and no reason to download a model
    return names


def _address_of_vendor(name: str) -> Address:
    vendor = VENDORS[name]
    url_variable, url = _first_set(vendor.url_variables)
    key_variable, key = _first_set(vendor.key_variables)
    if not (url or vendor.url):
        raise BadInputError(f"a model at {name} needs {url_variable}")
    if not key and not (name == "openai" and url):  # someone's own server may want none
        raise BadInputError(f"a model at {name} needs {key_variable}")
    parts = urlsplit(_checked_url(url or vendor.url, url_variable))
    path = parts.path.rstrip("/")
    version = ""
    if name == "azure":
        # The portal shows a deployment's whole URL, and people paste that.
        dated = re.search(r"\d{4}-\d\d-\d\d[\w-]*", f"{_first_set(_AZURE_VERSION)[1]} {parts.query}")
        if dated and not path.endswith(vendor.path):
            version = dated[0]
        path = re.sub(r"/openai(/.*)?$", "", path)
        parts = parts._replace(query=re.sub(r"\bapi-version=[^&]*&?", "", parts.query))
    url = parts._replace(path=path.removesuffix(vendor.path) + vendor.path).geturl()
    return Address(name, url, url_variable, _checked_key(key, key_variable), key_variable, version)


def _address_at(url: str, key_variable: str | None) -> Address:
    """No key goes to such an address unless the model names its variable."""
    source = "the model's address"
    parts = urlsplit(_checked_url(url, source))
    if "@" in parts.netloc or parts.query:
        raise BadInputError(
            f"{source} is stored with the run, so it may have no user-info or query; "
            "write NAME@URL#KEY_VARIABLE, or use OPENAI_BASE_URL"
        )
    if key_variable is None:
        return Address("", url, source, "", "that the model is written NAME@URL#KEY_VARIABLE")
    key = os.environ.get(key_variable, "").strip()
    if not key:  # what follows the # is not quoted, since it may be the key itself
        raise BadInputError(f"what follows # in {source} must be the name of a variable that is set")
    return Address("", url, source, _checked_key(key, key_variable), key_variable)


def _first_set(variables: tuple[str, ...]) -> tuple[str, str]:
    """The first of these that is set, and its value. With none, the first and empty text."""
    for name in variables:
        value = os.environ.get(name, "").strip()
        if value not in ("", NO_KEY, NOWHERE):
            return name, value
    return variables[0], ""


def _checked_url(url: str, source: str) -> str:
    """A malformed URL is not quoted, since it may hold a password."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    raise BadInputError(f"{source} is no URL; write it like http://localhost:8000/v1")


def _checked_key(key: str, source: str) -> str:
    """The SDK would quote a malformed key in its error."""
    if not (key.isascii() and key.isprintable()):
        raise BadInputError(f"{source} holds a line break or a character that is not ASCII")
    return key
