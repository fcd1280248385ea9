"""Where a model runs, and which one runs when none is named."""

import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from evalkit.records import BadInputError

OPENAI_URL = "https://api.openai.com/v1"
HOSTED_MODEL = "gpt-5.4-mini"
LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
LOCAL_JUDGE = "HuggingFaceTB/SmolLM3-3B"
"""The judge of `score --judge` when there is no key. The name `local` stands for it."""


def is_local(model: str | None) -> bool:
    """Whether evalkit serves the model itself. With no provider in the environment, it serves every model."""
    name = model or ""
    is_gguf = name.lower().endswith(".gguf")
    if name == "local" or (is_gguf and Path(name).expanduser().is_file()):
        return True
    if os.environ.get("OPENAI_BASE_URL"):
        return False
    # OpenAI has no such models, and a turn that was meant to stay here must not be sent there to find out.
    if is_gguf or name in (LOCAL_MODEL, LOCAL_JUDGE):
        return True
    return not os.environ.get("OPENAI_API_KEY")


def provider_name(model: str | None) -> str:
    """`local`, or the provider's host. Neither a port, which may change, nor a password is part of it."""
    if is_local(model):
        return "local"
    return urlsplit(hosted_url()).hostname or ""


def endpoint(model: str | None) -> str:
    """What `Provider.endpoint` is for this model, with no provider opened."""
    return "local" if is_local(model) else public_url(hosted_url())


def public_url(url: str) -> str:
    """The URL without its user-info and query, either of which may hold a secret."""
    parts = urlsplit(url)
    host = parts.netloc.rpartition("@")[2].lower()
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


def hosted_url() -> str:
    """The base URL in the environment. A malformed one is not quoted, since it may hold a password."""
    url = os.environ.get("OPENAI_BASE_URL", "").strip() or OPENAI_URL
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable():
            return url
    raise BadInputError("OPENAI_BASE_URL is no URL; write it like http://localhost:8000/v1")


def hosted_key() -> str:
    """The SDK needs a key, though a server may not. It would quote a malformed one in its error."""
    key = os.environ.get("OPENAI_API_KEY", "").strip() or "none"
    if not (key.isascii() and key.isprintable()):
        raise BadInputError("OPENAI_API_KEY holds a line break or a character that is not ASCII")
    return key
