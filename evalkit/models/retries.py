"""Whether, and when, a model request is sent again. Every retry after an error is decided here.

`is_transient` says which statuses are worth another attempt, once `failures` has found no lasting cause.
`Retrier` makes the attempts, and stops the run when the provider is down. `Throttle` sends fewer
requests at once under a rate limit.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from email.utils import parsedate_to_datetime
from typing import TypeVar

from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_attempt,
    stop_after_delay,
    wait_random_exponential,
)

from evalkit.models.errors import ProviderError, TransientError
from evalkit.records import BadInputError, IncompleteError

T = TypeVar("T")

ATTEMPTS = 12
"""With one request in five failing, 12 attempts lose one request in 240 million."""
ATTEMPTS_TO_CONNECT = 3
"""An address that has never answered is more likely wrong than busy."""
LISTING_RETRIES = 2
"""For the list of a server's models, which a run can do without. The SDK makes these itself."""
OUTAGE = 8
"""This many requests given up on in a row stop the run."""
LONGEST_WAIT = 300
"""Seconds. A rate limit that asks for more is a used-up quota, and stops the run."""
_backoff = wait_random_exponential(multiplier=0.1, max=15)
_log = logging.getLogger(__name__)


def is_transient(status: int) -> bool:
    """Whether the same request may succeed later: a time-out, a conflict, a rate limit or a server fault."""
    return status in (408, 409, 429) or status >= 500


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that the provider asks us to wait, which it may give as a date."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0


class Retrier:
    """Makes the attempts at one provider's requests.

    Args:
        timeout: The seconds that one attempt may take.
        address: What a message calls the provider's address, such as `OPENAI_BASE_URL`.
    """

    def __init__(self, timeout: float, address: str) -> None:
        self._patience = max(600, 2 * timeout)
        self._address = address
        self._throttle = Throttle()
        self._reached = False
        self._given_up = 0

    async def call(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Await `attempt()` until it no longer raises TransientError.

        Raises ProviderError when the attempts run out, IncompleteError when that keeps happening, and
        BadInputError when nothing has ever answered at the address.
        """
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(TransientError),
            stop=stop_after_attempt(ATTEMPTS) | stop_after_delay(self._patience),
            wait=_wait,
            before_sleep=self._before_retry,
            reraise=True,
        )
        try:
            result: T = await retrying(self._throttled, attempt)
        except TransientError as error:
            self._given_up += 1
            if self._given_up >= OUTAGE:
                raise IncompleteError(f"the provider keeps failing: {error}") from None
            raise ProviderError(f"gave up retrying: {error}") from None
        self._reached = True
        self._given_up = 0
        return result

    async def _throttled(self, attempt: Callable[[], Awaitable[T]]) -> T:
        async with self._throttle.slot():
            return await attempt()

    def _before_retry(self, state: RetryCallState) -> None:
        error = _failure(state)
        if error.code is None and not self._reached and state.attempt_number >= ATTEMPTS_TO_CONNECT:
            raise BadInputError(f"{error}; check {self._address} and the network")
        _log.debug(
            "attempt %d failed, retrying in %.1f s: %s", state.attempt_number, state.upcoming_sleep, error
        )


def _failure(state: RetryCallState) -> TransientError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, TransientError)
    return error


def _wait(state: RetryCallState) -> float:
    asked_for = max(0, min(_failure(state).retry_after, LONGEST_WAIT))
    return asked_for + _backoff(state)


class Throttle:
    """A limit on requests in flight. A 429 cuts it to 60%, and every four answers raise it by one."""

    def __init__(self) -> None:
        self.limit = float("inf")
        self._in_flight = 0
        self._cuts = 0
        self._changed = asyncio.Event()

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        while self._in_flight + 1 > self.limit:
            self._changed.clear()
            await self._changed.wait()
        self._in_flight += 1
        cuts_before = self._cuts
        try:
            yield
            self.limit += 0.25
        except TransientError as error:
            if error.code == 429 and cuts_before == self._cuts:  # one burst of refusals is one signal
                self.limit = max(1, min(self.limit, self._in_flight) * 0.6)
                self._cuts += 1
                _log.debug("rate limited: at most %d requests in flight for now", self.limit)
            raise
        finally:
            self._in_flight -= 1
            self._changed.set()
