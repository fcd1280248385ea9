"""Tools grouped by intent, and the `delegate` tool by which a model chooses a group, as a sub-agent."""

import json

from evalkit.records import (
    DELEGATE,
    BadInputError,
    Call,
    Conversation,
    Group,
    Narrowing,
    Result,
    Rule,
    Setup,
    Tool,
)
from evalkit.routing.text import summary

_ATTEMPTS = 2
"""After this many steps that reach no group, every tool is offered."""


def groups_of(setup: Setup) -> dict[str, Group]:
    """The suite's groups. Tools that are in none are grouped by where they came from."""
    groups = dict(setup.groups)
    placed = {name for group in groups.values() for name in group.tools} | set(setup.always_offered)
    for tool in setup.tools or []:
        if tool.name not in placed:
            name = "other" if setup.groups else tool.origin or "other"
            group = groups.get(name, Group(tools=[]))
            groups[name] = group.model_copy(update={"tools": [*group.tools, tool.name]})
    if not setup.groups and len(groups) < 2:
        raise BadInputError(
            "--shortlist groups and --shortlist delegate need `groups` in suite.yaml, "
            "or tools from more than one source"
        )
    return groups


def tools_of(group: Group, setup: Setup) -> list[Tool]:
    return [setup.tools_by_name[name] for name in group.tools if name in setup.tools_by_name]


def delegation_narrowing(conversation: Conversation, names: list[str], widened: bool) -> Narrowing:
    """Of `names`, the tools of the groups chosen so far; before any is chosen, only `delegate`."""
    setup = conversation.setup
    groups = groups_of(setup)
    calls = [call for step in conversation.steps for call in step.calls if step.is_delegation(call)]
    named = [_group_named(call, groups) for call in calls if not call.failed]
    chosen = list(dict.fromkeys(filter(None, named)))
    if not chosen and len(conversation.steps) < _ATTEMPTS:
        kept, note = [DELEGATE], "no group is chosen yet"
    elif not chosen:
        kept, note = names, "the model chose no group"
    elif widened:
        kept, note = names, "widened to every group"
    else:
        wanted = {tool for name in chosen for tool in groups[name].tools} | set(setup.always_offered)
        kept, note = [name for name in names if name in wanted], f"delegated to {', '.join(chosen)}"
    return Narrowing(by=DELEGATE, cause="not_routed", kept=kept, note=note)


def delegate_tool(setup: Setup, names: list[str]) -> Tool:
    """The `delegate` tool, which lists the groups that have one of these tools left."""
    left = set(names)
    groups = {name: group for name, group in groups_of(setup).items() if left.intersection(group.tools)}
    lines = [
        f"- {name}: {group.description or ', '.join([tool for tool in group.tools if tool in left][:12])}"
        for name, group in groups.items()
    ]
    return Tool(
        name=DELEGATE,
        description="\n".join(
            ["Get the tools for the request by choosing the group that handles it.", *lines]
        ),
        parameters={
            "type": "object",
            "properties": {"group": {"type": "string", "enum": list(groups)}},
            "required": ["group"],
        },
        origin="evalkit",
        read_only=True,
        provides=list(dict.fromkeys(fact for name in names for fact in setup.tools_by_name[name].provides)),
        examples=[text for group in groups.values() for text in _requests(group, setup)],
    )


def delegate_result(call: Call, setup: Setup) -> Result:
    """The chosen group's policy. Its tools arrive with the next step."""
    groups = groups_of(setup)
    name = _group_named(call, groups)
    if name is None:
        text = f"Error: `group` must be one of {json.dumps(list(groups), ensure_ascii=False)}."
        return Result(text=text, status="error", source="guard")
    rules = [
        f"{tool}: {conditions}."
        for tool in groups[name].tools
        if (conditions := _conditions(setup.policy.get(tool, Rule())))
    ]
    opening = f"You now have the tools of the {name} group. Use them to handle the request."
    return Result(text="\n".join([opening, *rules]), source="guard")


def _requests(group: Group, setup: Setup) -> list[str]:
    """What a router should take for a request to this group."""
    tools = tools_of(group, setup)
    return [*group.examples, *(text for tool in tools for text in (summary(tool), *tool.examples))]


def _group_named(call: Call, groups: dict[str, Group]) -> str | None:
    asked = str((call.arguments or {}).get("group")).strip()
    if asked in groups:
        return asked
    return next((name for name in groups if name.casefold() == asked.casefold()), None)


def _conditions(rule: Rule) -> str:
    """A rule in words, for the model."""
    conditions = []
    for kind, allowed in (("role", rule.roles), ("phase", rule.phases), ("environment", rule.environments)):
        if allowed:
            conditions.append(f"only for the {kind} {' or '.join(allowed)}")
        elif allowed is not None:
            conditions.append("never to be called")
    if rule.after:
        conditions.append(f"only after {' and '.join(rule.after)}")
    if rule.confirm:
        conditions.append("only once the user has confirmed")
    if rule.side_effects:
        conditions.append("has side effects")
    return "; ".join(conditions)
