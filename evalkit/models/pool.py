"""The providers that a run uses: those that its models and the environment name, or local servers."""

import json
import logging
import re
from collections.abc import Callable
from contextlib import AsyncExitStack
from functools import partial
from urllib.parse import parse_qsl, quote

import httpx2
import openai

from evalkit.models.choice import (
    Address,
    address_of,
    default_model,
    has_own_server,
    is_local,
    model_name,
    names_provider,
)
from evalkit.models.client import HttpProvider, LocalProvider
from evalkit.models.retries import LISTING_RETRIES
from evalkit.records import Usage

HOSTED_TIMEOUT = 60
LOCAL_TIMEOUT = 1800
"""Seconds. A CPU takes minutes to read a long prompt."""
_PLAIN_HEADERS = ("host", "content-length", "content-type", "accept", "accept-encoding", "user-agent")
_IN_A_DEPLOYMENT = re.compile(r"(?<=/openai/)v1(?=/(chat/completions|embeddings)$)")
"""What Azure's dated APIs serve under a deployment. Responses and Decisions are under `/openai/v1`."""
_log = logging.getLogger(__name__)


class Pool(AsyncExitStack):
    """Opens each model's provider once. Leaving the block closes them, and stops every local server.

    Args:
        concurrency: The turns in flight, for which a local server makes room.
        timeout: The seconds that one attempt at a request may take.
        on_usage: Called with the usage of each answered request.
    """

    def __init__(
        self,
        concurrency: int = 1,
        timeout: float | None = None,
        on_usage: Callable[[Usage], None] = lambda usage: None,
    ) -> None:
        super().__init__()
        self._concurrency = concurrency
        self._timeout = timeout
        self._on_usage = on_usage
        self._clients: dict[Address, openai.AsyncOpenAI] = {}
        self._providers: dict[str, HttpProvider] = {}

    async def provider(self, model: str, *, on_demand: bool = False) -> HttpProvider:
        """`on_demand` leaves a local model unfetched until a request needs it."""
        if model not in self._providers:
            self._providers[model] = self._local(model) if is_local(model) else self._hosted(model)
        provider = self._providers[model]
        if isinstance(provider, LocalProvider) and not on_demand:
            await provider.start()
        return provider

    async def hosted_default(self) -> str:
        """The model to use when none is named. A server that has one model is asked for that one."""
        if has_own_server():
            client = self._client(address_of(None)).with_options(timeout=10, max_retries=LISTING_RETRIES)
            try:
                listing = await client.get("/models", cast_to=httpx2.Response)
                [only] = listing.json()["data"]
                return str(only["id"])
            except (openai.OpenAIError, KeyError, TypeError, ValueError) as error:
                _log.debug("the server lists no single model (%s)", type(error).__name__)
        return default_model()

    def _hosted(self, model: str) -> HttpProvider:
        address = address_of(model)
        return HttpProvider(
            self._client(address),
            model_name(model),
            timeout=self._timeout or HOSTED_TIMEOUT,
            on_usage=self._on_usage,
            key_source=address.key_source,
            url_source=address.url_source,
            named=names_provider(model),
        )

    def _client(self, address: Address) -> openai.AsyncOpenAI:
        """One for all of an address's models."""
        if address not in self._clients:
            # By default the SDK keeps only 100 idle connections, and would reopen the others.
            if address.vendor == "openai":
                http: httpx2.AsyncClient = openai.DefaultAsyncHttpxClient(limits=httpx2.Limits())
            else:  # this client follows no redirect, where the hook would hand the key to the new host
                hook = partial(_for_another_vendor, address)
                http = httpx2.AsyncClient(limits=httpx2.Limits(), event_hooks={"request": [hook]})
            self.push_async_callback(http.aclose)
            url, _, query = address.url.partition("?")  # the SDK would put a request's path after the query
            self._clients[address] = openai.AsyncOpenAI(
                api_key=address.key or "none",  # the SDK needs one, though a server may not
                base_url=url,
                default_query=dict(parse_qsl(query)),
                http_client=http,
            )
        return self._clients[address]

    def _local(self, model: str) -> LocalProvider:
        async def serve_model() -> tuple[str, str]:
            from evalkit.models.local.server import serve

            return await self.enter_async_context(serve(model, self._concurrency))

        direct = openai.DefaultAsyncHttpxClient(trust_env=False)  # a proxy cannot reach our loopback
        self.push_async_callback(direct.aclose)
        client = openai.AsyncOpenAI(api_key="none", base_url="http://127.0.0.1:0", http_client=direct)
        return LocalProvider(client, model, serve_model, self._timeout or LOCAL_TIMEOUT, self._on_usage)


async def _for_another_vendor(address: Address, request: httpx2.Request) -> None:
    """Send this provider's key, and none of the headers that the SDK makes from OpenAI's variables."""
    headers = {name: request.headers[name] for name in _PLAIN_HEADERS if name in request.headers}
    if address.key:
        headers["authorization"] = f"Bearer {address.key}"
    if address.vendor == "azure" and not address.key_source.endswith("TOKEN"):
        headers["api-key"] = address.key
    request.headers = httpx2.Headers(headers)
    if address.api_version and _IN_A_DEPLOYMENT.search(request.url.path):
        deployment = quote(json.loads(request.content)["model"], safe="")
        path = _IN_A_DEPLOYMENT.sub(f"deployments/{deployment}", request.url.path)
        request.url = request.url.copy_with(path=path).copy_set_param("api-version", address.api_version)
