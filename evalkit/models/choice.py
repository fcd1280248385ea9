"""Where a model runs, and which one runs when none is named."""

import os
from pathlib import Path
from urllib.parse import urlsplit

OPENAI_URL = "https://api.openai.com/v1"
HOSTED_MODEL = "gpt-5.4-mini"
LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"


def is_local(model: str | None) -> bool:
    """With no provider in the environment every model is local; so, always, is a GGUF file on disk."""
    if not (os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL")):
        return True
    return bool(model and model.lower().endswith(".gguf") and Path(model).is_file())


def provider_name(model: str | None) -> str:
    """`local`, or the provider's host. Neither a port, which may change, nor a password is part of it."""
    if is_local(model):
        return "local"
    return urlsplit(os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).hostname or ""
