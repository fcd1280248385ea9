"""The one object that every stage and every user's check reads."""

import re
from dataclasses import dataclass

from evalkit.records import Call, Case, Exchange, ExpectedCall, Stage, Step, Tool, Turn, Verdict

UNLABELLED = Case()
RECENT = 20
"""How many exchanges back a value is still in play for calculations. A stated value holds for ever."""
_HANDOFF = re.compile(
    r"escalat|(?:transfer|hand_?off|hand_?over|connect)\w*(?:human|person|operator|live)", re.I
)


@dataclass(slots=True, eq=False)
class Attempt:
    """A call, and what the stages so far have found about it."""

    call: Call
    step: Step
    tool: Tool | None
    """Its definition; None when the tool is not registered or the log lists no tools."""
    label: ExpectedCall | None = None
    """The expected call that selection paired it with."""
    unknown: bool = False
    charged: bool = False
    """It failed arguments or admission, so what came of it is not execution's fault."""


class Trial:
    """A turn under evaluation."""

    __slots__ = ("attempts", "calls", "case", "signals", "turn", "verdicts")

    def __init__(self, turn: Turn, case: Case | None) -> None:
        self.turn = turn
        self.case = case or UNLABELLED
        """A case with no labels stands in when the turn has none."""
        tools = turn.setup.tools_by_name
        self.attempts = [
            Attempt(call, step, tools.get(call.name))
            for step in turn.steps
            for call in step.calls
            if not is_delegation(call, step)
        ]
        self.calls = [attempt.call for attempt in self.attempts]
        self.verdicts: dict[Stage, Verdict] = {}
        """The verdicts of the earlier stages."""
        self.signals: list[str] = []

    @property
    def reply(self) -> str:
        return self.turn.reply or ""

    @property
    def earlier_calls(self) -> list[Call]:
        """The calls of the history."""
        return _calls_of(self.turn.history)

    @property
    def recent_calls(self) -> list[Call]:
        """The calls of this turn and of the latest exchanges before it."""
        return _calls_of(self.turn.history[-RECENT:]) + self.calls

    @property
    def request_recorded(self) -> bool:
        """A trace may leave out what the user said; no value can then be called made up."""
        return bool(self.turn.user or self.turn.history) or not self.logged

    @property
    def logged(self) -> bool:
        """Whether the turn was imported, so that all we know of its tools is what the model saw."""
        return "file" in self.turn.source or "trace_id" in self.turn.source

    @property
    def handed_off(self) -> bool:
        """Whether a call passed the conversation to a person."""
        named = self.turn.setup.escalation
        return any(
            not call.failed and (call.name in named or _HANDOFF.search(call.name)) for call in self.calls
        )

    def has_side_effects(self, name: str) -> bool:
        rule = self.turn.setup.policy.get(name)
        return rule is not None and rule.side_effects

    def objections(self, attempt: Attempt) -> list[str]:
        """Why policy forbids this call."""
        turn, name = self.turn, attempt.call.name
        rule = turn.setup.policy.get(name)
        if rule is None or not rule.restricts:
            return []
        context = turn.context if self.case.context == UNLABELLED.context else self.case.context
        succeeded = turn.succeeded(before=attempt.step) if rule.after else set()
        return list(rule.objections(name, context, succeeded).values())


def _calls_of(exchanges: list[Exchange]) -> list[Call]:
    steps = (step for exchange in exchanges for step in exchange.steps)
    return [call for step in steps for call in step.calls if not is_delegation(call, step)]


def is_delegation(call: Call, step: Step) -> bool:
    """Whether this is the synthetic call that picks a sub-agent."""
    if call.name != "delegate" or call.result is None or call.result.source != "guard":
        return False
    return call.result.status == "ok" or any(narrowing.by == "delegate" for narrowing in step.narrowings)
