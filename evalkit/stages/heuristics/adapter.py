"""The context and verdicts in the form that the value and wording rules read."""

from evalkit._util.text import one_line as clip
from evalkit._util.text import quote
from evalkit.records import Call, Exchange, Verdict
from evalkit.stages.context import CheckContext
from evalkit.stages.context import CheckedCall as Attempt

__all__ = ["RECENT", "Attempt", "Trial", "clip", "failed", "quote"]
RECENT = 20


def failed(reason: str, explanation: str) -> Verdict:
    return Verdict(verdict="fail", reason=reason, explanation=explanation)


def _calls_of(exchanges: list[Exchange]) -> list[Call]:
    return [call for exchange in exchanges for call in exchange.calls]


class Trial:
    def __init__(self, context: CheckContext) -> None:
        turn = self.turn = context.turn
        self.case, self.calls, self.reply = context.case, context.calls, context.reply
        self.attempts, self.has_side_effects = context.checked_calls, context.has_side_effects
        self.earlier_calls = _calls_of(list(turn.history))
        self.recent_calls = _calls_of(turn.history[-RECENT:]) + self.calls
        self.request_recorded = bool(turn.user or turn.history) or not turn.source.logged
        self.handed_off = any(turn.setup.escalates(call.name) and not call.failed for call in self.calls)
