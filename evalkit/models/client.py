"""The provider that speaks HTTP, through the OpenAI SDK. Every model request of evalkit's goes through it."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from evalkit._util import secrets
from evalkit.models.adaptation import Adapter
from evalkit.models.choice import public_url
from evalkit.models.errors import MalformedCallError, TransientError
from evalkit.models.failures import ErrorBody, Origin, safe
from evalkit.models.retries import Retrier
from evalkit.models.sharing import Answer, shared
from evalkit.records import Json, Usage
from evalkit.wire.apis import CHAT, dialect_at
from evalkit.wire.bodies import response_error, response_usage
from evalkit.wire.stops import stop_cause

_log = logging.getLogger(__name__)


class HttpProvider:
    """A model behind an HTTP endpoint.

    Args:
        client: Holds the address and the credentials. Its own retries and time-out are turned off.
        model: The model to name in a request.
        timeout: The seconds that one attempt may take.
        on_usage: Called for each answered request, with guessed tokens where the provider reports none.
        key_source: What a message tells the user to check when the key is refused.
        url_source: The same, for the address.
        named: The user named this provider along with the model.
    """

    local = False

    def __init__(
        self,
        client: openai.AsyncOpenAI,
        model: str,
        *,
        timeout: float = 60,
        on_usage: Callable[[Usage], None] = lambda usage: None,
        key_source: str = "OPENAI_API_KEY",
        url_source: str = "OPENAI_BASE_URL",
        named: bool = False,
    ) -> None:
        self.model = model
        self.named = named
        self.client = client.with_options(max_retries=0, timeout=None)
        self.endpoint = public_url(str(client.base_url))
        self._origin = Origin(urlsplit(self.endpoint).netloc, key_source, url_source)
        self._timeout = timeout
        self._on_usage = on_usage
        self._retrier = Retrier(timeout, url_source)
        self._adapters: dict[str, Adapter] = {}
        secrets.register(client.api_key)
        secrets.register_url(str(client.base_url))

    def with_client(self, client: openai.AsyncOpenAI) -> "HttpProvider":
        """A provider like this one for another host that a user's agent names, with its credentials."""
        return HttpProvider(
            client,
            self.model,
            timeout=self._timeout,
            on_usage=self._on_usage,
            key_source="the agent's own key",
            url_source="the agent's own address",
        )

    async def post(self, path: str, body: Json) -> Answer:
        """Send a request, unless another variant has already sent the same one."""
        model = str(body.get("model", self.model))
        adapter = self._adapters.setdefault(model, Adapter(model))

        async def with_retries(sent: Json) -> Answer:
            return await self._retrier.call(lambda: self._attempt(path, sent))

        return await shared(self.endpoint + path, body, lambda: adapter.send(body, with_retries))

    async def _attempt(self, path: str, body: Json) -> Answer:
        started, clock = time.time(), time.perf_counter()
        response = await self._send(path, body)
        answer = _parsed(response)
        usage = response_usage(answer) if isinstance(answer, dict) else Usage(requests=1)
        usage.model = body.get("model", self.model)
        usage.host = "local" if self.local else self.client.base_url.host
        usage.started = started
        usage.seconds = round(time.perf_counter() - clock, 4)
        try:
            answer = self._checked(path, body, response, answer)
        except MalformedCallError as error:  # the model did its work, so it counts towards a budget
            error.step.usage = usage
            self._count(path, usage, body, error.generation)
            raise
        self._count(path, usage, body, answer)
        return Answer(answer, usage)

    async def _send(self, path: str, body: Json) -> httpx2.Response:
        host = self._origin.host
        dialect = dialect_at(path)
        text = json.dumps(
            dialect.encode(body) if dialect else body, ensure_ascii=False, separators=(",", ":")
        )
        content = text.encode(errors="replace")  # half an emoji cannot be sent as it is
        try:
            async with asyncio.timeout(self._timeout):
                return await self.client.post(path, content=content, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            return error.response
        except TimeoutError:
            raise TransientError(f"{host} gave no answer in {self._timeout:g} s", 408) from None
        except openai.APIConnectionError as error:
            unreachable = isinstance(error.__cause__, httpx2.ConnectError | httpx2.UnsupportedProtocol)
            message = safe(f"the connection to {host} failed ({error.__cause__!r})")
            raise TransientError(message, None if unreachable else 502) from None

    def _checked(self, path: str, body: Json, response: httpx2.Response, answer: Any) -> Json:
        """The model's answer. Gateways send some failures with status 200, which are no empty reply."""
        host = self._origin.host
        if not response.is_success:
            raise ErrorBody(response.status_code, answer, response.headers).as_error(self._origin, path, body)
        if isinstance(answer, str):
            raise TransientError(f"{host} answered with something other than JSON", 502)
        if isinstance(answer, dict) and stop_cause(answer) == "malformed_call":
            raise MalformedCallError(f"{host} stopped the model at a malformed call")
        if error := response_error(answer):
            raise ErrorBody(200, error, response.headers).as_error(self._origin, path, body)
        dialect = dialect_at(path)
        if isinstance(answer, dict):
            if dialect is None or dialect.is_answer(answer):
                return answer
            if dialect is CHAT and stop_cause(answer):  # a filter may leave no message at all
                return CHAT.with_empty_message(answer)
        raise TransientError(safe(f"{host} answered without a result: {answer}"), 502)

    def _count(self, path: str, usage: Usage, request: Json, written: object) -> None:
        _log.debug(
            "POST %s%s, %s: %.2f s, %d tokens",
            self._origin.host,
            path,
            usage.model,
            usage.seconds,
            usage.tokens,
        )
        if not usage.tokens:  # four characters to the token, so that a budget holds all the same
            usage = usage.but(prompt_tokens=len(str(request)) // 4, completion_tokens=len(str(written)) // 4)
        self._on_usage(usage)


class LocalProvider(HttpProvider):
    """The llama.cpp server that evalkit starts, at the first request if not before.

    Args:
        client: Is given the address and key of the server once that has started.
        model: The model to serve.
        serve: Fetches the model and starts the server. Returns its base URL and key.
        timeout: The seconds that one attempt may take.
        on_usage: Called for each answered request.
    """

    local = True

    def __init__(
        self,
        client: openai.AsyncOpenAI,
        model: str,
        serve: Callable[[], Awaitable[tuple[str, str]]],
        timeout: float,
        on_usage: Callable[[Usage], None],
    ) -> None:
        super().__init__(client, model, timeout=timeout, on_usage=on_usage)
        self.endpoint = "local"
        self._origin = Origin("the local model", "the local server", "the local server")
        self._serve = serve
        self._starting = asyncio.Lock()
        self._started = False

    async def start(self) -> None:
        async with self._starting:
            if not self._started:
                url, key = await self._serve()
                secrets.register(key)
                self.client = self.client.with_options(base_url=url, api_key=key)
                self._started = True

    async def post(self, path: str, body: Json) -> Answer:
        await self.start()
        # A user's agent may name a hosted model, which would then be recorded and priced.
        return await super().post(path, {**body, "model": self.model})


def _parsed(response: httpx2.Response) -> Any:
    try:
        return json.loads(response.content)
    except ValueError:
        return response.text
