"""Sub-agents: the model hands the request to one group, then works with that group's tools and policy."""

import json

from evalkit.records import Call, Conversation, Group, Narrowing, Result, Rule, Setup, Tool
from evalkit.routing.groups import groups_of, tools_of
from evalkit.routing.progress import DELEGATE
from evalkit.routing.text import summary

_ATTEMPTS = 2
"""After this many steps that reach no group, every tool is offered."""


def narrowing(conversation: Conversation, names: list[str], widened: bool) -> Narrowing:
    setup = conversation.setup
    groups = groups_of(setup)
    handed = [call for call in conversation.calls if call.name == DELEGATE and not call.failed]
    chosen = list(dict.fromkeys(name for call in handed if (name := _group_named(call, groups))))
    if not chosen and len(conversation.steps) < _ATTEMPTS:
        kept, note = [DELEGATE], "no group is chosen yet"
    elif not chosen or widened:
        kept, note = names, "widened to every group" if chosen else "the model chose no group"
    else:
        wanted = {tool for name in chosen for tool in groups[name].tools} | set(setup.always_offered)
        kept, note = [name for name in names if name in wanted], f"delegated to {', '.join(chosen)}"
    return Narrowing(by=DELEGATE, cause="not_routed", kept=kept, note=note)


def tool(setup: Setup, names: list[str]) -> Tool:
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


def answer(call: Call, setup: Setup) -> Result:
    """The chosen group's charge and policy. Its tools arrive with the next step."""
    groups = groups_of(setup)
    if (name := _group_named(call, groups)) is None:
        text = f"Error: `group` must be one of {json.dumps(list(groups), ensure_ascii=False)}."
        return Result(text=text, status="error", source="guard")
    rules = [
        f"{tool}: {terms}."
        for tool in groups[name].tools
        if (terms := _terms(setup.policy.get(tool, Rule())))
    ]
    charge = f"You now have the tools of the {name} group. Use them to handle the request."
    return Result(text="\n".join([charge, *rules]), source="guard")


def _requests(group: Group, setup: Setup) -> list[str]:
    """What a router should take for a request to this group."""
    tools = tools_of(group, setup)
    return [*group.examples, *(text for tool in tools for text in (summary(tool), *tool.examples))]


def _group_named(call: Call, groups: dict[str, Group]) -> str | None:
    asked = str((call.arguments or {}).get("group")).strip()
    return asked if asked in groups else next((n for n in groups if n.casefold() == asked.casefold()), None)


def _terms(rule: Rule) -> str:
    limits = {"role": rule.roles, "phase": rule.phases, "environment": rule.environments}
    terms = [
        f"only for the {kind} {' or '.join(allowed)}" if allowed else "never to be called"
        for kind, allowed in limits.items()
        if allowed is not None
    ]
    terms += [f"only after {' and '.join(rule.after)}"] * bool(rule.after)
    terms += ["only once the user has confirmed"] * rule.confirm + ["has side effects"] * rule.side_effects
    return "; ".join(terms)
