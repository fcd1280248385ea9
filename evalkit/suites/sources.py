"""A suite's tool sources, read into one list of tools."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from evalkit.records import BadInputError, Tool
from evalkit.suites.definitions import read_definitions
from evalkit.suites.files import Node, Report
from evalkit.suites.functions import Code, read_code
from evalkit.suites.servers import Remote
from evalkit.suites.spec import Server

PYTHON = re.compile(r"(.*\.py)(?::(\w+))?", re.IGNORECASE)


@dataclass
class Sources:
    tools: list[Tool] = field(default_factory=list)
    runners: dict[str, Code | Remote] = field(default_factory=dict)
    """What runs each tool that has real code."""

    def read(self, source: str | Server, place: Node, report: Report) -> None:
        """Adds a source that was named at `place`; paths start from that file's folder."""
        tools, runner = _read(source, place, report)
        known = {tool.name: tool for tool in self.tools}
        for tool in tools:
            if tool.name in known:
                report.error(place, f"the tool {tool.name!r} is also defined by {known[tool.name].origin}")
                continue
            self.tools.append(tool)
            if runner:
                self.runners[tool.name] = runner


def load_tools(path: str | Path) -> list[Tool]:
    """The tools of a file of definitions, a catalogue or a Python file, under their own names."""
    sources, report = Sources(), Report()
    sources.read(str(path), Node(None, Path("tools"), 0), report)
    report.finish()
    return sources.tools


def _read(source: str | Server, place: Node, report: Report) -> tuple[list[Tool], Code | Remote | None]:
    folder = place.file.parent
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        source = Server(url=source)
    if isinstance(source, Server):
        remote = Remote(source, (folder / source.cwd).resolve())
        try:
            tools = remote.list_tools()
        except BadInputError as error:
            report.error(place, str(error))
            return [], None
        if not tools:
            report.error(place, f"{remote.origin} has no tools")
        return tools, remote
    python = PYTHON.fullmatch(source)
    if " " in source and not (folder / (python[1] if python else source)).exists():
        report.error(place, f"{source}: no such file. An MCP server is {{command: NAME, args: [...]}}")
        return [], None
    if python:
        code = read_code(folder / python[1], python[2] or "", report)
        return [signature.tool for signature in code.signatures.values()] if code else [], code
    return read_definitions(folder / source, report), None
