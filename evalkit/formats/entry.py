"""One recorded conversation, whatever it was read from, and the turns in it."""

from dataclasses import dataclass, field
from typing import Any

from evalkit.records import Exchange, Json, Tool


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


def labels(row: Json) -> dict[str, Any]:
    return {key: row[key] for key in ("case", "policy", "repetition") if row.get(key) is not None}


def merged(old: list[Tool] | None, new: list[Tool] | None) -> list[Tool] | None:
    """Every tool that some step of a turn was shown."""
    if old is None or new is None or old is new:
        return new if old is None else old
    return list({tool.name: tool for tool in (*old, *new)}.values())
