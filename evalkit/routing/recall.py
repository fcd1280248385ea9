"""How well a shortlist serves a suite's cases, measured with no chat model."""

import statistics
from bisect import bisect_left
from dataclasses import dataclass

from evalkit.records import BadInputError, Case, Conversation, Json, Setup
from evalkit.routing.narrower import Narrower
from evalkit.wire import read_request


@dataclass(frozen=True)
class CaseRanking:
    """Where one case's tools stand in the ranking for its request."""

    case: Case
    ranks: dict[str, int | None]
    """For each tool that the case needs, the least k that offers it; None when no k does."""
    causes: dict[str, str]
    """Why, for those that no k offers."""
    offered: list[str]
    """At the chosen k, best first."""
    seconds: float

    @property
    def hits(self) -> int:
        return len(self.ranks.keys() & self.offered)


async def rank_case(case: Case, setup: Setup, narrower: Narrower) -> CaseRanking | None:
    """None for a case that expects no call. Filters are read at the start of the turn."""
    needed = list(dict.fromkeys(call.name for call in case.expected_calls or []))
    if not needed:
        return None
    conversation = Conversation(setup=setup, user=case.input.user_message, context=case.context)
    if case.input.history:
        messages = [*case.input.history, {"role": "user", "content": conversation.user}]
        conversation.history = read_request({"messages": messages}).history
    causes = {name: "not registered" for name in needed if name not in setup.tools_by_name}
    left = list(setup.tools_by_name)
    for narrowing in narrower.filtered(conversation):
        left = narrowing.kept
        causes = {name: f"removed by the {narrowing.by}" for name in needed if name not in left} | causes
    if not left:
        return CaseRanking(case, dict.fromkeys(needed), causes, [], 0.0)
    ranking = await narrower.shortlister(narrower.options.shortlist or "hybrid").rank(conversation, left)
    offered = sorted(ranking.top(narrower.options.k).kept, key=ranking.ranks.__getitem__)
    return CaseRanking(
        case, {name: ranking.ranks.get(name) for name in needed}, causes, offered, ranking.usage.seconds
    )


def measure(rankings: list[CaseRanking], k: int, target: float) -> Json:
    """Recall and precision are means over cases, so a case that needs two tools counts once."""
    if not rankings:
        raise BadInputError("no case expects a tool call, so there is no routing to measure")
    found = sorted({max(rank, 1) for it in rankings for rank in it.ranks.values() if rank is not None})
    return {
        "recall": _recall(rankings, k),
        "precision": statistics.fmean(it.hits / max(len(it.offered), 1) for it in rankings),
        "k": k,
        "cases": len(rankings),
        "complete": statistics.fmean(it.hits == len(it.ranks) for it in rankings),
        "offered": statistics.fmean(len(it.offered) for it in rankings),
        "target": target,
        "k_needed": _least_k(rankings, found, target),
        "recall_at": {size: _recall(rankings, size) for size in sorted({1, 3, 5, 10, 20, k})},
        "ms_per_query": 1000 * statistics.median(it.seconds for it in rankings),
        "misses": [
            {
                "case_id": it.case.id,
                "request": it.case.input.user_message,
                "tool": name,
                "rank": rank,
                "cause": it.causes.get(name, "ranked too low"),
                "offered": it.offered,
            }
            for it in rankings
            for name, rank in it.ranks.items()
            if name not in it.offered
        ],
    }


def _recall(rankings: list[CaseRanking], k: int) -> float:
    return statistics.fmean(
        sum(rank is not None and rank <= k for rank in it.ranks.values()) / len(it.ranks) for it in rankings
    )


def _least_k(rankings: list[CaseRanking], sizes: list[int], target: float) -> int | None:
    """None when even the whole catalogue falls short, because a needed tool is missing or filtered out."""
    at = bisect_left(sizes, target - 1e-9, key=lambda size: _recall(rankings, size))
    return sizes[at] if at < len(sizes) else None
