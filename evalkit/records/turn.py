"""A turn: one user message and all that followed. Live runs and imported logs make the same record."""

import json
from functools import cached_property
from typing import Literal

from pydantic import Field

from evalkit.records.base import Json, Record
from evalkit.records.tool import Context, Setup

NO_TOOL = "no tool"
"""The router option for replying in words. No provider allows a space in a tool's name."""


class Usage(Record):
    """What a piece of work took. A shared request counts in full for every turn that used it."""

    model: str = ""
    started: float = 0.0
    """Seconds since the epoch; 0 when unknown."""
    seconds: float = 0.0
    requests: int = 0
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: "Usage") -> "Usage":
        amounts = ("seconds", "requests", "prompt_tokens", "cached_tokens", "completion_tokens")
        return Usage(
            model=self.model or other.model,
            started=self.started or other.started,
            **{name: getattr(self, name) + getattr(other, name) for name in amounts},
        )


class Result(Record):
    """What the model was told about a call."""

    text: str = ""
    status: Literal["ok", "error", "timeout", "denied"] = "ok"
    """`denied`: the guard refused the call, so it never ran."""
    source: Literal["tool", "canned", "placeholder", "guard"] = "tool"
    """A `canned` error was injected by the case or suite. A `placeholder` counts as not observed."""
    started: float = 0.0
    seconds: float = 0.0


class Call(Record):
    id: str = ""
    name: str
    raw_arguments: str = ""
    arguments_recorded: bool = True
    """False when a trace names the call but leaves its arguments out."""
    result: Result | None = None
    """None when it was not recorded."""

    @cached_property
    def arguments(self) -> Json | None:
        """The parsed arguments; None when they are no JSON object."""
        try:
            value = json.loads(self.raw_arguments.strip() or "{}", parse_constant=int)  # NaN is not JSON
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None

    @property
    def failed(self) -> bool:
        return self.result is not None and self.result.status != "ok"


class Narrowing(Record):
    """A filter or shortlist that chose among the tools left by the one before it."""

    by: str
    cause: Literal["removed_by_policy", "cut_by_limit", "not_routed", "not_offered"]
    """Discovery's reason code when this removed a needed tool."""
    kept: list[str]
    scores: dict[str, float] = {}
    note: str = ""
    usage: Usage | None = None


class Decision(Record):
    """A router's answer at one step."""

    router: str
    choice: str | None = None
    """A tool's name or NO_TOOL; None when the router refused."""
    confidence: float | None = None
    probabilities: dict[str, float] = {}
    note: str = ""
    threshold: float | None = None
    pin: Literal["tool_choice", "constrained", "only_tool"] | None = None
    """How the choice was imposed on the chat model; None when the step fell back to the model's own pick."""
    usage: Usage = Field(default_factory=Usage)


class Step(Record):
    """One request to the chat model, and what came of it."""

    narrowings: list[Narrowing] = []
    """In order. The last one's `kept` is what was offered; with none, every registered tool was."""
    decision: Decision | None = None
    text: str = ""
    calls: list[Call] = []
    usage: Usage | None = None


class Exchange(Record):
    user: str = ""
    steps: list[Step] = []
    reply: str | None = None
    """The final words to the user (also the last step's text); None when there were none to observe."""

    @property
    def calls(self) -> list[Call]:
        return [call for step in self.steps for call in step.calls]


class Conversation(Exchange):
    """The current exchange so far, and what came before. This is all that a variant knows."""

    setup: Setup = Field(default_factory=Setup, exclude=True)
    """Stored once per run folder, not with each turn."""
    history: list[Exchange] = []
    context: Context = Field(default_factory=Context)
    needs: list[str] = Field(default_factory=list)

    def succeeded(self, before: Step | None = None) -> set[str]:
        """The tools with a call that did not fail, history included, ahead of the given step."""
        names: set[str] = set()
        for exchange in (*self.history, self):
            for step in exchange.steps:
                if step is before:
                    return names
                names.update(call.name for call in step.calls if not call.failed)
        return names


class Turn(Conversation):
    case_id: str = ""
    variant: str = ""
    repetition: int = 1
    index: int = 0
    """Its place in a logged conversation whose every turn is scored."""
    ending: Literal["finished", "step_limit", "crashed", "timeout", "error"] = "finished"
    """`crashed` and `timeout` are the agent's failures; `error` is evalkit's or the provider's."""
    cause: str = ""
    """Why the turn did not finish."""
    state: Json | None = None
    """The suite's state after the turn, where it has one."""
    started: float = 0.0
    seconds: float = 0.0
    """The latency that the turn would have had with no request shared and no wait for a slot."""
    source: dict[str, str] = {}
    """Where it came from: `host` and `worker`, `file` and `line`, or `trace_id` and `span_id`."""

    @property
    def key(self) -> tuple[str, int, int]:
        return self.case_id, self.repetition, self.index

    @property
    def decisions(self) -> list[Decision]:
        return [step.decision for step in self.steps if step.decision]

    @property
    def confidence(self) -> float | None:
        """The lowest confidence among its decisions; a refusal counts as 0."""
        return min((decision.confidence or 0.0 for decision in self.decisions), default=None)

    @property
    def usages(self) -> list[Usage]:
        """The work of every shortlist, router and chat request."""
        parts = [part for step in self.steps for part in (*step.narrowings, step.decision, step)]
        return [part.usage for part in parts if part and part.usage]

    @property
    def tokens_known(self) -> bool:
        """Some providers report none, and a router's alone would pass for the turn's."""
        return all(step.usage.tokens for step in self.steps if step.usage and step.usage.requests)
