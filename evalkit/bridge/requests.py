"""Takes one turn's requests, one at a time, and decides what each failure means for the turn."""

import asyncio
import contextvars
import logging
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from evalkit._util.hashing import digest
from evalkit.bridge.relay import Relay
from evalkit.bridge.upstream import Destination, Upstreams
from evalkit.models.errors import RejectedError
from evalkit.models.provider import Provider
from evalkit.records import BadInputError, Json
from evalkit.wire import read_request
from evalkit.wire.apis import CHAT, RESPONSES
from evalkit.wire.dialect import Dialect

_WIRES = {dialect.path: dialect for dialect in (CHAT, RESPONSES)}
_READ_ONLY = re.compile(r"/embeddings|/moderations|/vector_stores/[\w-]+/search")
_log = logging.getLogger(__name__)


class RefusedError(Exception):
    """What the agent is told in place of an answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class AgentRequest:
    path: str
    body: Json
    is_retry: bool
    destination: Destination | None
    """None when the agent named the bridge itself."""

    @cached_property
    def key(self) -> str:
        return digest([self.path, self.body, self.destination.url if self.destination else None])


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
        self._relay = relay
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
        if request.body.get("tools"):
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
        config = self._relay.config
        try:
            with self._upstreams.provider_for(
                request.destination, request.path, config.variant.provider, config.model
            ) as provider:
                if request.path in _WIRES:
                    return await self._chat(provider, _WIRES[request.path], request.body)
                if _READ_ONLY.fullmatch(request.path):
                    return (await provider.post(request.path, request.body)).body
                raise RefusedError(404, f"the bridge does not serve {request.path}")
        except RefusedError as error:
            if request.body.get("tools") and self._could_escape():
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
            read_request(body)
        except (BadInputError, TypeError, AttributeError) as error:
            raise RefusedError(400, f"the request cannot be read: {error}") from None
        if what := dialect.unguardable(body):
            raise BadInputError(
                f"the agent's request uses {what}, with which the bridge cannot guard its calls"
            )
        async with self._lock:
            if self.stopped.done():
                raise RefusedError(400, "this turn has ended")
            response = await self._relay.answer(provider, dialect, body)
        self.rejection = None
        return response
