"""One attempt at one request through the OpenAI SDK, with its failure put in evalkit's terms."""

import asyncio
import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from urllib.parse import urlsplit

import httpx2
import openai

from evalkit.models.errors import NotServedError, RejectedError, TransientError
from evalkit.records import BadInputError, IncompleteError, Json

_UNKNOWN_MODEL = re.compile(
    r"model_not_found|(invalid|unknown|not a valid|no such) model|model.{0,80}not (exist|found)", re.I
)


class Transport:
    def __init__(self, client: openai.AsyncOpenAI) -> None:
        self.client = client.with_options(max_retries=0, timeout=None)
        self.host = urlsplit(str(client.base_url)).netloc.rpartition("@")[2]

    async def send(self, path: str, body: Json, timeout: float) -> Json:
        # Half an emoji, or a file name that is no UTF-8, cannot be sent as it is.
        content = json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")
        try:
            async with asyncio.timeout(timeout):
                response = await self.client.post(path, content=content, cast_to=httpx2.Response)
            answer = json.loads(response.content)
        except openai.APIStatusError as error:
            raise self._translate(error, path, body) from None
        except TimeoutError:
            raise TransientError(f"{self.host} gave no answer in {timeout:g} s", 408) from None
        except openai.APIConnectionError as error:
            unreachable = isinstance(error.__cause__, httpx2.ConnectError | httpx2.UnsupportedProtocol)
            message = self._safe(f"the connection to {self.host} failed ({error.__cause__!r})")
            raise TransientError(message, None if unreachable else 502) from None
        except ValueError:
            raise TransientError(f"{self.host} answered with something other than JSON", 502) from None
        if not isinstance(answer, dict) or _failed(path, answer):
            raise TransientError(self._safe(f"{self.host} answered without a result: {answer}"), 502)
        return answer

    def _translate(self, error: openai.APIStatusError, path: str, body: Json) -> Exception:
        code = error.status_code
        detail = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
        said = self._safe(f"{self.host} answered {code}: {detail}")
        if code == 401:  # the provider's text is left out, since it quotes part of the key
            return BadInputError(f"{self.host} refused the API key (401); check OPENAI_API_KEY")
        if code in (404, 405, 501) or (
            code in (400, 403) and _UNKNOWN_MODEL.search(f"{error.code} {detail}")
        ):
            return NotServedError(
                f"no model {body.get('model')!r} at {path}; check its name and OPENAI_BASE_URL ({said})"
            )
        if code == 400 and path == "/chat/completions" and "/v1/responses" in said:
            return BadInputError(f"this model needs --api responses ({said})")
        if code == 402 or error.code == "insufficient_quota":
            return IncompleteError(said)
        if code in (408, 409, 429) or code >= 500:
            return TransientError(said, code, retry_after(error.response.headers))
        return RejectedError(said, code, error.param)

    def _safe(self, text: str) -> str:
        """One short line, without the key: some gateways echo the request's headers."""
        if len(key := self.client.api_key) > 5:
            text = text.replace(key, "[key]")
        return " ".join(text.split())[:300]


def _failed(path: str, answer: Json) -> bool:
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


def retry_after(headers: Mapping[str, str]) -> float:
    """The seconds that the provider asks us to wait, which it may give as a date."""
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0
