"""No model: the next tool is the one that supplies most of the facts that the case still needs."""

import math
import time

from evalkit.records import NO_TOOL, Conversation, Decision, Rule, Tool, Usage
from evalkit.routing.progress import returned_data
from evalkit.routing.routers.base import Router, decision

FACT = 10
SIDE_EFFECTS = 5
"""A tool gains FACT for each missing fact that it supplies, and loses SIDE_EFFECTS if it has any."""
_TEMPERATURE = 2.0
"""Turns scores into probabilities: a lead of one side effect is 12 to 1, a lead of one fact 150 to 1."""


class EvidenceRouter(Router):
    name = "evidence"

    async def decide(self, conversation: Conversation, tools: list[Tool]) -> Decision:
        started = time.time()
        missing = _missing(conversation)
        scores = _scores(conversation, tools, missing)
        breadth = {tool.name: len(tool.provides) for tool in tools}
        ranked = sorted(scores, key=lambda name: (-scores[name], breadth[name]))
        top = max(scores.values(), default=0)
        weights = {  # a hair less for each place, so that the narrower tool wins a tie
            name: math.exp((scores[name] - top) / _TEMPERATURE - place * 1e-6)
            for place, name in enumerate(ranked)
        }
        weights[NO_TOOL] = math.exp(-top / _TEMPERATURE)
        listed = ", ".join(f"{name} {scores[name]}" for name in ranked) or "no permitted tool is left to try"
        note = f"missing {', '.join(missing)}: {listed}" if missing else "no fact is missing"
        return decision(
            self.name, weights, tools, Usage(started=started, seconds=time.time() - started), note
        )


def _missing(conversation: Conversation) -> list[str]:
    """A call that failed or came back empty supplies nothing."""
    called = {
        call.name
        for exchange in (*conversation.history, conversation)
        for call in exchange.calls
        if returned_data(call)
    }
    known = {fact for tool in conversation.setup.tools or [] if tool.name in called for fact in tool.provides}
    return [fact for fact in dict.fromkeys(conversation.needs) if fact not in known]


def _scores(conversation: Conversation, tools: list[Tool], missing: list[str]) -> dict[str, int]:
    """For each tool that supplies a missing fact, is permitted now, and was not tried in this turn."""
    tried, succeeded = {call.name for call in conversation.calls}, conversation.succeeded()
    scores = {}
    for tool in tools:
        rule = conversation.setup.policy.get(tool.name, Rule())
        supplied = sum(fact in tool.provides for fact in missing)
        if (
            supplied
            and tool.name not in tried
            and not rule.objections(tool.name, conversation.context, succeeded)
        ):
            scores[tool.name] = FACT * supplied - (SIDE_EFFECTS if rule.side_effects else 0)
    return scores
