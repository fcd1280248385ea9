"""Which Phoenix to use: the one that the environment names, else the embedded one."""

import asyncio
import os
import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from evalkit.phoenix import embedded
from evalkit.records import BadInputError, IncompleteError


@dataclass(frozen=True)
class Phoenix:
    url: str
    api_key: str = field(default="", repr=False)
    embedded: bool = False


def connect() -> Phoenix:
    """The Phoenix to publish to. This blocks while the embedded one starts."""
    try:
        return named() or Phoenix(embedded.start(), embedded=True)
    except OSError as error:
        raise IncompleteError(f"the embedded Phoenix cannot start: {error}") from None


def connecting() -> asyncio.Future[Phoenix]:
    """Connects while the event loop goes on. Its thread, unlike an executor's, does not hold up Ctrl-C."""
    if not named():  # a malformed setting is reported now, before any work
        embedded.asked_port()
    found: Future[Phoenix] = Future()
    found.set_running_or_notify_cancel()

    def work() -> None:
        try:
            found.set_result(connect())
        except Exception as error:
            found.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return asyncio.wrap_future(found)


def named() -> Phoenix | None:
    """The Phoenix of `PHOENIX_COLLECTOR_ENDPOINT`, which may be written as an exporter's `/v1/traces`."""
    if not (endpoint := os.environ.get("PHOENIX_COLLECTOR_ENDPOINT", "").strip()):
        return None
    try:
        parts = urlsplit(endpoint)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or "@" in parts.netloc:
        raise BadInputError(
            "PHOENIX_COLLECTOR_ENDPOINT must be an address such as http://localhost:6006, "
            "with no password in it (a key goes in PHOENIX_API_KEY)"
        )
    key = os.environ.get("PHOENIX_API_KEY", "").strip()
    if not (key.isascii() and key.isprintable()):
        raise BadInputError("PHOENIX_API_KEY holds a character that no key has; copy it again")
    return Phoenix(f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/v1/traces')}", key)
