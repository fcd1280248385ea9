"""A ranked catalogue, and the shortlists cut from it."""

from dataclasses import dataclass

from evalkit.records import Narrowing, Usage

_RUNNERS_UP = 10
"""A narrowing records the scores of what it kept and of this many more."""


@dataclass(frozen=True)
class Ranking:
    by: str
    places: dict[str, int]
    """For each tool, in the order registered, the least k at which it is offered; 0 when it always is."""
    scores: dict[str, float]
    """Best first."""
    fits: bool
    """Whether any tool resembles the request at all."""
    usage: Usage

    def top(self, k: int, note: str = "") -> Narrowing:
        """Tools stay in the order registered, so a shortlist changes which are offered and nothing else."""
        return self._keeping({name for name, place in self.places.items() if place <= k}, note)

    def at_most(self, count: int, note: str) -> Narrowing:
        return self._keeping(set(sorted(self.places, key=self.places.__getitem__)[:count]), note)

    def _keeping(self, kept: set[str], note: str) -> Narrowing:
        shown = kept.union([name for name in self.scores if name not in kept][:_RUNNERS_UP])
        return Narrowing(
            by=f"{self.by} shortlist",
            cause="not_routed",
            kept=[name for name in self.places if name in kept],
            scores={name: round(score, 4) for name, score in self.scores.items() if name in shown},
            note="; ".join(filter(None, [f"{len(kept)} of {len(self.places)} tools", note])),
            usage=self.usage,
        )
