"""The providers that a run uses: the one that the environment names, or local servers."""

import logging
import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from urllib.parse import parse_qsl

import httpx2
import openai

from evalkit.models.choice import HOSTED_MODEL, hosted_key, hosted_url, is_local
from evalkit.models.client import HttpProvider
from evalkit.models.retries import LISTING_RETRIES
from evalkit.records import Usage

HOSTED_TIMEOUT = 60
LOCAL_TIMEOUT = 1800
"""Seconds. A CPU takes minutes to read a long prompt."""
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
        self._hosted: openai.AsyncOpenAI | None = None
        self._providers: dict[str, HttpProvider] = {}

    async def provider(self, model: str) -> HttpProvider:
        if model not in self._providers:
            local = is_local(model)
            client = await (self._local_client(model) if local else self._hosted_client())
            timeout = self._timeout or (LOCAL_TIMEOUT if local else HOSTED_TIMEOUT)
            self._providers[model] = HttpProvider(
                client, model, timeout=timeout, local=local, on_usage=self._on_usage
            )
        return self._providers[model]

    async def hosted_default(self) -> str:
        """The model to use when none is named. A server that has one model is asked for that one."""
        if not os.environ.get("OPENAI_BASE_URL"):
            return HOSTED_MODEL
        client = await self._hosted_client()
        try:
            listing = await client.with_options(timeout=10, max_retries=LISTING_RETRIES).get(
                "/models", cast_to=httpx2.Response
            )
            [only] = listing.json()["data"]
            return str(only["id"])
        except (openai.OpenAIError, KeyError, TypeError, ValueError) as error:
            _log.debug("the server lists no single model (%s); using %s", type(error).__name__, HOSTED_MODEL)
            return HOSTED_MODEL

    async def _hosted_client(self) -> openai.AsyncOpenAI:
        """One for all models. The SDK keeps only 100 idle connections, and would reopen the others."""
        if self._hosted is None:
            key = hosted_key()
            url, _, query = hosted_url().partition("?")  # the SDK would put a request's path after the query
            http = openai.DefaultAsyncHttpxClient(limits=httpx2.Limits())
            self._hosted = await self.enter_async_context(
                openai.AsyncOpenAI(
                    api_key=key, base_url=url, default_query=dict(parse_qsl(query)), http_client=http
                )
            )
        return self._hosted

    async def _local_client(self, model: str) -> openai.AsyncOpenAI:
        from evalkit.models.local.server import serve

        url, key = await self.enter_async_context(serve(model, self._concurrency))
        direct = openai.DefaultAsyncHttpxClient(trust_env=False)  # a proxy cannot reach our loopback
        return await self.enter_async_context(
            openai.AsyncOpenAI(api_key=key, base_url=url, http_client=direct)
        )
