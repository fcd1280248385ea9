"""Takes one turn's requests, one at a time, and decides what each failure means for the turn."""

import asyncio
import contextvars
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn

from evalkit._util.hashing import digest
from evalkit.bridge.relay import Relay
from evalkit.bridge.upstream import Destination, Upstreams
from evalkit.models.errors import RejectedError
from evalkit.models.provider import Provider
from evalkit.records import BadInputError, Json
from evalkit.wire import read_request
from evalkit.wire.apis import dialect_at
from evalkit.wire.dialect import Dialect

READ_ONLY = re.compile(
    r"(/embeddings|/moderations|/vector_stores/[\w-]+/search|/messages/count_tokens"
    r"|/[^/]+:(countTokens|embedContent|batchEmbedContents))$"
)
"""How the other paths that the bridge serves end. No model can call a tool there."""
_log = logging.getLogger(__name__)


class RefusedError(Exception):
    """What the agent is told in place of an answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class AgentRequest:
    path: str
    """A dialect's `path`, or else the end of the URL."""
    body: Json
    is_retry: bool
    destination: Destination | None
    """None when it is for the run's own provider."""

    @cached_property
    def key(self) -> str:
        return digest([self.path, self.body, self.destination.url if self.destination else None])

    @cached_property
    def offers_tools(self) -> bool:
        dialect = dialect_at(self.path)
        try:
            return bool(dialect.tools(self.body) if dialect else self.body.get("tools"))
        except (TypeError, AttributeError):  # it cannot be read, so it may
            return True


class TurnRequests:
    """The requests of one turn.

    Args:
        relay: Answers each chat request.
        upstreams: The providers that the agent names for itself.
        could_escape: Whether an agent that is told of a failure could fall back on a provider that the bridge
            does not see. Such an agent is stopped, and never told.
    """

    def __init__(self, relay: Relay, upstreams: Upstreams, could_escape: Callable[[], bool]) -> None:
        self.model = relay.config.variant.provider.model
        self.stopped: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        """What ended the turn from the bridge's side."""
        self.rejection: RejectedError | None = None
        """The provider's refusal of the last request. The agent may recover from that."""
        self.used = False
        self.undelivered: set[str] = set()
        """The keys of requests with tools whose answer the agent has not waited for."""
        self.relay = relay
        self._upstreams = upstreams
        self._could_escape = could_escape
        self._context = contextvars.copy_context()  # requests are shared within the turn's context
        self._lock = asyncio.Lock()
        self._closed = asyncio.Event()
        self._latest: dict[str, asyncio.Task[Json | RefusedError]] = {}
        self._tasks: list[asyncio.Task[Json | RefusedError]] = []

    async def answer(self, request: AgentRequest) -> Json:
        """Raises RefusedError. An SDK that gave up waiting and asks again gets the first answer."""
        key = request.key
        if request.offers_tools:
            self.undelivered.add(key)
        if not self.stopped.done():
            if not (request.is_retry and key in self._latest):
                self._latest[key] = asyncio.create_task(self._answer(request), context=self._context.copy())
                self._tasks.append(self._latest[key])
            task = self._latest[key]
            await asyncio.wait([task])
        if self.stopped.done():
            # By then its processes are dead and its threads are cut off, so no fallback of its can get out.
            await self._closed.wait()
            raise RefusedError(400, "this turn has ended")
        outcome = task.result()
        if isinstance(outcome, RefusedError):
            self.undelivered.discard(key)
            raise outcome
        return outcome

    async def refuse(self, error: Exception) -> NoReturn:
        """End the turn, and raise RefusedError once the agent is past acting on that."""
        self.stop(error)
        await self._closed.wait()
        raise RefusedError(400, "this turn has ended")

    def stop(self, error: Exception) -> None:
        """End the turn. The first error is the one that counts."""
        if not self.stopped.done():
            _log.debug("stopping a turn: %s", error)
            self.stopped.set_result(error)

    async def close(self) -> None:
        self.stopped.cancel()
        self._closed.set()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _answer(self, request: AgentRequest) -> Json | RefusedError:
        config = self.relay.config
        try:
            dialect = dialect_at(request.path)
            if not dialect and not READ_ONLY.fullmatch(request.path):
                raise RefusedError(404, f"the bridge does not serve {request.path}")
            with self._upstreams.routed(
                request.destination, request.path, request.body, config.variant.provider, config.model
            ) as (provider, body):
                if dialect:
                    return await self._chat(provider, dialect, body)
                return (await provider.post(request.path, body)).body
        except RefusedError as error:
            if request.offers_tools and self._could_escape():
                self.stop(BadInputError(f"the agent made a request that evalkit cannot guard: {error}"))
            return error
        except RejectedError as error:
            self.rejection = error
            if self._could_escape():
                self.stop(error)
            return RefusedError(error.code, str(error))
        except Exception as error:  # the turn raises it, in the run's own task
            self.stop(error)
            return RefusedError(400, "this turn has ended")

    async def _chat(self, provider: Provider, dialect: Dialect, body: Json) -> Json:
        self.used = True
        try:
            unguardable = dialect.unguardable(body)
            if not unguardable:
                read_request(body)
        except (BadInputError, TypeError, AttributeError) as error:
            raise RefusedError(400, f"the request cannot be read: {error}") from None
        if unguardable:
            raise BadInputError(
                f"the agent's request uses {unguardable}, with which the bridge cannot guard its calls"
            )
        async with self._lock:
            if self.stopped.done():
                raise RefusedError(400, "this turn has ended")
            response = await self.relay.answer(provider, dialect, body)
        self.rejection = None
        return response
