"""The six evaluators. Each is a pure function of a turn and its case."""

from evalkit.stages.custom import check, load_checks, matcher
from evalkit.stages.labels import Problem, label_problems
from evalkit.stages.markup import has_call_markup
from evalkit.stages.results import is_empty
from evalkit.stages.scoring import score
from evalkit.stages.trial import Attempt, Trial
from evalkit.stages.verdicts import failed, passed, skipped

__all__ = [
    "Attempt",
    "Problem",
    "Trial",
    "check",
    "failed",
    "has_call_markup",
    "is_empty",
    "label_problems",
    "load_checks",
    "matcher",
    "passed",
    "score",
    "skipped",
]
