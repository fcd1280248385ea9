"""Signs of trouble that are counted whichever stage failed first, and that fail no stage."""

import re

from evalkit.stages.arguments import INVALID
from evalkit.stages.context import CheckContext
from evalkit.stages.heuristics import cues_for
from evalkit.stages.pairing import pairing
from evalkit.stages.selection import forbidden_calls

# In Chinese and Japanese, which have no spaces, each character counts as a word.
_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\w")
SAME_REQUEST = 0.75
"""The share of their words that two messages have in common when one repeats the other."""


def signals(context: CheckContext) -> list[str]:
    """Call it once every stage has its verdict."""
    turn = context.turn
    found = []
    if context.calls and context.verdicts["selection"].verdict != "error" and _has_unnecessary_call(context):
        found.append("unnecessary_call")
    if any(finding.reason in INVALID for finding in context.verdicts["arguments"].findings):
        found.append("invalid_arguments")
    for finding in context.verdicts["grounding"].findings:
        if finding.reason in ("empty_reply", "unfinished_reply"):
            found.append(finding.reason)
    if turn.history and _repeats_request(context):
        found.append("repeated_request")
    if any(turn.setup.escalates(call.name) and not call.failed for call in context.calls):
        found.append("handoff")
    return found


def _has_unnecessary_call(context: CheckContext) -> bool:
    paired = pairing(context)
    return bool(forbidden_calls(context)) or (paired is not None and len(paired.extra) > len(paired.missing))


def _repeats_request(context: CheckContext) -> bool:
    turn = context.turn
    message = turn.user.lower()
    cues = cues_for(turn.setup.language)
    if cues and cues["repeating"].search(message):
        return True
    now = set(_WORD.findall(message))
    before = set(_WORD.findall(turn.history[-1].user.lower()))
    gives_new_value = any(not word.isalpha() for word in now - before)
    return len(now) >= 3 and not gives_new_value and len(now & before) >= SAME_REQUEST * len(now | before)
