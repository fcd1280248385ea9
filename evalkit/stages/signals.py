"""Signs of trouble that a conversation shows without any label, and that fail no stage."""

import re

from evalkit.stages.trial import Trial
from evalkit.stages.wording import cues_for

_WORD = re.compile(r"[^\W\u3040-\u9fff]+|\w")
SAME_REQUEST = 0.75
"""The share of their words that two messages have in common when one repeats the other."""


def conversation_signals(trial: Trial) -> list[str]:
    signals = []
    if trial.turn.history and _repeats(trial):
        signals.append("repeated_request")
    if trial.handed_off:
        signals.append("handoff")
    return signals


def _repeats(trial: Trial) -> bool:
    turn = trial.turn
    message = turn.user.lower()
    if (cues := cues_for(turn.setup.language)) and cues.repeating.search(message):
        return True
    now, before = set(_WORD.findall(message)), set(_WORD.findall(turn.history[-1].user.lower()))
    new_value = any(not word.isalpha() for word in now - before)
    return len(now) >= 3 and not new_value and len(now & before) >= SAME_REQUEST * len(now | before)
