"""The providers that a run uses: the one that the environment names, or local servers."""

import os
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress

import httpx2
import openai

from evalkit.models.choice import HOSTED_MODEL, hosted_key, hosted_url, is_local
from evalkit.models.client import HttpProvider
from evalkit.records import Usage


class Pool(AsyncExitStack):
    """Leaving the block closes every connection and stops every local server."""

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
            timeout = self._timeout or (1800 if local else 60)
            self._providers[model] = HttpProvider(
                client, model, timeout=timeout, local=local, on_usage=self._on_usage
            )
        return self._providers[model]

    async def hosted_default(self) -> str:
        """A server that has one model is asked for that one."""
        if os.environ.get("OPENAI_BASE_URL"):
            with suppress(openai.OpenAIError, KeyError, TypeError, ValueError):
                client = await self._hosted_client()
                listing = await client.get(
                    "/models", cast_to=object, options={"timeout": 10, "max_retries": 2}
                )
                [only] = listing["data"]  # type: ignore[index]
                return str(only["id"])
        return HOSTED_MODEL

    async def _hosted_client(self) -> openai.AsyncOpenAI:
        """One for all models. The SDK keeps only 100 idle connections, and would reopen the others."""
        if self._hosted is None:
            key, url = hosted_key(), hosted_url()
            http = openai.DefaultAsyncHttpxClient(limits=httpx2.Limits())
            self._hosted = await self.enter_async_context(
                openai.AsyncOpenAI(api_key=key, base_url=url, http_client=http)
            )
        return self._hosted

    async def _local_client(self, model: str) -> openai.AsyncOpenAI:
        from evalkit.models.local.server import serve

        url, key = await self.enter_async_context(serve(model, self._concurrency))
        direct = openai.DefaultAsyncHttpxClient(trust_env=False)  # a proxy cannot reach our loopback
        return await self.enter_async_context(
            openai.AsyncOpenAI(api_key=key, base_url=url, http_client=direct)
        )
