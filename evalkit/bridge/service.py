"""A deployed agent, reached at a URL. Its requests cannot be seen, so its own transcript is scored."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httpx2

from evalkit._util.text import one_line
from evalkit.bridge.programs import turn_input
from evalkit.bridge.transcripts import read_returned, record
from evalkit.models.errors import ProviderError, RejectedError
from evalkit.records import UNOBSERVED_CALLS, BadInputError, Case, Step, Turn
from evalkit.suites import Session, Suite, Toolbox
from evalkit.wire import read_response
from evalkit.wire.bodies import join_stream, response_messages
from evalkit.wire.content import parsed

TOKEN_VARIABLE = "EVALKIT_AGENT_TOKEN"
MAX_BYTES = 20_000_000
_REPLY_KEYS = ("reply", "response", "answer", "output", "content", "text", "message")
_UNAVAILABLE = (408, 429, 502, 503, 504)
"""Statuses that speak of the way to the agent, and not of its work."""


def check_service(url: str, suite: Suite) -> None:
    """Raises BadInputError unless the suite may be sent to a service."""
    if not suite.runs_all:
        raise BadInputError(
            f"--agent {_shown(url)}: evalkit cannot hold back a service's tools, so it let no case through. "
            "If every tool is safe to run there, write `execute: all` in the suite"
        )


@asynccontextmanager
async def open_service(url: str, timeout: float, output_tools: Collection[str]) -> AsyncIterator["Service"]:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    async with httpx2.AsyncClient(
        headers={"Authorization": f"Bearer {token}"} if token else {},
        timeout=httpx2.Timeout(None, connect=10),
        limits=httpx2.Limits(max_keepalive_connections=0),  # a stale connection would look like a crash
        trust_env=urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"),
    ) as client:
        yield Service(client, url, timeout, output_tools)


@dataclass
class Service:
    """Each turn is one POST, which is never sent twice: its tools may have run."""

    client: httpx2.AsyncClient
    url: str
    timeout: float
    output_tools: Collection[str]
    shares_memory = False

    async def prepare(self, toolbox: Toolbox) -> None:
        """A greeting would prove nothing about a service."""

    def raise_if_stopped(self) -> None:
        """There is no guard for it to go round."""

    async def play(self, turn: Turn, case: Case, session: Session) -> None:
        if case.tool_results:
            raise RejectedError("not sent: a service runs its own tools, so tool_results cannot apply", 0)
        started = time.perf_counter()
        try:
            async with asyncio.timeout(self.timeout):
                status, text = await self._post(turn_input(turn, case, session))
        except TimeoutError:
            turn.ending, turn.cause = "timeout", f"no reply after {self.timeout:g} s"
            return
        except httpx2.HTTPError as error:
            cause = str(error) or type(error).__name__
            raise ProviderError(f"no answer from {_shown(self.url)}: {cause}") from None
        finally:
            turn.seconds = time.perf_counter() - started
        if status < 300:
            self._read(turn, text)
            return
        cause = f"{_shown(self.url)} answered {status} {one_line(text, 300)}".strip()
        if status in (401, 403):
            raise BadInputError(f"{cause}. Put its bearer token in {TOKEN_VARIABLE}")
        if status < 400 or status in (404, 405):
            raise BadInputError(f"{cause}. --agent must be the very address that takes a POST")
        if status in _UNAVAILABLE:
            raise ProviderError(cause)
        if status < 500:
            raise RejectedError(cause, status)
        turn.ending, turn.cause = "crashed", cause

    async def _post(self, body: Any) -> tuple[int, str]:
        async with self.client.stream("POST", self.url, json=body) as response:
            content = bytearray()
            async for chunk in response.aiter_bytes():
                content += chunk
                if len(content) > MAX_BYTES:
                    raise RejectedError(f"the service's answer is over {MAX_BYTES:,} bytes", 0)
            return response.status_code, content.decode(errors="replace")

    def _read(self, turn: Turn, text: str) -> None:
        data = parsed(text)
        if isinstance(data, str) and data.lstrip().startswith(("data:", "event:")):
            data = join_stream(data) or {}
        if returned := read_returned(data):
            record(turn, returned, self.output_tools)
            return
        if isinstance(data, dict) and data.get("error"):
            turn.ending, turn.cause = "crashed", f"the service answered {one_line(text, 300)}"
            return
        # A reply alone does not show that no tool was called.
        step = _lone_reply(data)
        if step is None:
            raise RejectedError(f"the service's answer holds no messages: {one_line(text, 200)}", 0)
        turn.steps, turn.unobserved = [step], [UNOBSERVED_CALLS]
        turn.reply = None if step.calls else step.text


def _lone_reply(data: Any) -> Step | None:
    if isinstance(data, str):
        return Step(text=data.strip())
    if not isinstance(data, dict):
        return None
    if response_messages(data):
        return read_response(data)
    return next((Step(text=data[key]) for key in _REPLY_KEYS if isinstance(data.get(key), str)), None)


def _shown(url: str) -> str:
    """Without the parts that may hold a secret."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
