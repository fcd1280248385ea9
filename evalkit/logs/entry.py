"""One recorded conversation, whatever it was read from, and the turns in it."""

from dataclasses import dataclass, field

from evalkit.records import Exchange, Json, Tool

MAX_OPEN = 5000
"""Conversations held while waiting for their next request; the longest idle is scored first."""


@dataclass(slots=True)
class Seen:
    """What the model was given in one exchange, and how that exchange ended."""

    system_prompt: str
    tools: list[Tool] | None
    fields: Json
    """Fields of its Turn: `source`, and where known `ending`, `cause`, `started` and `seconds`."""


@dataclass(slots=True)
class Entry:
    id: str
    exchanges: list[Exchange]
    seen: dict[int, Seen]
    """By position, the exchanges that are this entry's turns. The others are only history."""
    row: Json = field(default_factory=dict)
    """The log's own `case`, `policy` and `repetition`."""
    hosted: set[str] = field(default_factory=set)
    """Tools that are known to exist though no definition was recorded."""
    helpers: list["Entry"] = field(default_factory=list)
    """The other turns of a trace, such as a sub-agent's. A case never applies to them."""


def labels(row: Json) -> Json:
    return {key: row[key] for key in ("case", "policy", "repetition") if row.get(key) is not None}


def marks(exchange: Exchange) -> list[int]:
    """A hash of the exchange at its user message and after each step, of what clients echo unchanged."""
    found = [hash(exchange.user)]
    for step in exchange.steps:
        said = tuple((call.id, call.name) for call in step.calls) or step.text.strip()
        found += [hash((found[-1], said))] if said else []
    return found


def carry_usage(recorded: Exchange, echoed: Exchange) -> None:
    """A request repeats the earlier steps, but not what they took."""
    for old, new in zip(recorded.steps, echoed.steps, strict=False):
        new.usage = new.usage or old.usage


def merged(old: list[Tool] | None, new: list[Tool] | None) -> list[Tool] | None:
    """Every tool that some step of a turn was shown."""
    if old is None or new is None or old is new:
        return new if old is None else old
    return list({tool.name: tool for tool in (*old, *new)}.values())
