"""Given the tool that finally serves a request, the step to take now."""

from functools import cached_property
from typing import NamedTuple

from evalkit.records import NO_TOOL, Conversation, Rule, Tool
from evalkit.routing.progress import fruitful, is_handover
from evalkit.routing.routers.identifiers import Need
from evalkit.routing.routers.intents import Goal, Intents
from evalkit.routing.text import summary, words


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
        """The tools offered, and those that policy hides for now: wanting one is no reason to call another."""
        conversation = self._conversation
        hidden = [
            name
            for name, rule in conversation.setup.policy.items()
            if name in self._intents.needs and rule.objections(name, conversation.context, self._succeeded)
        ]
        return list(dict.fromkeys([*self._offered, *hidden]))

    def is_open(self, goal: Goal) -> bool:
        return self.step(goal.top, goal).option != NO_TOOL

    def step(self, name: str, goal: Goal, towards: tuple[str, ...] = ()) -> Next:
        if name == NO_TOOL or name in towards:
            return Next(NO_TOOL)
        if self._stalled:
            return Next(NO_TOOL, f", and {self._calls[-1].name} failed or found nothing")
        need = self._intents.needs.get(name)
        if name in self._called and not (need and self._more_to_do(name, need, goal)):
            return Next(NO_TOOL, ", whose result is in hand")
        for earlier in self._rule(name).after:
            if earlier not in self._succeeded:
                return Next(
                    self.step(earlier, goal, (*towards, name)).option, f", which comes after {earlier}"
                )
        if name not in self._offered:
            return Next(NO_TOOL, ", which is not offered")
        if need and not need.met_by(self._known) and self._can_tell(need):
            return Next(self._look_up(name, need), f", which needs a {need.parameter} that nobody has given")
        return Next(name)

    def _rule(self, name: str) -> Rule:
        return self._conversation.setup.policy.get(name) or Rule()

    @cached_property
    def _stalled(self) -> bool:
        latest = self._conversation.steps[-1].calls if self._calls else []
        return bool(latest) and not any(map(fruitful, latest))

    @cached_property
    def _known(self) -> str:
        """All the text from which the chat model could take an identifier."""
        texts = []
        for exchange in (*self._conversation.history, self._conversation):
            texts += [exchange.user, exchange.reply or ""]
            texts += [call.result.text for call in exchange.calls if call.result and not call.failed]
        return "\n".join(texts)

    def _can_tell(self, need: Need) -> bool:
        """Whether a missing identifier can be seen: their shape is known, and no look-up has answered yet."""
        return bool(need.kinds) or not any(map(fruitful, self._calls))

    def _more_to_do(self, name: str, need: Need, goal: Goal) -> bool:
        """The user gave several identifiers, and each call so far has used up a new one."""
        asked = need.given_in(goal.text)
        sent = [call.raw_arguments.casefold() for call in self._calls if call.name == name]
        used = sum(any(code in arguments for arguments in sent) for code in asked)
        return len(sent) <= used < len(asked)

    def _look_up(self, name: str, need: Need) -> str:
        """The harmless tool most likely to supply the identifier; with none left, the user must be asked."""
        sources = [
            tool
            for tool in self._offered.values()
            if not self._intents.needs[tool.name] and not self._rule(tool.name).side_effects
            if tool.name not in self._conversation.setup.escalation
        ]
        speaks_of = [
            tool
            for tool in sources
            if any(word.removesuffix("s") in need.subject for word in words(summary(tool)))
        ]
        best = max(speaks_of, key=lambda tool: self._intents.likeness.between(name, tool.name), default=None)
        return best.name if best and best.name not in self._called else NO_TOOL
