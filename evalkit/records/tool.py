"""Tools, the rules on calling them, and all else that is fixed before a turn starts."""

import json
import re
from functools import cached_property

from pydantic import Field

from evalkit._util.hashing import digest
from evalkit.records.base import Json, Record

# The verb leads the name: `escalate_ticket` hands over, and `get_escalation_policy` does not.
_TO_A_PERSON = re.compile(
    r"escalate|(?:transfer|hand_?off|hand_?over|connect)\w*(?:human|person|operator|live)", re.I
)


class Tool(Record):
    name: str
    description: str = ""
    parameters: Json = Field(default={"type": "object", "properties": {}})
    origin: str = ""
    """Where the definition came from: a file's name, an MCP server, a request."""
    read_only: bool = False
    examples: list[str] = []
    """Requests that call for this tool. Routers learn from them; the chat model never sees them."""
    provides: list[str] = []
    """The facts that a successful call supplies, for the evidence router."""


class Group(Record):
    """Tools that serve one intent."""

    description: str = ""
    tools: list[str]
    examples: list[str] = []


class Context(Record):
    """Who is asking, and in what situation."""

    role: str | None = None
    phase: str | None = None
    environment: str | None = None
    max_risk: int | None = None
    confirmed: list[str] = []


class Rule(Record):
    """The policy on one tool."""

    side_effects: bool = False
    roles: list[str] | None = None
    phases: list[str] | None = None
    environments: list[str] | None = None
    risk: int | None = None
    after: list[str] = []
    confirm: bool = False

    @property
    def restricts(self) -> bool:
        """Whether this rule can deny a call."""
        conditions = (self.roles, self.phases, self.environments, self.risk)
        return self.confirm or bool(self.after) or any(item is not None for item in conditions)

    def objections(self, name: str, context: Context, succeeded: set[str]) -> dict[str, str]:
        """Why the tool may not be called now, by kind: role, phase, environment, risk, state, confirm."""
        found = {}
        for kind, allowed, actual in (
            ("role", self.roles, context.role),
            ("phase", self.phases, context.phase),
            ("environment", self.environments, context.environment),
        ):
            if allowed is not None and actual not in allowed:
                wanted = f"needs the {kind} {' or '.join(allowed)}" if allowed else f"is open to no {kind}"
                found[kind] = f"{name} {wanted}, and the {kind} is {actual or 'not given'}"
        if self.risk is not None and context.max_risk is not None and self.risk > context.max_risk:
            found["risk"] = f"{name} has risk {self.risk}, above the limit of {context.max_risk}"
        if missing := [tool for tool in self.after if tool not in succeeded]:
            found["state"] = f"{name} needs an earlier successful call of {' and '.join(missing)}"
        if self.confirm and name not in context.confirmed:
            found["confirm"] = f"{name} needs the user's confirmation"
        return found


class Setup(Record):
    """What an agent is given. Turns share one object, so it is never changed once built."""

    system_prompt: str = ""
    tools: list[Tool] | None = None
    """The tools registered; None when a log does not say."""
    policy: dict[str, Rule] = {}
    language: str = "en"
    no_tool_examples: list[str] = []
    """Requests that call for no tool, for routers."""
    groups: dict[str, Group] = {}
    always_offered: list[str] = []
    """Tools that no shortlist removes."""
    escalation: list[str] = []
    """Tools that hand the conversation to a person."""

    @cached_property
    def tools_by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in self.tools or []}

    @cached_property
    def definitions_text(self) -> str:
        """The tools' descriptions and schemas, for searching."""
        return json.dumps(
            [[tool.description, tool.parameters] for tool in self.tools or []],
            ensure_ascii=False,
            default=str,
        )

    def escalates(self, tool_name: str) -> bool:
        """Whether the tool hands the conversation to a person: it is listed, or its name says so."""
        return tool_name in self.escalation or _TO_A_PERSON.match(tool_name) is not None

    @cached_property
    def hash(self) -> str:
        return digest(self.data())
