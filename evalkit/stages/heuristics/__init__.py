"""Checks that guess. Their findings are doubts, unless a check has earned `fail` by measurement.

Each check's docstring is its specification. A case that it gets wrong is for the judge, not for an exception.
"""

from evalkit.stages.heuristics.claims import (
    error_as_empty,
    false_success,
    invented_after_empty,
    success_after_failed_write,
)
from evalkit.stages.heuristics.cues import cues_for
from evalkit.stages.heuristics.reply_type import unfinished_reply, wrong_action
from evalkit.stages.heuristics.values import invented_value, unsupported_value

GROUNDING = [
    success_after_failed_write,
    wrong_action,
    unfinished_reply,
    error_as_empty,
    false_success,
    invented_after_empty,
    unsupported_value,
]

__all__ = ["GROUNDING", "cues_for", "invented_value"]
