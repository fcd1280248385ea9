"""Phoenix's REST and GraphQL interfaces, with retries. Its own client would load the whole server."""

import asyncio
import json
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import httpx
import tenacity

from evalkit._util.secrets import redact
from evalkit._util.text import one_line
from evalkit._util.threads import work_through
from evalkit.phoenix.server import GRPC_ADVICE, Phoenix
from evalkit.phoenix.spans import storable
from evalkit.records import IncompleteError, Json

logger = logging.getLogger(__name__)
T = TypeVar("T")

PATIENCE = 20.0
"""Seconds for which Phoenix may fail, or store nothing, before we give up: enough for a restart."""
OLDEST_VERSION = 15
"""Earlier ones cannot name a dataset's examples."""
_CONNECT_SECONDS = 5
_CONNECTIONS = 4  # the server writes on one connection; more requests at once only wait there
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}


class PhoenixError(IncompleteError):
    """Phoenix could not be reached, or refused a request."""


class LostError(PhoenixError):
    """Phoenix took something and dropped it, as it does with its queue when it restarts."""


class _TransientError(PhoenixError):
    """A failure that is worth another attempt."""


class Client:
    """Requests to one Phoenix. Every failure is a `PhoenixError` whose text holds no secret."""

    def __init__(self, phoenix: Phoenix) -> None:
        self.phoenix = phoenix
        self.timeout = 60.0
        self._failing_since: float | None = None
        self._has_answered = False
        self._filters_traces = True
        self._slots = asyncio.Semaphore(_CONNECTIONS)
        local = urlsplit(phoenix.url).hostname in ("127.0.0.1", "localhost", "::1")
        self._http = httpx.AsyncClient(
            base_url=phoenix.url,
            headers=phoenix.headers,
            verify=not local or phoenix.url.startswith("https"),  # loading certificates takes a while
            trust_env=not local,  # a proxy must not see what is meant for this machine
        )
        if local:
            self._http.headers["accept-encoding"] = "identity"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __str__(self) -> str:
        return f"Phoenix at {self.phoenix.url}"

    async def close(self) -> None:
        await self._http.aclose()

    async def call(
        self, method: str, path: str, body: Json | bytes | None = None, allow: int = 0, **query: Any
    ) -> Any:
        """The JSON answer; None for an empty one, and for the error status `allow`."""
        request = self._request(method, path, body, query)
        began = time.monotonic()
        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(_TransientError),
            wait=tenacity.wait_exponential(multiplier=0.05, max=1),
            # An outage is waited out once, not once for each request that meets it.
            stop=lambda _: time.monotonic() - min(began, self._failing_since or began) > PATIENCE,
            before_sleep=tenacity.before_sleep_log(logger, logging.DEBUG),
            reraise=True,
        )
        response: httpx.Response = await retrying(self._attempt, request, allow)
        return None if response.status_code == allow else self._read(response)

    async def bulk(self, path: str, body: Json | bytes) -> Any:
        """The answer of one of the embedded server's bulk routes. None says to use Phoenix's own endpoint."""
        if not self.phoenix.embedded:
            return None
        try:
            return self._read(await self._attempt(self._request("POST", f"/evalkit{path}", body, {}), 500))
        except PhoenixError as error:
            logger.debug("a bulk route failed, so falling back to Phoenix's own endpoint: %s", error)
            return None

    async def pages(self, path: str, **query: Any) -> AsyncIterator[Json]:
        """Every row of a paged list."""
        cursor = None
        while True:
            page = await self.call("GET", path, cursor=cursor, **query)
            if page is None and query.get("allow"):
                return
            if not isinstance(page, dict) or "next_cursor" not in page:
                raise self._not_a_phoenix()
            for row in page["data"]:
                yield row
            cursor = page["next_cursor"]
            if not cursor:
                return

    async def graphql(self, query: str, **variables: Any) -> Any:
        answer = await self.call("POST", "/graphql", {"query": query, "variables": variables})
        if not isinstance(answer, dict):
            raise self._not_a_phoenix()
        if answer.get("errors"):
            raise PhoenixError(f"{self} refused a query: {redact(answer['errors'][0]['message'])}")
        return answer["data"]

    async def find_project(self, name: str) -> Json | None:
        """Looked up in the list, because an address cannot hold every name."""
        projects = [row async for row in self.pages("/v1/projects", name_contains=name)]
        return next((row for row in projects if row["name"] == name), None)

    async def span_outlines(self, project_id: str, trace_ids: Iterable[str]) -> dict[str, list[Json]]:
        """The `span_id`, `parent_id` and `name` of each span, for those of these traces that are stored.

        The ids travel in the address, so give no more than 100.
        """
        wanted = list(trace_ids)
        if self._filters_traces:
            condition = f"trace_id in [{','.join(map(repr, wanted))}]"
            found = {}
            path = f"/v1/projects/{project_id}/traces"
            async for row in self.pages(path, filter=condition, include_spans=True):
                if row["trace_id"] not in wanted:
                    logger.debug("this Phoenix cannot filter traces, so falling back to whole spans")
                    self._filters_traces = False
                    break
                found[row["trace_id"]] = row["spans"]
            else:
                return found
        outlines: dict[str, list[Json]] = {}
        async for span in self.pages(f"/v1/projects/{project_id}/spans", trace_id=wanted, limit=1000):
            context = span["context"]
            outline = {"span_id": context["span_id"], "parent_id": span["parent_id"], "name": span["name"]}
            outlines.setdefault(context["trace_id"], []).append(outline)
        return outlines

    async def until_stored(self, count_missing: Callable[[], Awaitable[int]], what: str) -> None:
        """Phoenix accepts first and stores later. Wait for as long as what is missing keeps shrinking."""
        fewest = None
        since = time.monotonic()
        pause = 0.1
        while count := await count_missing():
            if count != fewest:
                fewest, since = count, time.monotonic()
            if time.monotonic() - since > PATIENCE:
                raise LostError(f"{self} accepted {what} but has not stored them")
            await asyncio.sleep(pause)
            pause = min(1.5 * pause, 1)

    def _request(self, method: str, path: str, body: Json | bytes | None, query: Json) -> httpx.Request:
        kind = "application/x-protobuf" if isinstance(body, bytes) else "application/json"
        content = json.dumps(storable(body)).encode() if isinstance(body, dict) else body
        params = {name: value for name, value in query.items() if value is not None}
        timeout = httpx.Timeout(self.timeout, connect=_CONNECT_SECONDS)
        return self._http.build_request(
            method, path, content=content, params=params, headers={"content-type": kind}, timeout=timeout
        )

    async def _attempt(self, request: httpx.Request, allow: int) -> httpx.Response:
        try:
            async with self._slots:
                response = await self._http.send(request)
        except httpx.RequestError as error:
            if not self._has_answered and await self._speaks_grpc(error):
                raise PhoenixError(f"{self.phoenix.url} is a gRPC address. {GRPC_ADVICE}") from None
            problem = f"cannot be reached ({redact(str(error)) or type(error).__name__})"
        else:
            logger.debug("%s %s: %d", request.method, request.url.path, response.status_code)
            self._has_answered = True
            if response.status_code == allow or response.status_code not in _TRANSIENT_STATUSES:
                self._failing_since = None
                return response
            problem = f"answers {response.status_code}"
        self._failing_since = self._failing_since or time.monotonic()
        raise _TransientError(f"{self} {problem}")

    async def _speaks_grpc(self, error: httpx.RequestError) -> bool:
        """Whether the port that broke off a request opens with HTTP/2's SETTINGS frame, as gRPC does."""
        url = self._http.base_url
        if url.scheme != "http" or not isinstance(error, httpx.RemoteProtocolError | httpx.ReadError):
            return False
        try:
            async with asyncio.timeout(1):
                reader, writer = await asyncio.open_connection(url.host, url.port or 80)
                try:
                    frame = await reader.read(9)
                finally:
                    writer.close()
        except OSError:
            return False
        return frame[3:] == b"\x04\0\0\0\0\0"

    def _read(self, response: httpx.Response) -> Any:
        status = response.status_code
        version = re.match(r"(\d+)[\d.]*", response.headers.get("x-phoenix-server-version", ""))
        if version and int(version[1]) < OLDEST_VERSION:
            raise PhoenixError(f"{self} is version {version[0]}; evalkit needs {OLDEST_VERSION}.0 or later")
        if response.headers.get("content-type", "").startswith("application/grpc"):
            raise PhoenixError(f"{self.phoenix.url} is a gRPC address. {GRPC_ADVICE}")
        if status in (401, 403):
            variables = "PHOENIX_API_KEY (or PHOENIX_CLIENT_HEADERS)"
            raise PhoenixError(f"{self} answers {status}: check {variables} and the key's role")
        if not response.is_success:
            text = one_line(redact(response.text), 200)
            raise PhoenixError(f"{self} answers {status} to {response.url.path}: {text}")
        try:
            return response.json() if response.content else None
        except ValueError:
            raise self._not_a_phoenix() from None

    def _not_a_phoenix(self) -> PhoenixError:
        return PhoenixError(f"{self.phoenix.url} does not answer as a Phoenix does")


@contextmanager
def optional(feature: str) -> Iterator[None]:
    """For what only makes the pages nicer, and an older Phoenix or a key's role may not allow."""
    try:
        yield
    except _TransientError:
        raise
    except PhoenixError as error:
        logger.debug("going on without %s: %s", feature, error)


async def for_each(work: Callable[[T], Awaitable[object]], items: Iterable[T]) -> None:
    """Do the work for every item, a few at a time. The first failure stops the rest."""
    await work_through(items, work, _CONNECTIONS)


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
