"""The tools in an agent's request: the suite's, the framework's own, and those that nobody listed."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from evalkit.agents.wire import forced_tool
from evalkit.records import Conversation, Json, Setup, Tool
from evalkit.wire import chat
from evalkit.wire.tools import is_hosted

_OUTPUT = re.compile(
    r"final_?(result(_\w+)?|answer|output|response)|structured_?(output|response)|json_tool_call", re.I
)
_HANDOFF = re.compile(r"Handoff to the .* agent|Ask agent '.*' for help|Transfer (back )?to .*agent", re.I)
_HARMLESS = ("web_search", "file_search", "code_interpreter", "image_generation")


@dataclass(frozen=True)
class Offer:
    said: Conversation
    """The request as it reads."""
    setup: Setup
    """The suite's, with the agent's prompt and its definitions of the tools that do real work."""
    framework: set[str]
    """Output tools and hand-offs. They are always offered and let through, and are not calls."""
    outputs: set[str]

    @classmethod
    def read(cls, request: Json, suite: Setup, output_tools: Collection[str] = ()) -> Self:
        said = chat.conversation(request)
        offered, listed = said.setup.tools or [], suite.tools_by_name
        unlisted = [tool for tool in offered if tool.name not in listed]
        outputs = {
            tool.name for tool in unlisted if tool.name in output_tools or _OUTPUT.fullmatch(tool.name)
        }
        outputs = outputs or _schema_as_tool(request, unlisted)
        framework = outputs | {tool.name for tool in unlisted if _is_handoff(tool)}
        tools = [_described(tool, listed.get(tool.name)) for tool in offered if tool.name not in framework]
        return cls(said, suite.but(system_prompt=said.setup.system_prompt, tools=tools), framework, outputs)


def unguardable(request: Json) -> str | None:
    """What in the request would let a tool run out of the bridge's sight."""
    for definition in request.get("tools") or []:
        if is_hosted(definition) and not str(definition["type"]).startswith(_HARMLESS):
            return f"a tool of the type {definition['type']!r}"
    return next((f"`{name}`" for name in ("functions", "conversation") if request.get(name)), None)


def _schema_as_tool(request: Json, unlisted: list[Tool]) -> set[str]:
    """LangChain and Instructor name an output tool after its class, and leave no way to reply in words."""
    forced = forced_tool(request)
    if not (forced or request.get("tool_choice") == "required"):
        return set()
    names = {tool.name for tool in unlisted if re.fullmatch(r"[A-Z][A-Za-z0-9]*", tool.name)}
    return names if len(names) == 1 and forced in (None, *names) else set()


def _is_handoff(tool: Tool) -> bool:
    takes_nothing = not tool.parameters.get("properties")
    return tool.name.startswith("transfer_") and takes_nothing and bool(_HANDOFF.match(tool.description))


def _described(tool: Tool, listed: Tool | None) -> Tool:
    """What the model saw, with what only the suite knows, such as a router's examples."""
    if listed is None:
        return tool.but(origin="agent")
    return listed.but(description=tool.description, parameters=tool.parameters)
