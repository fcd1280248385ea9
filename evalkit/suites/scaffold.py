"""Makes a runnable suite from a tool source."""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from evalkit.records import BadInputError, Json, Tool
from evalkit.suites.files import Node, Report, branches, file_kind
from evalkit.suites.schemas import schema_files
from evalkit.suites.sources import PYTHON, Sources
from evalkit.suites.spec import Server

MAX_CASES = 10

_SUITE = """\
# yaml-language-server: $schema=suite.schema.json
name: {name}
tools: {tools}
cases: cases.yaml

# For the built-in agent. With --agent, your agent's own prompt is used.
system_prompt: You are a helpful assistant. Use the tools when they are needed.

# Each tool is called many times, so no real code runs unless it is listed here or an MCP server marks it
# read-only. List only what is safe to repeat, from: {names}
execute: []

# What the other tools answer. A tool with no entry gets a placeholder, after which execution and
# reply_contains are not checked.
# tool_results:
#   {first}: {{status: ok}}

# Who may call what, and which tools change things.
# policy:
#   {first}: {{side_effects: true, roles: [manager]}}
"""

_CASES = """\
# yaml-language-server: $schema=case.schema.json
# Drafts made from the tools' descriptions. Reword them as your users would ask, and add your own.
- id: greeting
  input: {user_message: "Hello!"}
  expected_tool_calls: []
"""

_CASE = """
- id: {id}
  tags: [draft]
  input: {{user_message: {message}}}
  expected_tool_call: {{name: {name}, arguments: {arguments}}}
"""


def scaffold(source: str, folder: Path) -> tuple[list[Tool], list[str]]:
    """Writes the suite's files, and returns the tools and warnings. If a file exists, nothing is written."""
    given, sources, report = _source(source), Sources(), Report()
    sources.read(given, Node(None, Path("init"), 0), report)
    tools, warnings = sources.tools, report.finish()
    files = {
        "suite.yaml": _SUITE.format(
            name=_yaml(folder.resolve().name),
            tools=_yaml(_seen_from(folder, given)),
            names=", ".join(_yaml(tool.name) for tool in tools[:MAX_CASES])
            + ", ..." * (len(tools) > MAX_CASES),
            first=_yaml(tools[0].name),
        ),
        "cases.yaml": _CASES + "".join(_draft(tool) for tool in tools[:MAX_CASES]),
        **schema_files(),
    }
    if taken := [name for name in files if os.path.lexists(folder / name)]:
        raise BadInputError(f"{folder / taken[0]} exists already; choose another folder with --out")
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        with (folder / name).open("x", encoding="utf-8") as file:
            file.write(text)
    return tools, warnings


def _source(source: str) -> str | Server:
    """Several words that name no file are the command of an MCP server."""
    path = Path(python[1] if (python := PYTHON.fullmatch(source)) else source)
    if source.startswith(("http://", "https://")):
        return Server(url=source)
    if " " not in source.strip() or (os.path.isfile(path) and (python or file_kind(path))):  # noqa: PTH113
        return source
    try:
        program, *args = shlex.split(source)
    except ValueError as error:
        raise BadInputError(f"cannot read the command {source!r}: {error}") from None
    return Server(command=program, args=args)


def _seen_from(folder: Path, source: str | Server) -> Any:
    def relative(path: str) -> str:
        return Path(os.path.relpath(Path.cwd() / path, folder.resolve())).as_posix()

    if isinstance(source, str):
        return relative(source)
    return source.data() | ({"cwd": relative(".")} if source.command else {})


def _draft(tool: Tool) -> str:
    """A request that states every required value, with a label for those that are simple."""
    schema = tool.parameters
    properties = schema.get("properties") or {}
    values = {name: _example(name, properties.get(name), schema) for name in schema.get("required") or []}
    task = re.split(r"(?<=\.)\s|\n", tool.description.strip())[0].rstrip(".") or tool.name.replace("_", " ")
    details = ", ".join(f"{name} {json.dumps(value, ensure_ascii=False)}" for name, value in values.items())
    return _CASE.format(
        id=_yaml(f"call_{tool.name}"),
        message=_yaml(f"{task}, with {details}." if details else f"{task}."),
        name=_yaml(tool.name),
        arguments=_yaml({name: it for name, it in values.items() if not isinstance(it, dict | list)}),
    )


def _example(name: str, schema: Any, root: Json) -> Any:
    merged = {key: value for part in reversed(branches(schema, root)) for key, value in part.items()}
    for key in ("examples", "enum"):
        if isinstance(merged.get(key), list) and merged[key]:
            return merged[key][0]
    kind = merged.get("type")
    formats = {"date": "2030-01-15", "date-time": "2030-01-15T09:00:00Z", "email": "someone@example.com"}
    text = formats.get(str(merged.get("format")), "A1001" if name.lower().endswith("id") else "example")
    most = merged.get("maximum")
    number = merged.get("minimum", min(2, most) if isinstance(most, int | float) else 2)
    by_type = {"integer": number, "number": number, "boolean": True, "array": ["example"], "object": {}}
    return merged.get("const", by_type.get(str(kind[0] if isinstance(kind, list) and kind else kind), text))


def _yaml(value: Any) -> str:
    """On one line, and bare where that reads back the same."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(key)}: {_yaml(item)}" for key, item in value.items()) + "}"
    bare = isinstance(value, str) and re.fullmatch(r"[A-Za-z_.][\w./-]*", value)
    if bare and value.lower() not in ("null", "true", "false", "yes", "no", "on", "off"):
        return str(value)
    text = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in text)
