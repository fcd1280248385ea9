"""Phoenix's REST and GraphQL interfaces, with retries. Its own client would load the whole server."""

import asyncio
import contextlib
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import httpx
import tenacity

from evalkit.phoenix.server import Phoenix
from evalkit.phoenix.text import storable
from evalkit.records import IncompleteError, Json
from evalkit.runs.workers import work_through

T = TypeVar("T")
PATIENCE = 20.0
"""Seconds for which Phoenix may fail, or store nothing, before we give up: enough for a restart."""
_CONNECT_SECONDS = 5
_CONNECTIONS = 4  # the server writes on one connection; more requests at once only wait there


class PhoenixError(IncompleteError):
    """Phoenix could not be reached, or refused a request."""


class LostError(PhoenixError):
    """Phoenix took something and dropped it, as it does with its queue when it restarts."""


class _PassingError(PhoenixError):
    """A failure that may pass."""


class Api:
    def __init__(self, phoenix: Phoenix) -> None:
        self.phoenix = phoenix
        self.seconds = 60.0
        """How long an answer may take."""
        self._failing_since: float | None = None
        self._slots = asyncio.Semaphore(_CONNECTIONS)
        local = urlsplit(phoenix.url).hostname in ("127.0.0.1", "localhost", "::1")
        headers = {"authorization": f"Bearer {phoenix.api_key}"} if phoenix.api_key else {}
        self._http = httpx.AsyncClient(
            base_url=phoenix.url,
            headers=headers | ({"accept-encoding": "identity"} if local else {}),
            verify=not local or phoenix.url.startswith("https"),  # loading certificates takes a while
            trust_env=not local,  # a proxy must not see what is meant for this machine
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._http.aclose()

    async def call(
        self, method: str, path: str, body: Json | bytes | None = None, allow: int = 0, **query: Any
    ) -> Any:
        """The JSON answer; None for an empty one, and for the error status that is allowed."""
        request = self._request(method, path, body, query)
        began = time.monotonic()
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_PassingError),
            wait=tenacity.wait_exponential(multiplier=0.05, max=1),
            # An outage is waited out once, not once for each request that meets it.
            stop=lambda _: time.monotonic() - min(began, self._failing_since or began) > PATIENCE,
            reraise=True,
        )
        response: httpx.Response = await retrying(self._attempt, request, allow)
        return None if response.status_code == allow else self._read(response)

    async def bulk(self, path: str, body: Json | bytes) -> Any:
        """The answer of one of the embedded server's bulk routes; None says to use Phoenix's own endpoint."""
        if self.phoenix.embedded:
            with contextlib.suppress(PhoenixError):
                return self._read(
                    await self._attempt(self._request("POST", f"/evalkit{path}", body, {}), 500)
                )
        return None

    async def pages(self, path: str, **query: Any) -> AsyncIterator[Json]:
        """Every row of a paged list."""
        cursor = None
        while True:
            page = await self.call("GET", path, cursor=cursor, **query)
            if page is None and query.get("allow"):
                return
            if not isinstance(page, dict) or "next_cursor" not in page:
                raise PhoenixError(f"{self.phoenix.url} does not answer as a Phoenix does")
            for row in page["data"]:
                yield row
            if not (cursor := page["next_cursor"]):
                return

    async def graphql(self, query: str, **variables: Any) -> Any:
        answer = await self.call("POST", "/graphql", {"query": query, "variables": variables})
        if answer.get("errors"):
            raise PhoenixError(f"{self} refused a query: {answer['errors'][0]['message']}")
        return answer["data"]

    def __str__(self) -> str:
        return f"Phoenix at {self.phoenix.url}"

    def _request(self, method: str, path: str, body: Json | bytes | None, query: Json) -> httpx.Request:
        kind = "application/x-protobuf" if isinstance(body, bytes) else "application/json"
        content = json.dumps(storable(body)).encode() if isinstance(body, dict) else body
        params = {name: value for name, value in query.items() if value is not None}
        timeout = httpx.Timeout(self.seconds, connect=_CONNECT_SECONDS)
        return self._http.build_request(
            method, path, content=content, params=params, headers={"content-type": kind}, timeout=timeout
        )

    async def _attempt(self, request: httpx.Request, allow: int) -> httpx.Response:
        try:
            async with self._slots:
                response = await self._http.send(request)
        except httpx.RequestError as error:
            problem = f"cannot be reached ({str(error) or type(error).__name__})"
        else:
            if response.status_code not in {408, 429, 500, 502, 503, 504} - {allow}:
                self._failing_since = None
                return response
            problem = f"answers {response.status_code}"
        self._failing_since = self._failing_since or time.monotonic()
        raise _PassingError(f"{self} {problem}")

    def _read(self, response: httpx.Response) -> Any:
        if response.status_code in (401, 403):
            raise PhoenixError(f"{self} answers {response.status_code}: check PHOENIX_API_KEY and its role")
        if not response.is_success:
            text = response.text.replace(self.phoenix.api_key or "\0", "")[:200]
            raise PhoenixError(f"{self} answers {response.status_code} to {response.url.path}: {text}")
        try:
            return response.json() if response.content else None
        except ValueError:
            raise PhoenixError(f"{self.phoenix.url} does not answer as a Phoenix does") from None


async def until_stored(api: Api, left: Callable[[], Awaitable[int]], what: str) -> None:
    """Phoenix accepts first and stores later. This waits for as long as what is left keeps shrinking."""
    fewest, since, pause = None, time.monotonic(), 0.1
    while count := await left():
        if count != fewest:
            fewest, since = count, time.monotonic()
        if time.monotonic() - since > PATIENCE:
            raise LostError(f"{api} accepted {what} but has not stored them")
        await asyncio.sleep(pause)
        pause = min(1.5 * pause, 1)


async def each(work: Callable[[T], Awaitable[object]], items: Iterable[T]) -> None:
    """Does the work for every item, a few at a time. The first failure stops the rest."""
    await work_through(iter(items), work, _CONNECTIONS)


def batches(
    items: Iterable[T], count: int, size: Callable[[T], int] = lambda _: 0, limit: int = 1
) -> Iterator[list[T]]:
    """Lists of `count` items, or of fewer once their sizes reach the limit."""
    batch: list[T] = []
    total = 0
    for item in items:
        batch.append(item)
        total += size(item)
        if len(batch) == count or total >= limit:
            yield batch
            batch, total = [], 0
    if batch:
        yield batch
