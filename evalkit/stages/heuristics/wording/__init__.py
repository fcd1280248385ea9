"""What a reply's words promise, claim, ask or decline. The cues are in one table per language."""

from evalkit.stages.heuristics.wording.acts import unkept_promise, wrong_action
from evalkit.stages.heuristics.wording.cues import cues_for
from evalkit.stages.heuristics.wording.deeds import false_success
from evalkit.stages.heuristics.wording.findings import error_as_empty, invented_after_empty
from evalkit.stages.heuristics.wording.reply import Reply
from evalkit.stages.heuristics.wording.silence import glossed_over

__all__ = [
    "Reply",
    "cues_for",
    "error_as_empty",
    "false_success",
    "glossed_over",
    "invented_after_empty",
    "unkept_promise",
    "wrong_action",
]
