"""Given the tool that finally serves a request, the step to take now."""

from functools import cached_property
from typing import NamedTuple

from evalkit.records import NO_TOOL, Conversation, Exchange, Rule, Tool
from evalkit.routing.progress import failed_writes, fruitful, is_handover
from evalkit.routing.routers import reading
from evalkit.routing.routers.identifiers import Need
from evalkit.routing.routers.intents import Goal, Intents
from evalkit.routing.text import summary, terms


class Next(NamedTuple):
    option: str
    why: str = ""


class Plan:
    """A tool is picked once in a turn, or once for each identifier that the user gave, so it never loops."""

    def __init__(self, conversation: Conversation, tools: list[Tool], intents: Intents) -> None:
        self._conversation, self._intents = conversation, intents
        self._offered = {tool.name: tool for tool in tools}
        self._calls = [call for call in conversation.calls if not is_handover(call)]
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
        return self.step(goal.top, goal).option != NO_TOOL

    def step(self, name: str, goal: Goal, towards: tuple[str, ...] = ()) -> Next:
        """`towards` holds the tools for whose sake this one is wanted."""
        if self._way_out:
            return Next(self._way_out, ", and only escalation is left")
        if name == NO_TOOL or name in towards:
            return Next(NO_TOOL)
        if self._stalled:
            return Next(NO_TOOL, f", and {self._calls[-1].name} failed or found nothing")
        need = self._intents.needs.get(name)
        if name in self._called and not (need and self._more_to_do(name, need, goal)):
            return Next(NO_TOOL, ", whose result is in hand")
        for earlier in self._rule(name).after:
            if earlier not in self._succeeded:
                first = self.step(earlier, goal, (*towards, name))
                return Next(first.option, f", which comes after {earlier}")
        if name not in self._offered:
            return Next(NO_TOOL, ", which is not offered")
        return self._with_identifier(name, need) if need else Next(name)

    def _with_identifier(self, name: str, need: Need) -> Next:
        message = self._conversation.user
        if need.met_by(message):
            return Next(name)
        source = next((text for text in self._sources if need.met_by(text)), None)
        if source is None:
            if not need.kinds and self._calls:  # a look-up has answered, in a shape that we cannot check
                return Next(name)
            return Next(self._look_up(name, need), f", which needs a {need.parameter} that nobody has given")
        unsure = self._rule(name).side_effects and len(need.given_in(source)) > 1
        if unsure and not reading.singles_out(message, source, summary(self._offered[name])):
            return Next(NO_TOOL, f", but not for which {need.parameter}")
        return Next(name)

    def _rule(self, name: str) -> Rule:
        return self._conversation.setup.policy.get(name) or Rule()

    @cached_property
    def _way_out(self) -> str | None:
        """The escalation tool, when failed writes have left nothing else."""
        conversation = self._conversation
        if self._offered.keys() <= set(conversation.setup.escalation) and failed_writes(conversation):
            return next(iter(self._offered), None) if self._called.isdisjoint(self._offered) else None
        return None

    @cached_property
    def _stalled(self) -> bool:
        latest = self._conversation.steps[-1].calls if self._calls else []
        return bool(latest) and not any(map(fruitful, latest))

    @cached_property
    def _sources(self) -> list[str]:
        """The texts from which the chat model could take an identifier, the latest first."""
        earlier = [text for exchange in self._conversation.history for text in _texts(exchange)]
        if reading.names_something_new(self._conversation.user, " ".join(earlier)):
            earlier = []
        return [*earlier, *_texts(self._conversation)][::-1]

    def _more_to_do(self, name: str, need: Need, goal: Goal) -> bool:
        """The user gave several identifiers, and each call so far has used up a new one."""
        asked = need.given_in(goal.text)
        sent = [call.raw_arguments.casefold() for call in self._calls if call.name == name]
        used = sum(any(code in arguments for arguments in sent) for code in asked)
        return len(sent) <= used < len(asked)

    def _look_up(self, name: str, need: Need) -> str:
        """The harmless tool most likely to supply the identifier; once it has run, the user must be asked."""
        sources = [tool for tool, stems in self._look_ups.items() if need.subject & stems or not need.subject]
        best = max(sources, key=lambda tool: self._intents.likeness.between(name, tool), default=None)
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
