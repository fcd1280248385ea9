"""The providers that an agent names for itself. Each request goes on with the agent's own credentials."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

import httpx2
import openai

from evalkit._util import secrets
from evalkit.bridge.environment import NOWHERE
from evalkit.models.choice import OPENAI_URL
from evalkit.models.client import HttpProvider
from evalkit.models.provider import Provider

_OUR_HEADERS = ("host", "content-length", "content-type", "accept", "accept-encoding")
"""These describe the request that evalkit sends, not the one that the agent wrote."""
_HOP_HEADERS = ("connection", "keep-alive", "transfer-encoding", "expect", "proxy-authorization")
_DEPLOYMENT = re.compile(r"(?<=/openai/deployments/)[^/]+")
"""Azure takes the model from the path."""


@dataclass(frozen=True)
class Destination:
    """Where an intercepted request was bound, and with which headers."""

    url: str
    headers: Mapping[str, str]


_destination: ContextVar[Destination] = ContextVar("destination")


class Upstreams(AsyncExitStack):
    """One provider for each address, so that each has its own retries and rate limit."""

    def __init__(self) -> None:
        super().__init__()
        self._providers: dict[tuple[Provider, str], Provider] = {}
        self._http: httpx2.AsyncClient | None = None

    @contextmanager
    def provider_for(
        self, destination: Destination | None, path: str, own: Provider, model: str | None
    ) -> Iterator[Provider]:
        """The provider to ask inside this block.

        Args:
            destination: None for a request that named the bridge itself.
            path: The end of the URL, such as `/chat/completions`.
            own: The run's provider.
            model: The model that replaces the agent's, if any.
        """
        if destination is None or _means_own(destination.url, own):
            yield own
            return
        assert isinstance(own, HttpProvider)
        parts = urlsplit(destination.url)
        base = parts._replace(path=parts.path.rstrip("/").removesuffix(path), query="").geturl()
        if model and not own.local:
            base = _DEPLOYMENT.sub(quote(model, safe=""), base)
        if (own, base) not in self._providers:
            client = openai.AsyncOpenAI(base_url=base, api_key="none", http_client=self._http_client())
            self._providers[own, base] = own.with_client(client)
        secrets.register_named(destination.headers)
        secrets.register_url(destination.url)
        token = _destination.set(destination)
        try:
            yield self._providers[own, base]
        finally:
            _destination.reset(token)

    def _http_client(self) -> httpx2.AsyncClient:
        if self._http is None:
            # A redirect is not followed: the hook would hand the agent's credentials to the new host.
            self._http = httpx2.AsyncClient(limits=httpx2.Limits(), event_hooks={"request": [_as_the_agent]})
            self.push_async_callback(self._http.aclose)
        return self._http


def _means_own(url: str, own: Provider) -> bool:
    """The local model stands in for the provider that `OpenAI()` would ask."""
    usual = (OPENAI_URL, os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)
    return url.startswith(NOWHERE) or (own.local and url.startswith(usual))


async def _as_the_agent(request: httpx2.Request) -> None:
    """Swap all the SDK's headers for the agent's, so that no credential of evalkit's goes to another host."""
    destination = _destination.get()
    headers = {name: value for name, value in destination.headers.items() if name not in _HOP_HEADERS}
    headers |= {name: request.headers[name] for name in _OUR_HEADERS if name in request.headers}
    request.headers = httpx2.Headers(headers)
    if query := urlsplit(destination.url).query:
        request.url = request.url.copy_with(query=query.encode())
