"""What a request is for, judged by its likeness to each tool's description and example requests."""

from dataclasses import dataclass
from typing import Self

from evalkit.records import NO_TOOL, Conversation, Exchange, Tool
from evalkit.routing import english
from evalkit.routing.routers.identifiers import masked, need_of
from evalkit.routing.routers.likeness import Likeness
from evalkit.routing.text import summary
from evalkit.routing.vectors import Embedder

_AGREES, _CONTINUES = "agrees ", "continues "
"""Two more readings of a message that has history. No tool's name holds a space."""
_CLEAR = 0.7
"""The share at which a part of a message counts as a request of its own."""
_MOST_PARTS = 6
_LOOK_BACK = 3


@dataclass(frozen=True)
class Goal:
    """One thing that the user wants."""

    text: str
    shares: dict[str, float]
    """The probability that each tool, or no tool, is what finally serves it."""

    @property
    def top(self) -> str:
        return max(self.shares, key=self.shares.__getitem__)


class Intents:
    def __init__(self, tools: list[Tool], likeness: Likeness, embedder: Embedder) -> None:
        self.needs = {tool.name: need_of(tool) for tool in tools}
        self.likeness, self._embedder = likeness, embedder

    @classmethod
    async def learn(cls, tools: list[Tool], no_tool_examples: list[str], embedder: Embedder) -> Self:
        texts = {tool.name: [summary(tool), *tool.examples] for tool in tools}
        texts[NO_TOOL] = list(dict.fromkeys([*no_tool_examples, *english.NO_TOOL_EXAMPLES]))
        texts |= {_AGREES: list(english.AGREEMENTS), _CONTINUES: list(english.CONTINUATIONS)}
        rows = await embedder.embed_stored([masked(text) for entry in texts.values() for text in entry])
        sizes = {name: len(entry) for name, entry in texts.items()}
        return cls(tools, Likeness(rows, sizes, fit_on=[tool.name for tool in tools]), embedder)

    async def goals(self, conversation: Conversation, names: list[str]) -> list[Goal]:
        """The message's one goal; or several, in order, when its parts clearly ask for different tools."""
        text = _wanted(conversation.user)
        whole = await self._goal(text, conversation.history[-_LOOK_BACK:], names)
        parts = [part for part in english.NEXT_REQUEST.split(text) if len(part.split()) > 1]
        if not 1 < len(parts) <= _MOST_PARTS:
            return [whole]
        goals = [await self._goal(part, [], names) for part in parts]
        clear = {goal.top: goal for goal in goals if goal.top != NO_TOOL and goal.shares[goal.top] >= _CLEAR}
        return list(clear.values()) if len(clear) > 1 else [whole]

    async def _goal(self, text: str, history: list[Exchange], names: list[str]) -> Goal:
        vectors, _ = await self._embedder.embed([masked(text)])
        shares = self.likeness.shares(
            vectors[0], [*names, NO_TOOL, *([_AGREES, _CONTINUES] if history else [])]
        )
        if history:
            last = history[-1]
            request = await self._goal(_wanted(last.user), history[:-1], names)
            offer = await self._goal(_question(last), [], names) if _question(last) else None
            # An offer says what "yes" means, unless it is as bare as "Shall I go ahead?"
            agreed = offer if offer and offer.top != NO_TOOL else request if offer else None
            for reading, earlier in ((_AGREES, agreed), (_CONTINUES, request)):
                share = shares.pop(reading)
                for name, part in earlier.shares.items() if earlier else [(NO_TOOL, 1.0)]:
                    shares[name] += share * part
        return Goal(text, shares)


def _wanted(message: str) -> str:
    """The message without what it rules out: an embedding reads "don't cancel" as "cancel"."""
    if not english.RULED_OUT.search(message):
        return message
    clauses = [english.RULED_OUT.split(clause)[0].strip() for clause in english.CLAUSE_BREAK.split(message)]
    kept = ", ".join(clause for clause in clauses if len(clause.split()) > 1)
    return kept or english.NO_TOOL_EXAMPLES[9]


def _question(exchange: Exchange) -> str:
    """The question that the assistant ended on, if it did."""
    before, mark, _ = (exchange.reply or "").rpartition("?")
    return before.replace("! ", ". ").rpartition(". ")[2] + mark
