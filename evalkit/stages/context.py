"""The one object that every check reads, built-in or the user's own."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from evalkit.records import Call, Case, Stage, Step, Tool, Turn, Verdict
from evalkit.stages.matchers import Matchers

T = TypeVar("T")

UNLABELLED = Case()


class CheckedCall(NamedTuple):
    """A call, with where it stands in its turn."""

    position: int
    """In `turn.calls`."""
    call: Call
    step: Step
    tool: Tool | None
    """Its definition; None when the tool is not registered, or a log lists no tools."""


class CheckContext(NamedTuple):
    """A turn under evaluation. A check reads it and changes nothing."""

    turn: Turn
    case: Case
    """A case with no labels stands in when the turn has none."""
    calls: list[Call]
    """The turn's calls, without those that only pick a sub-agent."""
    checked_calls: list[CheckedCall]
    """The same calls, each with its step and its tool."""
    reply: str
    """Empty when none was recorded."""
    verdicts: Mapping[Stage, Verdict]
    """The verdicts of the earlier stages."""
    matchers: Matchers
    cache: dict[object, Any]
    """What `per_turn` functions have worked out."""

    def has_side_effects(self, tool_name: str) -> bool:
        """Whether the policy says that the tool changes something."""
        rule = self.turn.setup.policy.get(tool_name)
        return rule is not None and rule.side_effects

    def blamed(self, *stages: Stage, doubts: bool = False) -> set[int]:
        """The positions of the calls that failed these earlier stages, or with `doubts` were doubted too."""
        positions: set[int] = set()
        for stage in stages:
            for finding in self.verdicts[stage].findings:
                if doubts or finding.level == "fail":
                    positions.update(finding.calls)
        return positions


def context_for(
    turn: Turn, case: Case | None, matchers: Matchers, verdicts: Mapping[Stage, Verdict]
) -> CheckContext:
    tools = turn.setup.tools_by_name
    checked_calls = []
    position = 0
    for step in turn.steps:
        for call in step.calls:
            if not step.is_delegation(call):
                checked_calls.append(CheckedCall(position, call, step, tools.get(call.name)))
            position += 1
    calls = [checked.call for checked in checked_calls]
    reply = turn.reply or ""
    return CheckContext(turn, case or UNLABELLED, calls, checked_calls, reply, verdicts, matchers, {})


def per_turn(function: Callable[[CheckContext], T]) -> Callable[[CheckContext], T]:
    """Work the function's value out once for a turn, however many checks ask for it."""

    @wraps(function)
    def cached(context: CheckContext) -> T:
        cache = context.cache
        if function not in cache:
            cache[function] = function(context)
        value: T = cache[function]
        return value

    return cached
