"""Where a suite's tools come from: Python code, an MCP server, or a file of definitions."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from evalkit.records import BadInputError, Tool
from evalkit.suites.files import Node, Problems
from evalkit.suites.spec import ServerSpec
from evalkit.suites.tools.definitions import read_definitions
from evalkit.suites.tools.frameworks import AgentCode
from evalkit.suites.tools.mcp import McpServer
from evalkit.suites.tools.python import PythonTools, locate_python, read_python

__all__ = ["Implementation", "McpServer", "PythonTools", "ToolSources", "load_tools"]


class Implementation(NamedTuple):
    """A tool's real code."""

    source: PythonTools | McpServer
    name: str
    """The tool's name there, which a profile or a provider's rules may have changed for the model."""


@dataclass
class ToolSources:
    """The tools of several sources, in one list."""

    tools: list[Tool] = field(default_factory=list)
    implementations: dict[str, Implementation] = field(default_factory=dict)

    @property
    def agent_code(self) -> list[AgentCode]:
        """What each Python source has of an agent's own code."""
        sources = dict.fromkeys(source for source, _ in self.implementations.values())
        return [source.agent_code for source in sources if isinstance(source, PythonTools)]

    def read(self, source: str | ServerSpec, place: Node, problems: Problems) -> None:
        """Add a source that was named at `place`. Paths start from that file's folder."""
        tools, code = _read(source, place, problems)
        known = {tool.name: tool for tool in self.tools}
        for tool in tools:
            if tool.name in known:
                problems.error(place, f"the tool {tool.name!r} is also defined by {known[tool.name].origin}")
                continue
            self.tools.append(tool)
            if code:
                self.implementations[tool.name] = Implementation(code, tool.name)


def load_tools(path: str | Path) -> list[Tool]:
    """The tools of one source, under their own names. Raises BadInputError."""
    sources, problems = ToolSources(), Problems()
    sources.read(str(path), Node(None, Path("tools"), 0), problems)
    problems.finish()
    return sources.tools


def _read(
    source: str | ServerSpec, place: Node, problems: Problems
) -> tuple[list[Tool], PythonTools | McpServer | None]:
    folder = place.file.parent
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        source = ServerSpec(url=source)
    if isinstance(source, ServerSpec):
        server = McpServer(source, (folder / source.cwd).resolve())
        try:
            tools = server.list_tools()
        except BadInputError as error:
            problems.error(place, str(error))
            return [], None
        if not tools:
            problems.error(place, f"{server.origin} has no tools")
        return tools, server
    python = locate_python(source, folder)
    path = python.path if python else folder / source
    if " " in source and not path.exists():
        problems.error(place, f"{source}: no such file. An MCP server is {{command: NAME, args: [...]}}")
        return [], None
    if python is None:
        return read_definitions(path, problems), None
    code = read_python(python, problems)
    return (code.tools, code) if code else ([], None)
