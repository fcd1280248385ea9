"""The intent groups that `groups` and `delegate` choose from."""

from evalkit.records import BadInputError, Group, Setup, Tool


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
