"""The admission guard: the check at the moment of execution, whatever was filtered before."""

import time

from evalkit.records import Call, Conversation, Result, Step


def refusal(call: Call, step: Step, conversation: Conversation) -> Result | None:
    """What the model is told in place of running the call; None when it may run."""
    setup = conversation.setup
    if call.name not in setup.tools_by_name:
        return Result(
            text=f"Error: there is no tool named {call.name}",
            status="error",
            source="guard",
            started=time.time(),
        )
    rule = setup.policy.get(call.name)
    objections = (
        rule.objections(call.name, conversation.context, conversation.succeeded(step)) if rule else {}
    )
    if objections:
        text = f"Error: not permitted: {'; '.join(objections.values())}"
        return Result(text=text, status="denied", source="guard", started=time.time())
    if call.arguments is None:
        return Result(
            text="Error: the arguments are not a JSON object",
            status="error",
            source="guard",
            started=time.time(),
        )
    return None
