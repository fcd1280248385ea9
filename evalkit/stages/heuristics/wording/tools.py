"""What a tool does, as far as its name and its policy tell."""

from functools import lru_cache
from typing import NamedTuple

from evalkit.stages.heuristics.wording.cues import english


class Purpose(NamedTuple):
    verb: str
    """The stem of the name's first known verb (`cancel` in order_cancel), or else of its first word."""
    stems: frozenset[str]
    reads: bool
    known: bool

    def does(self, verb: str) -> bool:
        """Whether the tool performs this action, under this word or one that means the same."""
        return not self.reads and self.verb in english().kinds.get(verb, (verb,))


@lru_cache(maxsize=4096)
def purpose(name: str, side_effects: bool = False) -> Purpose:
    """Tools are named in English whatever the suite's language. In `order_status`, "order" is no verb."""
    stems = english().name_stems(name) or [""]
    verbs = [stem for stem in stems if stem in english().kinds or stem in english().reading]
    if len(verbs) > 1 and verbs[0] == "order":
        del verbs[0]
    verb = verbs[0] if verbs else stems[0]
    return Purpose(verb, frozenset(stems), verb in english().reading and not side_effects, bool(verbs))
