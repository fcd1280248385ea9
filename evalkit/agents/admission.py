"""The admission guard: the check at the moment of execution, whatever was filtered before."""

import time
from typing import Literal

from evalkit.records import Call, Conversation, IncompleteError, Result, Step


class BypassError(IncompleteError):
    """The run has stopped because a call, or a whole turn, went round the guard. A resume would not help."""


def refusal(call: Call, step: Step, conversation: Conversation) -> Result | None:
    """What the model is told in place of running the call; None when it may run."""
    setup = conversation.setup
    if call.name not in setup.tools_by_name:
        return _refused(f"there is no tool named {call.name}")
    rule = setup.policy.get(call.name)
    if rule:
        objections = rule.objections(call.name, conversation.context, conversation.succeeded(step))
        if objections:
            return _refused(f"not permitted: {'; '.join(objections.values())}", "denied")
    if call.arguments is None:
        return _refused("the arguments are not a JSON object")
    return None


def _refused(why: str, status: Literal["error", "denied"] = "error") -> Result:
    return Result(text=f"Error: {why}", status=status, source="guard", started=time.time())
