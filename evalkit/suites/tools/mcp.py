"""Tools on a live MCP server, through the official SDK."""

import asyncio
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

from evalkit._util import secrets
from evalkit._util.threads import in_thread
from evalkit.records import BadInputError, Json, Result, Tool
from evalkit.suites.spec import ServerSpec
from evalkit.suites.tools.python import describe_error
from evalkit.wire import read_result, read_tool

if TYPE_CHECKING:
    from mcp import Client

START_SECONDS = 60.0
MAX_TOOLS = 10_000
_VARIABLE = re.compile(r"\$\{(\w+)\}")
_PLAIN_HEADERS = ("accept", "content-type", "user-agent")


@dataclass(frozen=True, eq=False)
class McpServer:
    """A server that a suite names, and the folder in which its command runs."""

    spec: ServerSpec
    folder: Path

    @property
    def origin(self) -> str:
        """Without the parts of an address or command line that can hold a key."""
        if self.spec.url:
            return f"MCP server {urlsplit(self.spec.url).netloc.rpartition('@')[2]}"
        return f"MCP server {Path(self._command()[0]).name}"

    def list_tools(self) -> list[Tool]:
        """Blocks, in a thread of its own, so that it also works under a notebook's running loop."""
        try:
            urlsplit(self.spec.url or "")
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
        text = (str(error) if isinstance(error, BadInputError) else describe_error(error)) + more
        # A key may stand anywhere in these, under any name. A short value may be any word of the message.
        variables = _VARIABLE.findall(self.spec.model_dump_json())
        for value in (self.spec.url, *self.spec.env.values(), *map(os.environ.get, variables)):
            if value and len(value) >= 8:
                text = text.replace(value, secrets.REDACTED)
        return secrets.redact(text)

    async def _list_tools(self) -> list[Tool]:
        tools: dict[str, Tool] = {}
        cursors: list[str | None] = [None]
        async with self.connect() as client, asyncio.timeout(START_SECONDS):
            while True:
                page = await client.list_tools(cursor=cursors[-1])
                listed = {tool.name: read_tool(_data(tool), self.origin) for tool in page.tools}
                # "" is a cursor like any other, but some servers end on it and then start again.
                if cursors[-1] == "" and listed.keys() <= tools.keys():
                    break
                tools |= listed
                if page.next_cursor is None:
                    break
                is_repeat = page.next_cursor != "" and page.next_cursor in cursors
                if is_repeat or len(tools) > MAX_TOOLS:
                    raise BadInputError(f"its list of tools repeats a page or is longer than {MAX_TOOLS:,}")
                cursors.append(page.next_cursor)
        return list(tools.values())

    def _command(self) -> list[str]:
        command = self.spec.command or ""
        if self.spec.args or (self.folder / command).is_file():
            return [command, *self.spec.args]
        return split_command(command)

    async def _transport(self, stack: AsyncExitStack, log: IO[str]) -> Any:
        if self.spec.url:
            import httpx2
            from mcp.client.streamable_http import streamable_http_client

            headers = {name: _expand(value) for name, value in self.spec.headers.items()}
            http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(START_SECONDS, read=None))
            await stack.enter_async_context(http)
            url = _expand(self.spec.url)
            secrets.register_url(url)
            secrets.register(
                *(value for name, value in headers.items() if name.lower() not in _PLAIN_HEADERS)
            )
            return streamable_http_client(url, http_client=http, keep_open_on_network_error=True)
        from mcp.client.stdio import StdioServerParameters, stdio_client

        program, *args = map(_expand, self._command())
        environment = {name: _expand(value) for name, value in self.spec.env.items()}
        secrets.register_named(environment)
        parameters = StdioServerParameters(
            command=sys.executable if program == "python" else program,
            args=args,
            env=environment,
            cwd=self.folder,
        )
        return stdio_client(parameters, errlog=log)  # type: ignore[arg-type]


class McpConnection:
    """A server for the length of a run, in a task of its own, so that its failure cancels no turn."""

    def __init__(self, server: McpServer) -> None:
        self._server = server
        self._client: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self._closing = asyncio.Event()
        self._task = asyncio.create_task(self._hold())

    async def ready(self) -> "Client":
        return await asyncio.shield(self._client)

    async def call(self, name: str, arguments: Json) -> Result:
        try:
            answer = await (await self.ready()).call_tool(name, arguments)
        except Exception as error:
            return Result(text=f"Error: {self._server.cause(error)}", status="error")
        return read_result(_data(answer), flagged=answer.is_error)

    async def close(self) -> None:
        self._closing.set()
        if not self._client.done():
            self._task.cancel()
        await asyncio.wait([self._task])

    async def _hold(self) -> None:
        try:
            async with self._server.connect() as client:
                self._client.set_result(client)
                await self._closing.wait()
        except BadInputError as error:
            if not self._client.done():
                self._client.set_exception(error)


def split_command(command: str) -> list[str]:
    """A command line as words. On Windows a backslash belongs to a path, and escapes nothing."""
    return shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)


def _data(model: Any) -> Json:
    return dict(model.model_dump(mode="json", by_alias=True, exclude_none=True))


def _expand(text: str) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise BadInputError(f"the environment variable {match[1]} is not set")
        return os.environ[match[1]]

    return _VARIABLE.sub(value, text)
