"""Where each request of an agent goes on to: its own provider, with its own credentials, or the run's."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

import httpx2
import openai

from evalkit._util import secrets
from evalkit.bridge.environment import OTHER_VENDORS
from evalkit.models.choice import LOCAL_JUDGE, LOCAL_MODEL, NOWHERE, OPENAI_URL, has_openai_provider
from evalkit.models.client import HttpProvider
from evalkit.models.provider import Provider
from evalkit.records import BadInputError, Json
from evalkit.wire.apis import CHAT, RESPONSES, dialect_at

_OUR_HEADERS = ("host", "content-length", "content-type", "accept", "accept-encoding")
"""These describe the request that evalkit sends, not the one that the agent wrote."""
_HOP_HEADERS = ("connection", "keep-alive", "transfer-encoding", "expect", "proxy-authorization")
_RAW_RESPONSE = "x-stainless-raw-response"
"""The agent's SDK tells itself with this what to return, and ours would obey it too."""


@dataclass(frozen=True)
class Destination:
    """Where a request was bound, and with which headers."""

    url: str
    headers: Mapping[str, str]


def destination_behind(variable: str, rest: str, headers: Mapping[str, str], token: str) -> Destination:
    """Where a request would have gone, had the variable and the keys not been pointed at the bridge.

    Args:
        variable: The one that holds the provider's address.
        rest: The path and query that the SDK added to that address.
        headers: The request's.
        token: The turn's. It stands for the provider's key, or for the key whose variable follows it.

    Raises:
        BadInputError: The environment has no such provider, or the key is another provider's.
    """
    vendor = next((each for each in OTHER_VENDORS if variable in each.addresses), None)
    address = vendor and (os.environ.get(variable, "").strip() or vendor.addresses[variable])
    if not vendor or not address:
        raise BadInputError(f"the agent asked a model at {variable}, which is not set")
    keys = {name: os.environ.get(name, "").strip() for name in vendor.key_variables}
    keys = {name: key for name, key in keys.items() if key}
    # Otherwise the agent has settings of its own, and the usual address may not be the one that it means.
    if not keys and not os.environ.get(variable):
        raise BadInputError(f"the agent asked a model at {variable}; export {vendor.key_variables[0]} for it")

    def real_key(stand_in: re.Match[str]) -> str:
        name = stand_in[1] or next(iter(keys), None)
        if name and name not in keys:
            raise BadInputError(f"the agent sent {name} to {variable}, which is another provider's address")
        return keys[name] if name else "none"

    stand_in = re.compile(re.escape(token) + r"(?:-([A-Z_]+))?")
    real = {name: stand_in.sub(real_key, value) for name, value in headers.items()}
    return Destination(address.rstrip("/") + stand_in.sub(real_key, rest), real)


_destination: ContextVar[Destination] = ContextVar("destination")


class Upstreams(AsyncExitStack):
    """One provider for each address, so that each has its own retries and rate limit."""

    def __init__(self) -> None:
        super().__init__()
        self._providers: dict[tuple[Provider, str], Provider] = {}
        self._http: httpx2.AsyncClient | None = None

    @contextmanager
    def routed(
        self, destination: Destination | None, path: str, body: Json, own: Provider, model: str | None
    ) -> Iterator[tuple[Provider, Json]]:
        """The provider to ask inside this block, and the body with the model that it is to be asked for.

        Args:
            destination: None for a request in OpenAI's dialects that named the bridge itself.
            path: A dialect's `path`, or the end of the URL, such as `/embeddings`.
            body: The agent's request.
            own: The run's provider.
            model: The model that replaces the agent's, if any.
        """
        dialect = dialect_at(path)
        if destination is None or _means_own(destination.url, path, own):
            # A provider that only stands in for OpenAI does not have the model that the agent names.
            if dialect and (model or own.local or not has_openai_provider() or not body.get("model")):
                body = {**body, "model": own.model}
            yield own, body
            return
        if dialect:
            if model and not _is_local_only(own.model):
                body = {**body, "model": own.model}
            destination = replace(destination, url=dialect.url(destination.url, dialect.unstreamed(body)))
        secrets.register_named(destination.headers)
        secrets.register_url(destination.url)
        token = _destination.set(destination)
        try:
            yield self._provider_at(destination.url, path, own), body
        finally:
            _destination.reset(token)

    def _provider_at(self, url: str, path: str, own: Provider) -> Provider:
        assert isinstance(own, HttpProvider)
        parts = urlsplit(url)
        whole = parts.path.rstrip("/")
        folder = whole.removesuffix(path) if whole.endswith(path) else whole.rpartition("/")[0]
        base = parts._replace(path=folder, query="").geturl()
        if (own, base) not in self._providers:
            client = openai.AsyncOpenAI(base_url=base, api_key="none", http_client=self._http_client())
            self._providers[own, base] = own.with_client(client)
        return self._providers[own, base]

    def _http_client(self) -> httpx2.AsyncClient:
        if self._http is None:
            # A redirect is not followed: the hook would hand the agent's credentials to the new host.
            self._http = httpx2.AsyncClient(limits=httpx2.Limits(), event_hooks={"request": [_as_the_agent]})
            self.push_async_callback(self._http.aclose)
        return self._http


def _is_local_only(model: str) -> bool:
    """Whether no other provider can have this model."""
    return model in ("local", LOCAL_MODEL, LOCAL_JUDGE) or model.lower().endswith(".gguf")


def _means_own(url: str, path: str, own: Provider) -> bool:
    """Whether the run's provider takes the request. It speaks only OpenAI's dialects."""
    if url.startswith(NOWHERE):
        return True
    if dialect_at(path) not in (CHAT, RESPONSES):
        return False
    usual = (OPENAI_URL, os.environ.get("OPENAI_BASE_URL") or OPENAI_URL)
    return (isinstance(own, HttpProvider) and own.named) or (own.local and url.startswith(usual))


async def _as_the_agent(request: httpx2.Request) -> None:
    """Swap the SDK's URL and headers for the agent's, so that no credential of evalkit's goes to its host."""
    destination = _destination.get()
    headers = {name: value for name, value in destination.headers.items() if name not in _HOP_HEADERS}
    headers |= {name: request.headers[name] for name in _OUR_HEADERS if name in request.headers}
    headers.pop(_RAW_RESPONSE, None)
    request.headers = httpx2.Headers(headers)
    request.url = httpx2.URL(destination.url)
