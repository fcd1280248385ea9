"""Numbers and lists as people read them."""

from collections.abc import Collection
from itertools import islice


def percent(share: float | None) -> str:
    """A share as a percentage that never rounds to 0% or 100% unless it is exactly that."""
    if share is None:
        return "-"
    if 0 < share < 0.0005 or 0.9995 <= share < 1 - 1e-9:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def ratio(part: int, whole: int) -> str:
    return f"{part:,}/{whole:,} ({percent(part / whole)})" if whole else "-"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: Collection[str], limit: int = 6) -> str:
    """The first few names, and how many more there are."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(islice(names, limit)) + more


def clip(text: str, limit: int | None) -> str:
    if limit is None or len(text) <= limit:
        return text
    return f"{text[:limit]}... ({len(text) - limit:,} more characters)"
