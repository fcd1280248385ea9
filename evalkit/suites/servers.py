"""Tools on a live MCP server, through the official SDK."""

import asyncio
import json
import os
import re
import shlex
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import urlsplit

from evalkit._util.threads import in_thread
from evalkit.records import BadInputError, Json, Result, Tool
from evalkit.suites.functions import describe
from evalkit.suites.spec import Server
from evalkit.wire import read_result, read_tool

if TYPE_CHECKING:
    from mcp import Client

START_SECONDS = 60.0
MAX_TOOLS = 10_000


@dataclass(frozen=True, eq=False)
class Remote:
    server: Server
    folder: Path

    @property
    def origin(self) -> str:
        """Without the parts of an address or command line that can hold a key."""
        if self.server.url:
            return f"MCP server {urlsplit(self.server.url).netloc.rpartition('@')[2]}"
        return f"MCP server {Path(self._command()[0]).name}"

    def list_tools(self) -> list[Tool]:
        """Blocks, in a thread of its own, so that it also works under a notebook's running loop."""
        try:
            urlsplit(self.server.url or "")
            self._command()
        except ValueError as error:
            raise BadInputError(f"cannot read the MCP server's url or command: {self.cause(error)}") from None
        return in_thread(lambda: asyncio.run(self._list_tools())).result()

    @asynccontextmanager
    async def connect(self) -> AsyncIterator["Client"]:
        from mcp import Client

        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                async with asyncio.timeout(START_SECONDS) as starting, AsyncExitStack() as stack:
                    transport = await self._transport(stack, log)
                    client = await stack.enter_async_context(Client(transport))
                    starting.reschedule(None)
                    yield client
            except Exception as error:
                log.seek(0)
                last_words = "".join(f"; it wrote: {line}" for line in log.read().strip().splitlines()[-1:])
                raise BadInputError(f"{self.origin} failed: {self.cause(error, last_words)}") from None

    def cause(self, error: BaseException, more: str = "") -> str:
        """What went wrong, with the server's address and keys kept out."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        text = (str(error) if isinstance(error, BadInputError) else describe(error)) + more
        variables = re.findall(r"\$\{(\w+)\}", self.server.model_dump_json())
        secrets = [os.environ.get(name) for name in variables]
        secrets += [*self.server.headers.values(), *self.server.env.values(), self.server.url]
        secrets += re.findall(r"(?<=\?).+|(?<=//)[^/]+(?=@)", self.server.url or "")
        for secret in filter(None, secrets):
            text = text.replace(secret, "***") if len(secret) >= 8 else text
        return text

    async def _list_tools(self) -> list[Tool]:
        tools: list[Tool] = []
        cursors: list[str | None] = [None]
        async with self.connect() as client, asyncio.timeout(START_SECONDS):
            while True:
                page = await client.list_tools(cursor=cursors[-1])
                tools += [read_tool(_data(tool), self.origin) for tool in page.tools]
                if not page.next_cursor:
                    return tools
                if page.next_cursor in cursors or len(tools) > MAX_TOOLS:
                    raise BadInputError(f"its list of tools repeats a page or is longer than {MAX_TOOLS:,}")
                cursors.append(page.next_cursor)

    def _command(self) -> list[str]:
        command = self.server.command or ""
        whole = self.server.args or (self.folder / command).is_file()
        return [command, *self.server.args] if whole else shlex.split(command)

    async def _transport(self, stack: AsyncExitStack, log: IO[str]) -> Any:
        if self.server.url:
            import httpx2
            from mcp.client.streamable_http import streamable_http_client

            headers = {name: _expand(value) for name, value in self.server.headers.items()}
            http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(START_SECONDS, read=None))
            await stack.enter_async_context(http)
            url = _expand(self.server.url)
            return streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
        from mcp.client.stdio import StdioServerParameters, stdio_client

        program, *args = map(_expand, self._command())
        parameters = StdioServerParameters(
            command=sys.executable if program == "python" else program,
            args=args,
            env={name: _expand(value) for name, value in self.server.env.items()},
            cwd=self.folder,
        )
        return stdio_client(parameters, errlog=log)  # type: ignore[arg-type]


class Connection:
    """A server for the length of a run, in a task of its own, so that its failure cancels no turn."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold())

    async def ready(self) -> "Client":
        return await asyncio.shield(self._client)

    async def call(self, name: str, arguments: Json) -> Result:
        try:
            answer = await (await self.ready()).call_tool(name, arguments)
        except Exception as error:
            return Result(text=f"Error: {self._remote.cause(error)}", status="error")
        text = "\n".join(_block_text(_data(block)) for block in answer.content)
        if not text and answer.structured_content is not None:
            text = json.dumps(answer.structured_content, ensure_ascii=False)
        return read_result(text, flagged=answer.is_error)

    async def close(self) -> None:
        self._closing.set()
        if not self._client.done():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _hold(self) -> None:
        try:
            async with self._remote.connect() as client:
                self._client.set_result(client)
                await self._closing.wait()
        except BadInputError as error:
            if not self._client.done():
                self._client.set_exception(error)


def _data(model: Any) -> Json:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _block_text(block: Json) -> str:
    body = block.get("resource", block)
    return str(body.get("text", body.get("uri", f"[{block['type']}]")))


def _expand(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise BadInputError(f"the environment variable {match[1]} is not set")
        return os.environ[match[1]]

    return re.sub(r"\$\{(\w+)\}", value, text)
