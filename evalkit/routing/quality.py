"""How well a shortlist serves a suite's cases, measured with no chat model."""

import statistics
from bisect import bisect_left
from dataclasses import dataclass

from evalkit.records import BadInputError, Case, Conversation, Json, Setup
from evalkit.routing.narrower import Narrower
from evalkit.wire import chat


@dataclass(frozen=True)
class Probe:
    """Where one case's tools stand in the ranking for its request."""

    case: Case
    places: dict[str, int | None]
    """For each tool that the case needs, the least k that offers it; None when no k does."""
    causes: dict[str, str]
    """Why, for those that no k offers."""
    offered: list[str]
    """At the chosen k, best first."""
    seconds: float

    @property
    def hits(self) -> int:
        return len(self.places.keys() & self.offered)


async def probe(case: Case, setup: Setup, narrower: Narrower) -> Probe | None:
    """None for a case that expects no call. Filters are read at the start of the turn."""
    needed = list(dict.fromkeys(call.name for call in case.expected_calls or []))
    if not needed:
        return None
    conversation = Conversation(setup=setup, user=case.input.user_message, context=case.context)
    if case.input.history:
        messages = [*case.input.history, {"role": "user", "content": conversation.user}]
        conversation.history = chat.conversation({"messages": messages}).history
    causes = {name: "not registered" for name in needed if name not in setup.tools_by_name}
    left = list(setup.tools_by_name)
    for narrowing in narrower.filtered(conversation):
        left = narrowing.kept
        causes = {name: f"removed by the {narrowing.by}" for name in needed if name not in left} | causes
    if not left:
        return Probe(case, dict.fromkeys(needed), causes, [], 0.0)
    ranking = await narrower.shortlister(narrower.options.shortlist or "hybrid").rank(conversation, left)
    offered = sorted(ranking.top(narrower.options.k).kept, key=ranking.places.__getitem__)
    return Probe(
        case, {name: ranking.places.get(name) for name in needed}, causes, offered, ranking.usage.seconds
    )


def measure(probes: list[Probe], k: int, target: float) -> Json:
    """Recall and precision are means over cases, so a case that needs two tools counts once."""
    if not probes:
        raise BadInputError("no case expects a tool call, so there is no routing to measure")
    found = sorted({max(place, 1) for it in probes for place in it.places.values() if place is not None})
    return {
        "recall": _recall(probes, k),
        "precision": statistics.fmean(it.hits / max(len(it.offered), 1) for it in probes),
        "k": k,
        "cases": len(probes),
        "complete": statistics.fmean(it.hits == len(it.places) for it in probes),
        "offered": statistics.fmean(len(it.offered) for it in probes),
        "target": target,
        "k_needed": _least_k(probes, found, target),
        "recall_at": {size: _recall(probes, size) for size in sorted({1, 3, 5, 10, 20, k})},
        "ms_per_query": 1000 * statistics.median(it.seconds for it in probes),
        "misses": [
            {
                "case_id": it.case.id,
                "request": it.case.input.user_message,
                "tool": name,
                "rank": place,
                "cause": it.causes.get(name, "ranked too low"),
                "offered": it.offered,
            }
            for it in probes
            for name, place in it.places.items()
            if name not in it.offered
        ],
    }


def _recall(probes: list[Probe], k: int) -> float:
    return statistics.fmean(
        sum(place is not None and place <= k for place in it.places.values()) / len(it.places)
        for it in probes
    )


def _least_k(probes: list[Probe], sizes: list[int], target: float) -> int | None:
    """None when even the whole catalogue falls short, because a needed tool is missing or filtered out."""
    at = bisect_left(sizes, target - 1e-9, key=lambda size: _recall(probes, size))
    return sizes[at] if at < len(sizes) else None
