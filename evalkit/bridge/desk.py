"""Takes one turn's requests, one at a time, and decides what each failure means for the turn."""

import asyncio
import contextvars
import re
from collections.abc import Callable

from evalkit._util.hashing import digest
from evalkit.agents.wire import WIRES, Wire
from evalkit.bridge.offer import unguardable
from evalkit.bridge.recorder import Recorder
from evalkit.bridge.relay import Relay, Terms
from evalkit.models.errors import RejectedError
from evalkit.records import BadInputError, Json
from evalkit.wire import chat

_WIRES = {wire.path: wire for wire in WIRES.values()}
_READ_ONLY = re.compile(r"/embeddings|/moderations|/vector_stores/[\w-]+/search")


class RefusedError(Exception):
    """What the agent is told in place of an answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Desk:
    def __init__(self, terms: Terms, recorder: Recorder, relay: Relay, heard: Callable[[], None]) -> None:
        self.model = terms.variant.provider.model
        self.stopped: asyncio.Future[Exception] = asyncio.get_running_loop().create_future()
        """What ended the turn from the bridge's side."""
        self.rejection: RejectedError | None = None
        """The provider's refusal of the last request. The agent may recover from that."""
        self.used = False
        self._provider, self._recorder, self._relay = terms.variant.provider, recorder, relay
        self._heard = heard
        self._context = contextvars.copy_context()  # requests are shared within the turn's context
        self._lock = asyncio.Lock()
        self._latest: dict[str, asyncio.Task[Json | RefusedError]] = {}
        self._tasks: list[asyncio.Task[Json | RefusedError]] = []

    async def answer(self, path: str, request: Json, is_retry: bool) -> Json:
        """An SDK that gave up waiting and asks again gets the first answer."""
        if path not in _WIRES and not _READ_ONLY.fullmatch(path):
            raise RefusedError(404, f"the bridge does not serve {path}")
        key = digest([path, request])
        if not (is_retry and key in self._latest):
            self._latest[key] = asyncio.create_task(self._answer(path, request), context=self._context.copy())
            self._tasks.append(self._latest[key])
        task = self._latest[key]
        await asyncio.wait([task])
        outcome = RefusedError(400, "this turn has ended") if task.cancelled() else task.result()
        if isinstance(outcome, RefusedError):
            raise outcome
        return outcome

    async def close(self) -> None:
        self.stopped.cancel()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _answer(self, path: str, request: Json) -> Json | RefusedError:
        try:
            if path in _WIRES:
                return await self._chat(_WIRES[path], request)
            return (await self._provider.post(path, request)).body
        except RefusedError as error:
            return error
        except RejectedError as error:
            self.rejection = error
            return RefusedError(error.code, str(error))
        except Exception as error:  # the turn raises it, in the run's own task
            if not self.stopped.done():
                self.stopped.set_result(error)
            return RefusedError(400, f"this turn has ended: {error}")

    async def _chat(self, wire: Wire, request: Json) -> Json:
        self.used = True
        self._heard()
        try:
            chat.conversation(request)
        except (BadInputError, TypeError, AttributeError) as error:
            raise RefusedError(400, f"the request cannot be read: {error}") from None
        if what := unguardable(request):
            raise BadInputError(
                f"the agent's request uses {what}, with which the bridge cannot guard its calls"
            )
        async with self._lock:
            if self.stopped.done():
                raise RefusedError(400, "this turn has ended")
            with self._recorder.paused():
                response = await self._relay.answer(wire, request)
        self.rejection = None
        return response
