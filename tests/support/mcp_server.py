"""A real MCP server: over stdio, or over HTTP on the listening socket whose descriptor is its argument."""

import asyncio
import os
import sys

import uvicorn
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

READ_ONLY = types.ToolAnnotations(read_only_hint=True)
HINTS = {
    "notes.read": READ_ONLY,
    "notes/delete": None,
    "fail": READ_ONLY,
    "hang": READ_ONLY,
    "die": READ_ONLY,
}
SCHEMA = {"type": "object", "properties": {"key": {"type": "string"}}}
TOOLS = [types.Tool(name=name, input_schema=SCHEMA, annotations=hints) for name, hints in HINTS.items()]
STARTS = {None: 0, "": 2, "last": 4}
"""Where each page starts. Empty text is a cursor like any other."""
called = []


async def list_tools(context, params):
    start = STARTS[params.cursor if params else None]
    following = next((cursor for cursor, at in STARTS.items() if at == start + 2), None)
    return types.ListToolsResult(tools=TOOLS[start : start + 2], next_cursor=following)


async def call_tool(context, params):
    called.append(params.name)
    if params.name == "hang":
        await asyncio.sleep(60)
    if params.name == "die":
        os._exit(1)
    if (params.arguments or {}).get("key") == "log":
        text = [types.TextContent(text="ERROR lines found")]
        return types.CallToolResult(content=text, structured_content={"disk": "sda7"})
    token = context.request.headers.get("x-token") if context.request else os.environ.get("TOKEN")
    text = "no such note" if params.name == "fail" else f"{token}: {' '.join(called)}"
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=params.name == "fail")


async def serve_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


server = Server("notes", on_list_tools=list_tools, on_call_tool=call_tool)
if __name__ == "__main__":
    if sys.argv[1:]:
        uvicorn.run(server.streamable_http_app(), fd=int(sys.argv[1]), log_level="error")
    else:
        asyncio.run(serve_stdio())
