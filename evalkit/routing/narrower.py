"""Which tools the model is offered at a step: filters, the list limit, then escalation or a shortlist."""

from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

from evalkit.models.errors import ProviderError
from evalkit.records import DELEGATE, BadInputError, Call, Conversation, Narrowing, Result, Setup, Tool
from evalkit.routing.groups import delegate_result, delegate_tool, delegation_narrowing
from evalkit.routing.options import FILTERS, Filter, RoutingOptions
from evalkit.routing.progress import failed_writes, returned_data, tool_calls
from evalkit.routing.routers.base import DECISIONS_CAPACITY

if TYPE_CHECKING:
    from evalkit.models.provider import Provider
    from evalkit.routing.shortlists import Shortlister


WIDER = 3
"""A widened shortlist is this many times as long."""
_REASONS_SHOWN = 5


class Narrower:
    """Decides what is offered. It keeps nothing about a turn: every answer is read from the conversation."""

    def __init__(self, options: RoutingOptions, provider: "Provider | None", router: str | None) -> None:
        self.options, self._provider, self._router = options, provider, router
        self._shortlisters: dict[str, Shortlister] = {}

    async def prepare(self, setup: Setup) -> None:
        """Refuse options that this suite cannot serve, and load what the first step would wait for."""
        if self.options.shortlist == "delegate" and DELEGATE in setup.tools_by_name:
            raise BadInputError("--shortlist delegate adds a tool called `delegate`, and the suite has one")
        if self.options.escalate_after and not setup.escalation:
            raise BadInputError("--escalate-after needs `escalation` in suite.yaml: the tools that hand over")
        with suppress(ProviderError):  # the turns will ask again, and record the error
            await self.narrow(Conversation(setup=setup))

    async def narrow(self, conversation: Conversation) -> list[Narrowing]:
        """Each narrowing chooses among the tools that the one before it kept."""
        options, setup = self.options, conversation.setup
        done = self.filtered(conversation)
        left = _left(setup, done)
        if options.escalate_after:
            escalation = _by_escalation(conversation, left, options.escalate_after)
            if escalation:
                return [*done, escalation]
        if options.shortlist and left:
            done.append(await self._shortlist(conversation, left, options.shortlist))
            left = _left(setup, done)
        if self._router == "decisions" and len(left) > DECISIONS_CAPACITY:
            ranking = await self.shortlister("hybrid").rank(conversation, left)
            done.append(ranking.at_most(DECISIONS_CAPACITY, "the most that the Decisions API takes"))
        return done

    def filtered(self, conversation: Conversation) -> list[Narrowing]:
        """The narrowings that come before any ranking."""
        setup, kinds = conversation.setup, self.options.filters
        done = list(_by_policy(conversation, _left(setup, []), kinds)) if kinds else []
        if self.options.max_tools:
            done.append(_by_limit(_left(setup, done), self.options.max_tools))
        return done

    def tools(self, conversation: Conversation, narrowings: list[Narrowing]) -> list[Tool]:
        """What to offer after these narrowings; this may be the `delegate` tool, which no suite registers."""
        setup = conversation.setup
        if self.options.shortlist == "delegate" and _left(setup, narrowings) == [DELEGATE]:
            return [delegate_tool(setup, _left(setup, narrowings[:-1]))]
        return [setup.tools_by_name[name] for name in _left(setup, narrowings)]

    def answer(self, conversation: Conversation, call: Call) -> Result | None:
        """The result of a `delegate` call; None for any other call, which goes on to the guard."""
        if self.options.shortlist == "delegate" and call.name == DELEGATE:
            return delegate_result(call, conversation.setup)
        return None

    def shortlister(self, name: str) -> "Shortlister":
        from evalkit.routing.shortlists import Shortlister  # numpy is loaded only when something is ranked

        if name not in self._shortlisters:
            self._shortlisters[name] = Shortlister(name, self.options.embedding_model, self._provider)
        return self._shortlisters[name]

    async def _shortlist(self, conversation: Conversation, names: list[str], kind: str) -> Narrowing:
        miss = _miss(conversation) if self.options.widen else ""
        if kind == "delegate":
            return delegation_narrowing(conversation, names, widened=bool(miss))
        ranking = await self.shortlister(kind).rank(conversation, names)
        if self.options.widen and not ranking.fits:
            miss = "no tool resembles the request"
        if miss:
            return ranking.top(self.options.k * WIDER, f"widened: {miss}")
        return ranking.top(self.options.k)


def _left(setup: Setup, narrowings: list[Narrowing]) -> list[str]:
    return narrowings[-1].kept if narrowings else list(setup.tools_by_name)


def _miss(conversation: Conversation) -> str:
    """The sign, if this turn has one, that nothing on the shortlist fitted."""
    for step in conversation.steps:
        calls = tool_calls([step])
        if calls and not any(map(returned_data, calls)):
            return f"{calls[0].name} failed or found nothing"
    return ""


def make_narrower(
    options: RoutingOptions, provider: "Provider | None" = None, router: str | None = None
) -> Narrower:
    """`router` names the router that will see the tools, since one of them can take only so many."""
    return Narrower(options, provider, router)


def _by_policy(conversation: Conversation, names: list[str], kinds: list[Filter]) -> Iterator[Narrowing]:
    """One narrowing for each kind of rule, so that discovery can name the one that removed a tool."""
    succeeded = conversation.succeeded()
    objections = {
        name: rule.objections(name, conversation.context, succeeded)
        for name, rule in conversation.setup.policy.items()
    }
    for kind in sorted(set(kinds), key=FILTERS.index):
        reasons = {name: objections[name][kind] for name in names if kind in objections.get(name, ())}
        names = [name for name in names if name not in reasons]
        note = "; ".join(list(reasons.values())[:_REASONS_SHOWN])
        if len(reasons) > _REASONS_SHOWN:
            note += f"; and {len(reasons) - _REASONS_SHOWN} more"
        yield Narrowing(by=f"{kind} filter", cause="removed_by_policy", kept=names, note=note)


def _by_limit(names: list[str], limit: int) -> Narrowing:
    """As a client with a cap on its tool list does it: the first ones registered stay."""
    note = f"the first {limit} of {len(names)} tools" if len(names) > limit else ""
    return Narrowing(by="list limit", cause="cut_by_limit", kept=names[:limit], note=note)


def _by_escalation(conversation: Conversation, names: list[str], after: int) -> Narrowing | None:
    """After enough failed writes only the escalation tools are left, and once one has been called, none."""
    failures = failed_writes(conversation)
    if failures < after:
        return None
    escalation = conversation.setup.escalation
    done = any(call.name in escalation for call in conversation.calls)
    kept = [] if done else [name for name in names if name in escalation]
    note = f"{failures} writes failed in a row"
    return Narrowing(by="escalation", cause="removed_by_policy", kept=kept, note=note)
