"""What a tool said, and whether it failed. Logs and live runs share this one rule.

A result is an error only when that is proved. `status: failed`, `success: false` and HTTP codes may describe
the thing that was looked up, so they are left to the heuristics in `stages`.
"""

import ast
import json
import re
import warnings
from typing import Any

from evalkit.records import Json, Result
from evalkit.wire.content import ATTACHMENTS, dumped, parsed

_ERROR_OPENINGS = (
    # LangChain, LangGraph, AutoGen, smolagents, Strands, MCP servers, and most hand-written loops
    r"(?:Error|ERROR|error)(?: ?[:!(\[]| - |\.?\s*\Z| \d{3,4}\b(?![-/]))",
    r"Error (?:in|while|when|during|from|occurred|code:) ",
    r"Error (?!handling|logging|monitoring|reporting|tracking)[a-z]+ing\b",
    r"(?:\w+\.)*[A-Z]\w*(?:Error|Exception)(?:: |\([\"'])",  # an exception, printed
    r"Traceback \(most recent call last\):",
    # OpenAI Agents SDK
    r"An error occurred while (?:running the tool|parsing tool arguments)",
    r"Tool execution (?:failed|error|cancelled|was not approved|blocked by hook)",
    r"Tool \S+ (?:not found\.|timed out after )",  # also ADK and LlamaIndex
    # MCP servers, Pydantic AI, Strands
    r"MCP error -?\d+",
    r"Unknown tool(?: name)?: ",
    r"Input validation error: ",
    r"Invoking `\S+` failed",  # ADK
    r"I encountered an error(?::| while trying to use the tool)",  # CrewAI
    r"You tried to use the tool \S+, but it doesn't exist",
    r"Encountered error: ",  # LlamaIndex
    r"\S+ is not a valid tool, try one of",  # LangChain's AgentExecutor
    r"Code execution failed at line",  # smolagents
    r"Call id: \S+\nError:",
    r"<tool_use_error>",  # Claude Code
    r"failed to parse function arguments|unsupported call: ",  # Codex
    r"Exit code: -?[1-9]\d*\nWall time: ",
    r"(?:Chunk ID: \w+\n)?Wall time: .*\nProcess exited with code -?[1-9]",
    r"apply_patch verification failed",
)
_ERROR_OPENING = re.compile(r"\s*(?:" + "|".join(_ERROR_OPENINGS) + ")")
_ERROR_ENDINGS = (
    "Fix the errors and try again.",  # Pydantic AI
    "Please fix your mistakes.",  # LangGraph
    "[error] tool reported failure",  # Claude Code's sessions as ATIF
)

_PAYLOAD_KEYS = frozenset(("result", "results", "output", "response", "content"))
"""Where a framework puts what the tool returned, when it needs an object."""
_MCP_KEYS = frozenset(
    ("content", "isError", "is_error", "structuredContent", "structured_content"),
) | {"_meta", "meta", "data", "resultType", "result_type"}
_BLOCK_KEYS = frozenset(
    ("type", "text", "content", "id", "annotations", "citations", "cache_control", "_meta", "meta"),
) | {"source", "data", "base64", "url", "image_url", "file_id", "file_data", "filename", "detail", "resource"}
"""An object with any other key is a tool's own data, even when it has a `type`."""
_MEDIA_TYPE_KEYS = frozenset(("mimeType", "mime_type", "mediaType"))

_JSON_START = re.compile(r'\s*["{\[]')
_MAY_BE_WRAPPED = re.compile(
    r'\s*(?:"|\[?\s*\{\s*"(?:results?|output|response|content|type|text|json|_?meta|structured)\w*")'
)
_PYTHON_REPR = re.compile(r"\[?\{'|\['|CallToolResult\(|\[?TextContent\(|(?:meta=\S+ )?content=\[")
_STRING_OR_GAP = re.compile(r"""('[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*")|(?<!,) (?=\w+=)""")
_MAX_WRAPPERS = 6


def read_result(content: Any, flagged: bool | None = None) -> Result:
    """A tool's result, given as text, as data or as content blocks, with its wrappers taken off.

    `flagged` is the protocol's own word on whether the call failed, and decides either way. Without one, an
    error is an object with a non-empty `error` or with `status: error`, or a framework's stock error text.
    """
    if isinstance(content, str) and _is_plain_object(content):  # the usual result, kept quick
        return Result(text=content, status="error" if flagged else "ok")
    reading = _Reading(flagged)
    text = reading.text(content, _MAX_WRAPPERS)
    if text is not content and not text.isascii():
        text = text.encode(errors="replace").decode()  # an escape may have held half a surrogate pair
    return Result(text=text, status="error" if reading.failed else "ok", complete=reading.complete)


class _Reading:
    """Takes off one wrapper after another. The outermost that says whether the call failed decides."""

    __slots__ = ("complete", "failed")

    def __init__(self, failed: bool | None) -> None:
        self.failed = failed
        self.complete = True

    def text(self, content: Any, depth: int) -> str:
        if content is None:
            return ""
        if not depth:
            return dumped(content)
        data = _decoded(content) if isinstance(content, str) else content
        if isinstance(data, str):
            if data is not content:
                return self.text(data, depth - 1)
            if _ERROR_OPENING.match(data) or data.endswith(_ERROR_ENDINGS):
                self._decide(True)
            return str(data)
        inner = self._unwrapped(data, depth - 1)
        if inner is not None:
            return inner
        # JSON text stays as it was written, unless escapes hide its letters.
        if isinstance(content, str) and "\\u" not in content and not _PYTHON_REPR.match(content):
            return str(content)
        return dumped(data)

    def _decide(self, failed: bool) -> None:
        if self.failed is None:
            self.failed = failed

    def _unwrapped(self, data: Any, depth: int) -> str | None:
        """The text inside a wrapper; None for a tool's own data."""
        blocks = data if isinstance(data, list) else [data]
        if blocks and all(map(_is_block, blocks)):
            return self._blocks(blocks, depth)
        if not isinstance(data, dict):
            return None
        flag = data.get("isError", data.get("is_error"))
        if isinstance(flag, bool):
            self._decide(flag)
        if _reports_error(data):
            self._decide(True)
        if _is_mcp_result(data):
            return self._mcp_result(data, depth)
        return self._payload(data, depth)

    def _blocks(self, blocks: list[Json], depth: int) -> str:
        texts = []
        for block in blocks:
            body = block.get("resource") or block
            words = body.get("text", body.get("content", body.get("json")))
            if words is None:
                self.complete = False
                texts.append(str(body.get("uri") or f"[{block.get('type', 'attachment')}]"))
            else:
                texts.append(self.text(words, depth))
            self._decide(False)  # only the first block can make the result an error
        return "\n".join(filter(None, texts))

    def _mcp_result(self, data: Json, depth: int) -> str:
        structured = data.get("structuredContent", data.get("structured_content"))
        text = self._blocks(data.get("content") or [], depth)
        if structured is None:
            return text
        if not text:
            return self.text(structured, depth)
        # A server should repeat its structured content as text, and need not.
        said = parsed(text)
        repeated = structured in (said, {"result": said}, {"result": text})
        return text if repeated else f"{text}\n{dumped(structured)}"

    def _payload(self, data: Json, depth: int) -> str | None:
        """`{"result": ...}` and its like. The wrapper may be the tool's own, so it goes only with cause."""
        keys = data.keys() - {"error", "status"}
        if len(keys) != 1 or not keys <= _PAYLOAD_KEYS:
            return None
        (key,) = keys
        payload = data[key]
        if len(data) > 1:
            self._decide(False)  # the wrapper has a place for an error, and names none
        text = self.text(payload, depth)
        escaped = isinstance(payload, str) and isinstance(parsed(text), dict | list)
        if not escaped and not (isinstance(payload, dict) and _is_mcp_result(payload)):
            return None
        return text if len(data) == 1 else dumped(data | {key: parsed(text)})


def _reports_error(data: Json) -> bool:
    if data.keys() == {"output", "metadata"} and isinstance(data["metadata"], dict):  # Codex's shell
        return bool(data["metadata"].get("exit_code"))
    error = data.get("error")
    measured = isinstance(error, float)  # such as a model's error on a test set
    return (bool(error) and not measured) or data.get("status") in ("error", "ERROR", "Error")


def _is_mcp_result(data: Json) -> bool:
    if not data.keys() <= _MCP_KEYS:
        return False
    blocks = data.get("content")
    if not blocks:
        return data.get("structuredContent", data.get("structured_content")) is not None
    return isinstance(blocks, list) and all(map(_is_block, blocks))


def _is_block(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    kind = block.get("type")
    if not isinstance(kind, str):  # Bedrock names a block by its one key
        if block.keys() == {"text"}:
            return isinstance(block["text"], str)
        if block.keys() == {"json"}:
            return True
        media = block.get("image") or block.get("document") or block.get("video")
        return len(block) == 1 and isinstance(media, dict) and "source" in media
    if kind == "resource_link":
        return "uri" in block
    if not block.keys() - _MEDIA_TYPE_KEYS <= _BLOCK_KEYS:
        return False
    if kind in ("text", "input_text", "output_text"):
        return isinstance(block.get("text", block.get("content")), str)
    return kind in ATTACHMENTS or (kind == "resource" and isinstance(block.get("resource"), dict))


def _is_plain_object(text: str) -> bool:
    return text.startswith('{"') and text.endswith("}") and not _needs_parsing(text)


def _needs_parsing(text: str) -> bool:
    """Most JSON results are neither wrapped nor errors, and these scans cost far less than parsing them."""
    return "rror" in text or "RROR" in text or "\\u" in text or _MAY_BE_WRAPPED.match(text) is not None


def _decoded(text: str) -> Any:
    """The data that the text spells, where that could change how it reads; else the text itself."""
    if _PYTHON_REPR.match(text):
        return from_repr(text)
    if not _JSON_START.match(text) or not _needs_parsing(text):
        return text
    data = parsed(text)
    return data if isinstance(data, str | dict | list) else text


def from_repr(text: str) -> Any:
    """Some frameworks send `str(result)`. The text is parsed and never evaluated."""
    source = text
    if text.startswith(("meta=", "content=")):  # pydantic's str() has no class name and no commas
        source = "Result(" + _STRING_OR_GAP.sub(lambda found: found[1] or ", ", text) + ")"
    try:
        with warnings.catch_warnings(action="ignore"):  # about unknown escapes
            data = _literal(ast.parse(source, mode="eval").body)
        json.dumps(data)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
    return data


def _literal(node: ast.expr | None) -> Any:
    """A literal, in which `Name(key=value)` stands for an object."""
    match node:
        case ast.Call(args=[], keywords=keywords):
            return {keyword.arg: _literal(keyword.value) for keyword in keywords}
        case ast.Call():  # such as a date or a Decimal
            return ast.unparse(node)
        case ast.List(elts=items):
            return [_literal(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(_literal, keys), map(_literal, values), strict=True))
        case None:
            raise ValueError("an unpacking is no literal")
    return ast.literal_eval(node)
