"""The provider that speaks HTTP, through the OpenAI SDK. Every model request of evalkit's goes through it."""

import asyncio
import json
import logging
import re
import time
from collections.abc import Callable
from urllib.parse import urlsplit

import httpx2
import openai

from evalkit._util import secrets
from evalkit._util.text import one_line
from evalkit.models.choice import public_url
from evalkit.models.errors import NotServedError, RejectedError, TransientError
from evalkit.models.retries import Retrier, is_transient, retry_after
from evalkit.models.sharing import Answer, shared
from evalkit.records import BadInputError, IncompleteError, Json, Usage
from evalkit.wire.bodies import response_usage

_OPTIONAL_PARAMETER = re.compile(r"(?<![\w\\])(temperature|n)\b")
"""The parameters that a request can do without. The look-behind keeps `\\n` in a message from meaning `n`."""
_UNKNOWN_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|not a valid|no such) model|model.{0,80}not (exist|found)", re.I
)
_log = logging.getLogger(__name__)


class HttpProvider:
    """A model behind an OpenAI-compatible endpoint.

    Args:
        client: Holds the address and the credentials. Its own retries and time-out are turned off.
        model: The model to name in a request.
        timeout: The seconds that one attempt may take.
        local: It is the llama.cpp server that evalkit started.
        on_usage: Called for each answered request, with guessed tokens where the provider reports none.
        agents_own: The address and key came from a user's agent, and not from the environment.
    """

    def __init__(
        self,
        client: openai.AsyncOpenAI,
        model: str,
        *,
        timeout: float = 60,
        local: bool = False,
        on_usage: Callable[[Usage], None] = lambda usage: None,
        agents_own: bool = False,
    ) -> None:
        self.model = model
        self.local = local
        self.client = client.with_options(max_retries=0, timeout=None)
        url = public_url(str(client.base_url))
        self.endpoint = "local" if local else url
        self._host = urlsplit(url).netloc
        self._key_name = "the agent's own key" if agents_own else "OPENAI_API_KEY"
        self._address_name = "the agent's own address" if agents_own else "OPENAI_BASE_URL"
        self._timeout = timeout
        self._on_usage = on_usage
        self._retrier = Retrier(timeout, self._address_name)
        self._unsupported: set[str] = set()
        secrets.register(client.api_key)
        secrets.register_url(str(client.base_url))

    def with_client(self, client: openai.AsyncOpenAI) -> "HttpProvider":
        """A provider like this one for another host that a user's agent names, with its credentials."""
        return HttpProvider(
            client, self.model, timeout=self._timeout, on_usage=self._on_usage, agents_own=True
        )

    async def post(self, path: str, body: Json) -> Answer:
        """Send a request, unless another variant has already sent the same one."""
        return await shared(self.endpoint + path, body, lambda: self._send_what_is_supported(path, body))

    async def _send_what_is_supported(self, path: str, body: Json) -> Answer:
        """An optional parameter that the provider rejects is left out from then on."""
        sent = {name: value for name, value in body.items() if name not in self._unsupported}
        try:
            return await self._retrier.call(lambda: self._attempt(path, sent))
        except RejectedError as error:
            _log.debug("rejected: %s", error)
            blamed = set(_OPTIONAL_PARAMETER.findall(error.param or str(error))) & sent.keys()
            if not blamed:
                raise
            if "temperature" in blamed - self._unsupported:
                _log.warning("%s rejects `temperature`, so it samples at its own.", body.get("model"))
            _log.debug("leaving out %s from now on", " and ".join(sorted(blamed)))
            self._unsupported |= blamed
        return await self._send_what_is_supported(path, body)

    async def _attempt(self, path: str, body: Json) -> Answer:
        started, clock = time.time(), time.perf_counter()
        answer = await self._send(path, body)
        usage = response_usage(answer)
        usage.model = body.get("model", self.model)
        usage.started = started
        usage.seconds = round(time.perf_counter() - clock, 4)
        _log.debug(
            "POST %s%s, %s: %.2f s, %d tokens", self._host, path, usage.model, usage.seconds, usage.tokens
        )
        self._on_usage(usage if usage.tokens else _with_guessed_tokens(usage, body, answer))
        return Answer(answer, usage)

    async def _send(self, path: str, body: Json) -> Json:
        # Half an emoji, or a file name that is no UTF-8, cannot be sent as it is.
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        try:
            async with asyncio.timeout(self._timeout):
                response = await self.client.post(path, content=content, cast_to=httpx2.Response)
            answer = json.loads(response.content)
        except openai.APIStatusError as error:
            raise self._translate(error, path, body) from None
        except TimeoutError:
            raise TransientError(f"{self._host} gave no answer in {self._timeout:g} s", 408) from None
        except openai.APIConnectionError as error:
            unreachable = isinstance(error.__cause__, httpx2.ConnectError | httpx2.UnsupportedProtocol)
            message = _safe(f"the connection to {self._host} failed ({error.__cause__!r})")
            raise TransientError(message, None if unreachable else 502) from None
        except ValueError:
            raise TransientError(f"{self._host} answered with something other than JSON", 502) from None
        if not isinstance(answer, dict) or _is_failure(path, answer):
            raise TransientError(_safe(f"{self._host} answered without a result: {answer}"), 502)
        return answer

    def _translate(self, error: openai.APIStatusError, path: str, body: Json) -> Exception:
        """The SDK's error in evalkit's terms: it stops the run, is retried, or makes one turn an error."""
        code = error.status_code
        detail = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        said = _safe(f"{self._host} answered {code}: {detail}")
        if code == 401:  # the provider's text is left out, since it quotes part of the key
            return BadInputError(f"{self._host} refused the API key (401); check {self._key_name}")
        unknown_model = code in (400, 403) and _UNKNOWN_MODEL.search(f"{error.code} {detail}")
        if unknown_model or code in (404, 405, 501):
            return NotServedError(
                f"no model {body.get('model')!r} at {path}; check its name and {self._address_name} ({said})"
            )
        if code == 400 and path == "/chat/completions" and "/v1/responses" in said:
            return BadInputError(f"this model needs --api responses ({said})")
        if code == 402 or "insufficient_quota" in (error.code, error.type):
            return IncompleteError(said)
        if is_transient(code, said):
            return TransientError(said, code, retry_after(error.response.headers))
        return RejectedError(said, code, error.param)


def _safe(text: str) -> str:
    """One short line with no secret in it: some gateways echo the request's headers and URL."""
    return one_line(secrets.redact(text), 300)


def _is_failure(path: str, answer: Json) -> bool:
    """Gateways send some failures with status 200. Read as answers, they would be the agent's empty reply."""
    if answer.get("error"):
        return True
    if path == "/responses":
        return not isinstance(answer.get("output"), list) or answer.get("status") == "failed"
    if path == "/chat/completions":
        match answer.get("choices"):
            case [{"message": dict()} as first, *_]:
                return bool(first.get("error")) or first.get("finish_reason") == "error"
        return True
    return False


def _with_guessed_tokens(usage: Usage, body: Json, answer: Json) -> Usage:
    """Four characters to the token, so that a budget still holds on a provider that reports none."""
    written = answer.get("choices") or answer.get("output")
    return usage.but(prompt_tokens=len(str(body)) // 4, completion_tokens=len(str(written)) // 4)
