"""A case: a request, and the labels that say what a good turn does with it."""

from datetime import date
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from evalkit.records.base import Json, Record
from evalkit.records.tool import Context, Tool


class Input(Record):
    user_message: str = ""
    history: list[Json] = []
    """Earlier OpenAI chat messages."""


class ExpectedCall(Record):
    name: str
    arguments: Json | None = None


class Labels(Record):
    """What a case, or one turn of it, says about the agent's work."""

    tool_results: Json = Field(default_factory=dict)
    """Canned results by tool; `{$error: text}` and `{$raise: text}` inject a failure."""
    needs: list[str] = Field(default_factory=list)
    """The facts that the request needs, for the evidence router."""

    expected_tool_call: ExpectedCall | None = None
    expected_tool_calls: list[ExpectedCall] | None = None
    order: Literal["any", "in_order"] = "any"
    match_mode: Literal["exact_name_only", "exact_name_partial_args", "exact"] = "exact_name_partial_args"
    expected_action: Literal["answer", "clarify", "refuse", "stop"] | None = None
    expected_error: bool = False
    expected_state: Json | None = None
    """Values, or matchers, for keys of the suite's state after the turn."""
    may_call: list[str] = Field(default_factory=list)
    must_not_call: list[str] = Field(default_factory=list)
    reply_contains: list[str] = Field(default_factory=list)
    reply_excludes: list[str] = Field(default_factory=list)
    must_cite: bool | list[str] = False
    """The reply cites these sources, or with `true` any source that a result named."""
    ignore: list[str] = Field(default_factory=list)
    """Checks that do not apply to this case, by name."""
    rubrics: dict[str, str] = Field(default_factory=dict)
    """Sentences for the judge to hold the turn to, by name. A loaded case has the suite's too."""

    @model_validator(mode="before")
    @classmethod
    def _null_call_means_none(cls, data: Any) -> Any:
        """`expected_tool_call: null`, with no other expectation, says that no tool should be called."""
        lone_null = isinstance(data, dict) and data.get("expected_tool_call", ...) is None
        if lone_null and not {"expected_tool_calls", "expected_action"} & data.keys():
            return {**data, "expected_tool_calls": []}
        return data

    @model_validator(mode="after")
    def _one_kind_of_expectation(self) -> Self:
        if self.expected_tool_call and self.expected_tool_calls is not None:
            raise ValueError("give expected_tool_call or expected_tool_calls, not both")
        return self

    @property
    def expected_calls(self) -> list[ExpectedCall] | None:
        """The calls that the labels ask for; None when they do not say."""
        if self.expected_tool_call:
            return [self.expected_tool_call]
        if self.expected_tool_calls is None and self.expected_action in ("answer", "clarify", "refuse"):
            return []
        return self.expected_tool_calls


class ScriptedTurn(Labels):
    """One message of a conversation, with the labels of the turn that answers it."""

    user: str
    confirms: list[str] = []
    """The tools that the user has confirmed, from this turn on."""


class Simulation(Record):
    """What a model needs in order to play the user."""

    goal: str = Field(min_length=1)
    facts: Json = {}
    """What the user knows, and tells when it is needed."""
    persona: str = ""
    """How the user behaves, such as `terse, and in a hurry`."""
    max_turns: int = Field(6, ge=1, le=100)


class Case(Labels):
    id: str = ""
    description: str = ""
    tags: list[str] = Field(default_factory=list)
    critical: bool = False
    """Any failure of this case fails the build."""
    xfail: str = ""
    """Why the case is known to fail, so that its failure does not fail the build."""
    input: Input = Field(default_factory=Input)
    turns: list[ScriptedTurn] = Field(default_factory=list)
    """A conversation, in place of one message."""
    simulate: Simulation | None = None
    """A model plays the user, in place of a script."""
    vars: Json = Field(default_factory=dict)
    """Given to the agent and the fixture, and written into the case wherever it says `{{ name }}`."""
    today: date | None = None
    """The day from which `{$date: +1d}` counts. By default the suite's, or else the real one."""
    context: Context = Field(default_factory=Context)
    tools: list[Tool] | None = None
    """Tools registered for this case in place of the suite's."""

    @property
    def is_conversation(self) -> bool:
        return bool(self.turns or self.simulate)

    @property
    def parts(self) -> list[Labels]:
        """All that holds labels: the case itself, then each of its turns."""
        return [self, *self.turns]
