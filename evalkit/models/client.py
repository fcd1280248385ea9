"""A model behind an OpenAI-compatible endpoint: every request of evalkit's goes through here."""

import logging
import re
import time
from collections.abc import Callable

import openai
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_attempt,
    stop_after_delay,
    wait_random_exponential,
)

from evalkit.models.choice import public_url
from evalkit.models.errors import ProviderError, RejectedError, TransientError
from evalkit.models.sharing import Answer, shared
from evalkit.models.throttle import Throttle
from evalkit.models.transport import Transport
from evalkit.records import BadInputError, IncompleteError, Json, Usage
from evalkit.wire.bodies import response_usage

ATTEMPTS = 12
"""With one request in five failing, 12 attempts lose one request in 240 million."""
OUTAGE = 8
"""This many requests given up on in a row stop the run."""
_log = logging.getLogger("evalkit")
_OPTIONAL = ("temperature", "n")
_backoff = wait_random_exponential(multiplier=0.1, max=15)


class HttpProvider:
    def __init__(
        self,
        client: openai.AsyncOpenAI,
        model: str,
        *,
        timeout: float = 60,
        local: bool = False,
        on_usage: Callable[[Usage], None] = lambda usage: None,
    ) -> None:
        self.model = model
        self.local = local
        self.endpoint = "local" if local else public_url(str(client.base_url))
        self.transport = Transport(client)
        self._unsupported: set[str] = set()
        """Optional parameters that the provider rejected, which are left out from then on."""
        self._timeout = timeout
        self._on_usage = on_usage
        self._throttle = Throttle()
        self._reached = False
        self._given_up = 0

    async def post(self, path: str, body: Json) -> Answer:
        return await shared(path, body, lambda: self._send_what_is_supported(path, body))

    async def _send_what_is_supported(self, path: str, body: Json) -> Answer:
        while True:
            sent = {name: value for name, value in body.items() if name not in self._unsupported}
            try:
                return await self._send_with_retries(path, sent)
            except RejectedError as error:
                named = rf"(?<![\w\\])({'|'.join(_OPTIONAL)})\b"
                blamed = set(re.findall(named, error.param or str(error))) & sent.keys()
                if not blamed:
                    raise
                if "temperature" in blamed - self._unsupported:
                    _log.warning("%s rejects `temperature`, so it samples at its own.", body.get("model"))
                self._unsupported |= blamed

    async def _send_with_retries(self, path: str, body: Json) -> Answer:
        retrying = AsyncRetrying(
            retry=retry_if_exception_type(TransientError),
            stop=stop_after_attempt(ATTEMPTS) | stop_after_delay(max(600, 2 * self._timeout)),
            wait=_wait,
            before_sleep=self._stop_if_never_reached,
            reraise=True,
        )
        try:
            answer: Answer = await retrying(self._attempt, path, body)
        except TransientError as error:
            self._given_up += 1
            if self._given_up >= OUTAGE:
                raise IncompleteError(f"the provider keeps failing: {error}") from None
            raise ProviderError(f"gave up retrying: {error}") from None
        self._reached, self._given_up = True, 0
        return answer

    async def _attempt(self, path: str, body: Json) -> Answer:
        async with self._throttle.slot():
            started, clock = time.time(), time.perf_counter()
            answer = await self.transport.send(path, body, self._timeout)
        usage = response_usage(answer)
        usage.model, usage.started = body.get("model", self.model), started
        usage.seconds = round(time.perf_counter() - clock, 4)
        self._on_usage(usage if usage.tokens else _guessed(usage, body, answer))
        return Answer(answer, usage)

    def _stop_if_never_reached(self, state: RetryCallState) -> None:
        error = _failure(state)
        if error.code is None and not self._reached and state.attempt_number >= 3:
            raise BadInputError(f"{error}; check OPENAI_BASE_URL and the network")


def _guessed(usage: Usage, body: Json, answer: Json) -> Usage:
    """With the tokens that the provider did not report, so that a budget still holds."""
    written = answer.get("choices") or answer.get("output")
    return usage.but(prompt_tokens=len(str(body)) // 4, completion_tokens=len(str(written)) // 4)


def _failure(state: RetryCallState) -> TransientError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, TransientError)
    return error


def _wait(state: RetryCallState) -> float:
    return max(0, min(_failure(state).retry_after, 300)) + _backoff(state)
