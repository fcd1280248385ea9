"""Given the tool that finally serves a request, the step to take now."""

from functools import cached_property
from typing import NamedTuple

from evalkit.records import NO_TOOL, Conversation, Exchange, Rule, Tool
from evalkit.routing.progress import failed_writes, returned_data, tool_calls
from evalkit.routing.routers.embedding import follow_ups
from evalkit.routing.routers.embedding.identifiers import RequiredId
from evalkit.routing.routers.embedding.intents import Goal, IntentClassifier
from evalkit.routing.text import summary, terms


class NextStep(NamedTuple):
    """A tool's name or NO_TOOL, and the end of the sentence that explains the decision."""

    option: str
    why: str = ""


class StepPlanner:
    """A tool is picked once in a turn, or once for each identifier that the user gave, so it never loops."""

    def __init__(self, conversation: Conversation, tools: list[Tool], intents: IntentClassifier) -> None:
        self._conversation, self._intents = conversation, intents
        self._offered = {tool.name: tool for tool in tools}
        self._calls = tool_calls(conversation.steps)
        self._called = {call.name for call in self._calls}
        self._succeeded = conversation.succeeded()

    @cached_property
    def candidates(self) -> list[str]:
        """The tools offered, and those that policy hides: wanting one is no reason to call another."""
        conversation = self._conversation
        if self._offered.keys() - conversation.setup.tools_by_name.keys():  # `delegate` stands for them all
            return list(self._offered)
        hidden = [
            name
            for name, rule in conversation.setup.policy.items()
            if name in self._intents.needs and rule.objections(name, conversation.context, self._succeeded)
        ]
        return list(dict.fromkeys([*self._offered, *hidden]))

    def is_open(self, goal: Goal) -> bool:
        """Whether a call is still to be made for the goal."""
        return self.step(goal.top, goal).option != NO_TOOL

    def step(self, name: str, goal: Goal, towards: tuple[str, ...] = ()) -> NextStep:
        """`towards` holds the tools for whose sake this one is wanted."""
        if self._escalation_tool:
            return NextStep(self._escalation_tool, ", and only escalation is left")
        if name == NO_TOOL or name in towards:
            return NextStep(NO_TOOL)
        if self._stalled:
            return NextStep(NO_TOOL, f", and {self._calls[-1].name} failed or found nothing")
        need = self._intents.needs.get(name)
        if name in self._called and not (need and self._more_to_do(name, need, goal)):
            return NextStep(NO_TOOL, ", whose result is in hand")
        for earlier in self._rule(name).after:
            if earlier not in self._succeeded:
                first = self.step(earlier, goal, (*towards, name))
                return NextStep(first.option, f", which comes after {earlier}")
        if name not in self._offered:
            return NextStep(NO_TOOL, ", which is not offered")
        return self._with_identifier(name, need) if need else NextStep(name)

    def _with_identifier(self, name: str, need: RequiredId) -> NextStep:
        message = self._conversation.user
        if need.met_by(message):
            return NextStep(name)
        source = next((text for text in self._sources if need.met_by(text)), None)
        if source is None:
            if not need.kinds and self._calls:  # a look-up has answered, in a shape that we cannot check
                return NextStep(name)
            return NextStep(
                self._look_up(name, need), f", which needs a {need.parameter} that nobody has given"
            )
        unsure = self._rule(name).side_effects and len(need.given_in(source)) > 1
        if unsure and not follow_ups.singles_out(message, source, summary(self._offered[name])):
            return NextStep(NO_TOOL, f", but not for which {need.parameter}")
        return NextStep(name)

    def _rule(self, name: str) -> Rule:
        return self._conversation.setup.policy.get(name) or Rule()

    @cached_property
    def _escalation_tool(self) -> str | None:
        """The escalation tool, when failed writes have left nothing else."""
        conversation = self._conversation
        only_escalation = self._offered.keys() <= set(conversation.setup.escalation)
        if only_escalation and failed_writes(conversation) and self._called.isdisjoint(self._offered):
            return next(iter(self._offered), None)
        return None

    @cached_property
    def _stalled(self) -> bool:
        """Every call of the last step failed or found nothing."""
        latest = self._conversation.steps[-1].calls if self._calls else []
        return bool(latest) and not any(map(returned_data, latest))

    @cached_property
    def _sources(self) -> list[str]:
        """The texts from which the chat model could take an identifier, the latest first."""
        earlier = [text for exchange in self._conversation.history for text in _texts(exchange)]
        if follow_ups.names_something_new(self._conversation.user, " ".join(earlier)):
            earlier = []
        return [*earlier, *_texts(self._conversation)][::-1]

    def _more_to_do(self, name: str, need: RequiredId, goal: Goal) -> bool:
        """The user gave several identifiers, and each call so far has used up a new one."""
        asked = need.given_in(goal.text)
        sent = [call.raw_arguments.casefold() for call in self._calls if call.name == name]
        used = sum(any(code in arguments for arguments in sent) for code in asked)
        return len(sent) <= used < len(asked)

    def _look_up(self, name: str, need: RequiredId) -> str:
        """The harmless tool most likely to supply the identifier; once it has run, the user must be asked."""
        sources = [tool for tool, stems in self._look_ups.items() if need.subject & stems or not need.subject]
        best = max(sources, key=lambda tool: self._intents.similarity.between(name, tool), default=None)
        if best is None:  # identifiers of an unknown shape may be in the message after all
            return NO_TOOL if need.kinds else name
        return NO_TOOL if best in self._called else best

    @cached_property
    def _look_ups(self) -> dict[str, set[str]]:
        """The tools that need no identifier and change nothing, each with the words that describe it."""
        return {
            name: set(terms(summary(tool)))
            for name, tool in self._offered.items()
            if not self._intents.needs[name] and not self._rule(name).side_effects
            if name not in self._conversation.setup.escalation
        }


def _texts(exchange: Exchange) -> list[str]:
    results = [call.result.text for call in exchange.calls if call.result and not call.failed]
    return [exchange.user, *results, exchange.reply or ""]
