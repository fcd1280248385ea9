"""The six stages: named checks that read a turn and its case, and the scorer that weighs what they find."""

from evalkit.stages.checks import check, failed, matcher, passed, skipped
from evalkit.stages.context import CheckContext, CheckedCall
from evalkit.stages.scorer import Scorer, score

__all__ = [
    "CheckContext",
    "CheckedCall",
    "Scorer",
    "check",
    "failed",
    "matcher",
    "passed",
    "score",
    "skipped",
]
